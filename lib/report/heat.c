#include "report/heat.h"

#include <math.h>

double tg_heat_in(const struct tg_stragglers *result, int rank, struct tg_interval periods)
{
    int64_t cost = 0;
    for (int64_t period = periods.first; period < periods.end; period++)
        cost += result->table.cells.items[tg_cell(&result->table.periods, (size_t)period, rank)].cost;
    int64_t summaries = result->table.sums ? result->table.periods.repeats.items[periods.first] : 1;
    return (double)cost / (double)(TG_MAX(result->ranks.count, 2) - 1) / (double)summaries;
}

double tg_heat(const struct tg_stragglers *result, int rank, size_t first_round, size_t count)
{
    const struct tg_rounds *rounds = &result->table.rounds;
    double most = 0;
    for (size_t i = first_round; i < TG_MIN(first_round + count, rounds->each.count); i++)
        most = fmax(most,
                    tg_heat_in(result, rank,
                               (struct tg_interval){rounds->each.items[i].first, rounds->each.items[i].end}));
    return most;
}

double tg_darkest_heat(const struct tg_stragglers *result)
{
    double most = 1, period = (double)result->typical_length;
    for (size_t i = 0; i < result->ranks.count; i++)
        most = fmax(most, tg_heat(result, result->ranks.items[i], 0, result->table.rounds.each.count));
    return fmax(fmin(most, period / 2), fmax(period / (result->verdict.findings.count > 0 ? 20 : 4), 1));
}

const char *tg_round_name(const struct tg_stragglers *result)
{
    if (result->table.periods.are_steps)
        return "step";
    if (result->table.sums)
        return "interval";
    return result->table.rounds.loop ? "iteration" : "round";
}

int64_t tg_round_number(const struct tg_stragglers *result, size_t period)
{
    const struct tg_round *round = tg_round_of(&result->table.rounds, period);
    return round ? round->number : TG_NONE;
}
