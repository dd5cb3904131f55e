/* Finds deadlocks: cycles of ranks in which each waits for the next. */
#ifndef TG_ANALYSIS_HANG_CYCLES_H
#define TG_ANALYSIS_HANG_CYCLES_H

#include "analysis/hang/diagnosis.h"

/* Adds cycles that share no rank to the diagnosis, and marks their blockages as causes. */
void tg_find_cycles(struct tg_diagnosis *diagnosis);

#endif
