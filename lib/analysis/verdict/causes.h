/* Names a suspect's cause, and tells what kind it is. */
#ifndef TG_ANALYSIS_VERDICT_CAUSES_H
#define TG_ANALYSIS_VERDICT_CAUSES_H

#include "analysis/verdict/suspects.h"

/* Fills the finding's cause, parts and kind. Its delay must be set. */
void tg_explain(struct tg_finding *finding, const struct tg_suspect *suspect, const struct tg_usage *usage);

#endif
