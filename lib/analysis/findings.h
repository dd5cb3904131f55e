/* Decides which charges are findings, and so the verdict. */
#ifndef TG_ANALYSIS_FINDINGS_H
#define TG_ANALYSIS_FINDINGS_H

#include "analysis/blame.h"
#include "analysis/periods.h"
#include "analysis/stragglers.h"

/* Reorders the charges. */
void tg_judge_charges(struct tg_stragglers *result, const struct tg_periods *periods,
                      struct tg_charges *charges);

#endif
