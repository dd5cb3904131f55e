#include "analysis/verdict/summed/doubts.h"

#include <inttypes.h>
#include <math.h>

char *tg_what_summaries_lack(const struct tg_verdict *verdict, const struct tg_activity_table *table,
                             const struct tg_peers *peers, const struct tg_parameters *parameters)
{
    const struct tg_sums *sums = table->sums;
    if (sums->gpu_operations > 0)
        return tg_format("the ranks wait for NCCL on their GPUs, which step summaries do not see");
    if (!sums->has_partners)
        return tg_format("the step summaries show no collective or message between ranks");
    if (sums->left_out > sums->kept)
        return tg_format("most step summaries lack those of other ranks; choose the steps that all ranks "
                         "have, with --steps or --time");
    for (size_t i = 0; i < peers->components.count; i++)
        if (peers->components.items[i].sets.items->role == TG_FARM_WORKERS)
            return tg_format("rank %d seems to hand out tasks, and step summaries do not show how long each "
                             "takes",
                             TG_LAST(peers->components.items[i].sets).ranks.items[0]);
    /* Ranks that have slack lose less to a delay than the replay supposes. */
    double excess = 1 - (double)table->length / (double)TG_MAX(verdict->replayed_length, 1);
    if (verdict->findings.count > 0 && excess >= fmax(parameters->minor_gain, verdict->gain_of_all / 2))
        return tg_format("the ranks' work differs, but they do not wait for each other in every step, and "
                         "step summaries do not show when they do");
    return NULL;
}

static char *describe_groups(const struct tg_activity_table *table, const struct tg_parameters *parameters)
{
    double all = 0;
    for (size_t cell = 0; cell < table->cells.count; cell++)
        all += (double)table->cells.items[cell].length;
    double share = (double)table->sums->common_wait / fmax(all, 1);
    if (share < parameters->moving_gain)
        return NULL;
    return tg_format(
        "%.0f%% of the time is spent waiting for a different rank each time, which groups of %" PRId64
        " summaries hide; choose fewer with --steps or --time",
        100 * share, table->sums->group);
}

/* Returns the share of its time that the rank waits for a core while even the last rank communicates. */
static double crowded_in_transfers(const struct tg_activity_table *table, int rank)
{
    double crowded = 0, all = 0;
    for (size_t period = 1; period < table->periods.numbers.count; period++) {
        size_t cell = tg_cell(&table->periods, period, rank);
        const struct tg_summed_cell *sums = &table->sums->cells.items[cell];
        double length = (double)table->cells.items[cell].length;
        crowded += (double)sums->runnable * (double)sums->transfer / fmax(length, 1);
        all += length;
    }
    return crowded / fmax(all, 1);
}

/* A rank that loses its core within communication holds the others up, but that looks like a transfer. */
static char *describe_crowded_transfers(const struct tg_activity_table *table, const struct tg_ranks *ranks,
                                        const struct tg_parameters *parameters)
{
    double least = 1, most = 0;
    int worst = TG_NONE;
    for (size_t i = 0; i < ranks->count; i++) {
        double share = crowded_in_transfers(table, ranks->items[i]);
        worst = share > most ? ranks->items[i] : worst;
        most = fmax(most, share);
        least = fmin(least, share);
    }
    if (most - least < parameters->min_gain)
        return NULL;
    return tg_format(
        "rank %d waits for a core within its communication for about %.0f%% of the time, and step "
        "summaries do not show who waits for it there",
        worst, 100 * most);
}

char *tg_what_summaries_hide(const struct tg_verdict *verdict, const struct tg_activity_table *table,
                             const struct tg_peers *peers, const struct tg_parameters *parameters)
{
    char *doubt = describe_groups(table, parameters);
    for (size_t i = 0; !doubt && verdict->findings.count == 0 && i < peers->components.count; i++)
        doubt = describe_crowded_transfers(table, &peers->components.items[i].all.ranks, parameters);
    return doubt;
}
