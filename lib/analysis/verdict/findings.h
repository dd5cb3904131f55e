/* Prices each suspect by a replay, keeps those that slow the job, and so gives the verdict. */
#ifndef TG_ANALYSIS_VERDICT_FINDINGS_H
#define TG_ANALYSIS_VERDICT_FINDINGS_H

#include "analysis/verdict/blame.h"
#include "analysis/verdict/stages.h"
#include "analysis/verdict/stragglers.h"

void tg_judge(struct tg_stragglers *result, const struct tg_stages *stages, const struct tg_blame *blame);

/* Orders the findings, and gives the verdict that follows from them. */
void tg_pronounce(struct tg_stragglers *result);

void tg_finding_free(struct tg_finding *finding);

#endif
