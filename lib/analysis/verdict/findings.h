/* Replays the job with each candidate cured, and keeps as findings those that slow it enough. */
#ifndef TG_ANALYSIS_VERDICT_FINDINGS_H
#define TG_ANALYSIS_VERDICT_FINDINGS_H

#include "analysis/verdict/verdict.h"
#include "analysis/verdict/what_if.h"

/* What the what-ifs that concern the whole job have shown. */
struct tg_ideal_lengths {
    int64_t ideal_network; /* the run's length on one */
    int64_t serialised;    /* all ranks' waiting on one, if their work were even too */
};

/* Fills in the verdict's findings, minor findings, gain of all and replayed length. */
bool tg_evaluate_candidates(struct tg_verdict *verdict, struct tg_ideal_lengths *ideal,
                            struct tg_sections *sections, const struct tg_activity_table *table,
                            const struct tg_peers *peers, const struct tg_parameters *parameters);

#endif
