/* Joins the verdicts on a trace's sections into one. */
#ifndef TG_ANALYSIS_VERDICT_JOINING_H
#define TG_ANALYSIS_VERDICT_JOINING_H

#include "analysis/verdict/stragglers.h"

/* Sections come in order, and number their activities alike. Takes over the section's findings. */
void tg_join_section(struct tg_stragglers *whole, struct tg_stragglers *section);

/* Keeps the findings that matter to the whole, and gives the verdict. */
void tg_finish_joining(struct tg_stragglers *whole);

#endif
