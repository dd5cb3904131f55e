#include "import/unnamed.h"

#include "import/guesses.h"

/* A series is compared with the first of this many groups before it, which keeps the work linear. */
#define GROUPS_TRIED 8

static void split_channel(struct tg_series *first, size_t size)
{
    TG_ARRAY(const struct tg_series *) leaders = {0};
    for (struct tg_series *series = first; series < first + size; series++) {
        const struct tg_series *leader = NULL;
        for (size_t i = 1; !leader && i <= TG_MIN(leaders.count, GROUPS_TRIED); i++)
            if (tg_series_meet(leaders.items[leaders.count - i], series))
                leader = leaders.items[leaders.count - i];
        if (!leader)
            TG_APPEND(leaders, series);
        uint64_t channel =
            leader ? leader->moments->channel : tg_hash_mix(series->moments->channel, series->moments->clock);
        for (size_t i = 0; i < series->count; i++)
            series->moments[i].channel = channel;
    }
    free(leaders.items);
}

void tg_split_unnamed_channels(struct tg_window *window)
{
    bool has_split = false;
    for (size_t first = 0, size; first < window->series.count; first += size) {
        struct tg_series *series = &window->series.items[first];
        size = tg_channel_size(window, series);
        if (tg_group_is_unnamed(tg_group_of(window, series->moments))) {
            split_channel(series, size);
            has_split = true;
        }
    }
    if (has_split)
        tg_window_sort(window);
}
