/* Turns candidates into findings. It replays the job with each candidate's what-if changes, alone and
 * together, and keeps the candidates whose fix would save enough of the run. */
#ifndef TG_ANALYSIS_VERDICT_FINDINGS_H
#define TG_ANALYSIS_VERDICT_FINDINGS_H

#include "analysis/verdict/verdict.h"
#include "analysis/verdict/what_if.h"

/* The results of the replays on an ideal network, where transfers take no time. bottlenecks.h needs them. */
struct tg_ideal_lengths {
    int64_t ideal_network; /* the run's length */
    int64_t serialised;    /* the waiting of all ranks that remains when their work is balanced too */
};

/* Finds the candidates, and fills in the verdict's `findings`, `minor`, `gain_of_all` and `replayed_length`.
 * Returns false if a section cannot be read. */
bool tg_evaluate_candidates(struct tg_verdict *verdict, struct tg_ideal_lengths *ideal,
                            struct tg_sections *sections, const struct tg_activity_table *table,
                            const struct tg_peers *peers, const struct tg_parameters *parameters);

#endif
