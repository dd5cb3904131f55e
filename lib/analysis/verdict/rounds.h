/* Groups the periods into the rounds by which a verdict is told. A round is an iteration of the main loop,
 * which may be several stretches. Where stretches were merged, it is one of those with all its iterations.
 *
 *     periods   | 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9 |
 *     rounds                | 0     | 1     | 2     |
 *     parts     | set-up    | main loop             | wrap-up
 *
 * With steps, and without a main loop, each period after period 0 is a round, and all are in the main part.
 * The activity table (table.h) owns the rounds. */
#ifndef TG_ANALYSIS_VERDICT_ROUNDS_H
#define TG_ANALYSIS_VERDICT_ROUNDS_H

#include "analysis/verdict/periods.h"

enum tg_run_part {
    TG_MAIN_PART,
    TG_SET_UP,
    TG_WRAP_UP,
    TG_RUN_PART_COUNT,
};

struct tg_round {
    uint32_t first, end; /* its periods */
    int64_t number;      /* of its step, its first iteration or its stretch */
    int64_t repeats;     /* how many of those it holds */
};

struct tg_rounds {
    TG_ARRAY(struct tg_round) each;
    const struct tg_main_loop *loop;             /* NULL if the rounds are not iterations */
    struct tg_interval parts[TG_RUN_PART_COUNT]; /* the periods of each */
    bool are_summaries;                          /* each holds one or more step summaries */
};

/* Takes a zeroed struct. The periods must be sorted, and `run` is the time that the ranks recorded. */
void tg_find_rounds(struct tg_rounds *rounds, struct tg_periods *periods, struct tg_interval run);

/* Returns the round that holds the period, or NULL. */
const struct tg_round *tg_round_of(const struct tg_rounds *rounds, size_t period);

/* Returns the share of the run by which a delay in this part is judged. A production run has more iterations
 * than a test but the same set-up, so a delay in the main loop is held against the loop alone. */
double tg_judged_share(const struct tg_rounds *rounds, enum tg_run_part part);

/* Returns how many iterations of the main loop or step summaries the round holds, or else 1. */
static inline int64_t tg_iterations_in(const struct tg_rounds *rounds, const struct tg_round *round)
{
    return rounds->loop || rounds->are_summaries ? round->repeats : 1;
}

static inline bool tg_is_in_part(const struct tg_rounds *rounds, size_t period, enum tg_run_part part)
{
    return (int64_t)period >= rounds->parts[part].first && (int64_t)period < rounds->parts[part].end;
}

#endif
