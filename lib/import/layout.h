/* Places recordings in the job: each gets a rank and a window. */
#ifndef TG_IMPORT_LAYOUT_H
#define TG_IMPORT_LAYOUT_H

#include "import/recording.h"

/* Sorts them by window and rank, with a window's empty ones last. False, with a message, if two claim one
 * place. */
bool tg_lay_out(struct tg_job *job);

#endif
