/* Ranks that wait for each other. */
#ifndef TG_WATCH_CYCLES_H
#define TG_WATCH_CYCLES_H

#include "watch/diagnosis.h"

/* Adds cycles that share no rank, and marks their blockages as causes. */
void tg_find_cycles(struct tg_diagnosis *diagnosis);

#endif
