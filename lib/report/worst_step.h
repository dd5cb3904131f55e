#ifndef TG_REPORT_WORST_STEP_H
#define TG_REPORT_WORST_STEP_H

#include "analysis/verdict/stragglers.h"
#include "export/output/json.h"

/* The timeline of the period in which the first finding is worst, or else of the longest. It shows the ranks
 * that matter most and a sample of the others. */
void tg_write_worst_step(struct tg_json *json, struct tg_stragglers *result);

#endif
