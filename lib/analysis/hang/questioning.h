/* Collects the states that a diagnosis needs, for `hang` and for the monitor. */
#ifndef TG_ANALYSIS_HANG_QUESTIONING_H
#define TG_ANALYSIS_HANG_QUESTIONING_H

#include "analysis/hang/snapshot.h"

/* Asks the job if it may be running, and then reads what its ranks have saved. */
void tg_question_job(struct tg_snapshot *snapshot);

#endif
