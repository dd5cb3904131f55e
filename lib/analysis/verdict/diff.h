/* Compares two traces, for `tracegather diff`. Each time is the mean over the ranks: per step if both traces
 * have steps, and otherwise over the whole recording. A tg_diff owns the analyses of both traces, and borrows
 * the traces. */
#ifndef TG_ANALYSIS_VERDICT_DIFF_H
#define TG_ANALYSIS_VERDICT_DIFF_H

#include "analysis/verdict/stragglers.h"

enum tg_diff_table {
    TG_DIFF_RANGES,
    TG_DIFF_OPERATORS,
    TG_DIFF_KERNELS,
    TG_DIFF_CALLS,
    TG_DIFF_FUNCTIONS, /* It is empty unless both traces have stacks. */
    TG_DIFF_TABLE_COUNT,
};

struct tg_difference {
    uint32_t name, file;      /* Only a function has a file. */
    double time[2], count[2]; /* before and after */
    int rank;                 /* the rank, of those in both traces, where it changed most; or TG_NONE */
    double rank_change;
};

struct tg_diff {
    struct tg_stragglers analyses[2];
    bool per_step;
    struct tg_difference length, wait; /* of a step, or of the recording */
    struct tg_folding folding;
    struct tg_names names;
    TG_ARRAY(struct tg_difference) tables[TG_DIFF_TABLE_COUNT]; /* the largest change first */
    TG_ARRAY(struct tg_difference) waits;                       /* one for each rank that is in both traces */
};

/* Takes a zeroed struct, which needs tg_diff_free even after a failure. */
bool tg_diff_traces(struct tg_diff *diff, const struct tg_trace *const traces[2],
                    const struct tg_selection *selection, struct tg_resources resources);
void tg_diff_free(struct tg_diff *diff);

#endif
