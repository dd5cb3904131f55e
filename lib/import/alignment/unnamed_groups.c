#include "import/alignment/unnamed_groups.h"

#include "import/alignment/guesses.h"

/* A series is compared with the first series of this many earlier groups, which keeps the work linear. */
#define GROUPS_TRIED 8

static void split_channel(struct tg_series *first, size_t size)
{
    TG_ARRAY(const struct tg_series *) leaders = {0};
    for (struct tg_series *series = first; series < first + size; series++) {
        const struct tg_series *leader = NULL;
        for (size_t i = 1; !leader && i <= TG_MIN(leaders.count, GROUPS_TRIED); i++)
            if (tg_series_share_group(leaders.items[leaders.count - i], series))
                leader = leaders.items[leaders.count - i];
        if (!leader)
            TG_APPEND(leaders, series);
        uint64_t channel = leader ? leader->endpoints->channel
                                  : tg_hash_mix(series->endpoints->channel, series->endpoints->rank_trace);
        for (size_t i = 0; i < series->count; i++)
            series->endpoints[i].channel = channel;
    }
    free(leaders.items);
}

void tg_split_unnamed_channels(struct tg_window *window)
{
    bool has_split = false;
    for (size_t first = 0, size; first < window->series.count; first += size) {
        struct tg_series *series = &window->series.items[first];
        size = tg_channel_series_count(window, series);
        if (tg_group_is_unnamed(tg_group_of(window, series->endpoints))) {
            split_channel(series, size);
            has_split = true;
        }
    }
    if (has_split)
        tg_window_sort(window);
}
