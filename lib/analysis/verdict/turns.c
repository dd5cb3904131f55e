#include "analysis/verdict/turns.h"

#include <math.h>

#include "analysis/verdict/statistics.h"

static double time_in(const struct tg_comparison *comparison, const struct tg_round *round, int rank)
{
    int64_t time = 0;
    for (size_t period = round->first; period < round->end; period++)
        time += tg_compared(comparison, period, rank)->time;
    return (double)time;
}

bool tg_makes_up_for_it(const struct tg_comparison *comparison, const struct tg_ranks *peers, int rank)
{
    const struct tg_rounds *rounds = &comparison->table->rounds;
    if (!rounds->loop || comparison->part != TG_MAIN_PART || peers->count < 2)
        return false;
    struct tg_weighted_values times = {0};
    double made_up = 0;
    for (const struct tg_round *round = rounds->each.items; round <= &TG_LAST(rounds->each); round++) {
        int64_t delay = 0;
        for (size_t period = round->first; period < round->end; period++) {
            const struct tg_compared_cell *cell = tg_compared(comparison, period, rank);
            delay += cell->is_delayed ? cell->excess : 0;
        }
        if (delay == 0 || round->end - round->first < 2)
            continue;
        times.count = 0;
        for (size_t i = 0; i < peers->count; i++)
            TG_APPEND(times, (struct tg_weighted){time_in(comparison, round, peers->items[i]), 1});
        made_up += fmax((double)delay - (time_in(comparison, round, rank) - tg_quantile(&times, 0.25)), 0);
    }
    free(times.items);
    return made_up >= comparison->parameters->most * (double)comparison->ranks[rank].extra;
}
