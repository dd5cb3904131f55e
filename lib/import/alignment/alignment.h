/* Pairs the exchanges of a job that has been laid out, and aligns its clocks by them. */
#ifndef TG_IMPORT_ALIGNMENT_ALIGNMENT_H
#define TG_IMPORT_ALIGNMENT_ALIGNMENT_H

#include "import/recording.h"

/* Sets every exchange's sequence number, and every recording's clock against the lowest rank's. */
void tg_align_job(struct tg_job *job);

#endif
