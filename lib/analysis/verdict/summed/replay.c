#include "analysis/verdict/summed/replay.h"

#include <string.h>

/* `removed` is by cell, and `ahead` is by rank: its work since the ranks last met. */
static int64_t replay_component(const struct tg_what_if *what_if, const struct tg_activity_table *table,
                                const struct tg_ranks *ranks, const int64_t *removed, int64_t *ahead)
{
    /* What all ranks wait in a group of steps is for their unequal work in single steps. */
    bool is_balanced = what_if->network != TG_RECORDED_NETWORK && what_if->changes.count > 0;
    int64_t length = 0;
    for (size_t period = 1; period < table->periods.numbers.count; period++) {
        int64_t longest = 0, transfer = 0, least_wait = INT64_MAX;
        bool meets = period + 1 == table->periods.numbers.count;
        for (size_t i = 0; i < ranks->count; i++) {
            size_t cell = tg_cell(&table->periods, period, ranks->items[i]);
            const struct tg_summed_cell *sums = &table->sums->cells.items[cell];
            ahead[i] += tg_busy_time(table, cell) -
                        TG_MIN(removed[cell], table->cells.items[cell].work[TG_HOST_WORK]);
            longest = TG_MAX(longest, ahead[i]);
            transfer = sums->transfer;
            least_wait = TG_MIN(least_wait, sums->waited);
            meets |= what_if->network != TG_NO_NETWORK && sums->transfer + sums->waited > 0;
        }
        length += (what_if->network == TG_RECORDED_NETWORK ? transfer : 0) + (is_balanced ? 0 : least_wait);
        if (meets) {
            length += longest;
            memset(ahead, 0, ranks->count * sizeof *ahead);
        }
    }
    return length;
}

static void replay(struct tg_what_if *what_if, const struct tg_activity_table *table,
                   const struct tg_peers *peers)
{
    int64_t *removed = tg_allocate(table->cells.count, sizeof *removed),
            *ahead = tg_allocate((size_t)table->trace->world_size, sizeof *ahead);
    for (size_t change = 0; change < what_if->changes.count; change++)
        for (size_t i = 0; i < what_if->changes.items[change]->count; i++)
            removed[what_if->changes.items[change]->items[i].cell] +=
                what_if->changes.items[change]->items[i].time;
    size_t recordings = table->trace->window_count + 1;
    what_if->lengths = tg_allocate(peers->components.count * recordings, sizeof *what_if->lengths);
    for (size_t index = 0; index < peers->components.count; index++)
        what_if->lengths[index * recordings] =
            replay_component(what_if, table, &peers->components.items[index].all.ranks, removed, ahead);
    free(removed);
    free(ahead);
}

void tg_replay_on_table(struct tg_what_ifs *what_ifs, const struct tg_activity_table *table,
                        const struct tg_peers *peers)
{
    for (size_t i = 0; i < what_ifs->count; i++)
        if (!what_ifs->items[i].lengths)
            replay(&what_ifs->items[i], table, peers);
}
