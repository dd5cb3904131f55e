#include "analysis/periods.h"

enum {
    SLICES = 10
};
#define ANY_ACTIVITY UINT32_MAX

int64_t tg_median(int64_t *values, size_t count)
{
    tg_sort(values, count, sizeof *values, tg_compare_int64);
    return count > 0 ? values[count / 2] : 0;
}

static size_t keys_up_to(const struct tg_periods *periods, int64_t key)
{
    return tg_count_up_to(periods->keys.items, periods->keys.count, sizeof(int64_t), 0, key);
}

/* The thread's period at this time, and when that ends. */
static size_t period_at(const struct tg_periods *periods, const struct tg_timeline *timeline, int64_t time,
                        int64_t *end)
{
    if (!periods->are_steps) {
        size_t begun = TG_MAX(keys_up_to(periods, time), 1);
        *end = begun < periods->keys.count ? periods->keys.items[begun] : INT64_MAX;
        return begun - 1;
    }
    size_t begun = TG_MAX(TG_COUNT_UP_TO(timeline->steps.items, timeline->steps.count, time, time), 1);
    *end = begun < timeline->steps.count ? timeline->steps.items[begun].time : INT64_MAX;
    return keys_up_to(periods, timeline->steps.items[begun - 1].step) - 1;
}

static bool counts_as(uint32_t piece, uint32_t activity)
{
    if (activity == ANY_ACTIVITY || activity == TG_ANY_WORK)
        return piece != TG_BLAMELESS && (activity == ANY_ACTIVITY || piece != TG_WAITING);
    return piece == activity;
}

/* Lateness into a window is entered as the time of its start: only differences between ranks are used. */
static void enter_window_starts(const struct tg_periods *periods, const struct tg_timeline *timeline,
                                int64_t *own)
{
    for (size_t i = 0; periods->are_steps && i < timeline->window_starts.count; i++)
        own[period_at(periods, timeline, timeline->window_starts.items[i], &(int64_t){0})] =
            timeline->window_starts.items[i];
}

/* A rank's time is that of its busiest thread. */
static int64_t *tabulate(const struct tg_periods *periods, uint32_t activity)
{
    int64_t *table = tg_allocate(periods->keys.count * (size_t)periods->world_size, sizeof *table);
    int64_t *own = tg_allocate(periods->keys.count, sizeof *own);
    for (size_t thread = 0; thread < periods->timelines->count; thread++) {
        const struct tg_timeline *timeline = &periods->timelines->threads[thread];
        for (size_t i = 0; i < timeline->pieces.count; i++) {
            struct tg_piece piece = timeline->pieces.items[i];
            bool counts = counts_as(piece.activity, activity);
            for (int64_t end; counts && piece.begin < piece.end; piece.begin = end) {
                size_t period = period_at(periods, timeline, piece.begin, &end);
                own[period] += TG_MIN(end, piece.end) - piece.begin;
            }
        }
        if (activity == TG_BEFORE_WINDOW)
            enter_window_starts(periods, timeline, own);
        for (size_t period = 0; period < periods->keys.count; period++) {
            int64_t *cell =
                &table[tg_period_cell(periods, period, periods->matching->threads.items[thread].rank)];
            *cell = TG_MAX(*cell, own[period]);
            own[period] = 0;
        }
    }
    free(own);
    return table;
}

static void list_steps(struct tg_periods *periods)
{
    struct tg_map seen = {0};
    for (size_t thread = 0; thread < periods->timelines->count; thread++) {
        const struct tg_timeline *timeline = &periods->timelines->threads[thread];
        for (size_t i = 0; i < timeline->steps.count; i++)
            if ((*tg_map_add(&seen, (uint64_t)timeline->steps.items[i].step))++ == 0)
                TG_APPEND(periods->keys, timeline->steps.items[i].step);
    }
    tg_map_free(&seen);
    TG_SORT(periods->keys, tg_compare_int64);
    periods->are_steps = periods->keys.count > 0 && TG_LAST(periods->keys) != TG_NONE;
}

/* From the first communication on: before it the ranks are still starting. */
static void list_slices(struct tg_periods *periods)
{
    int64_t begin = INT64_MAX, end = INT64_MIN;
    for (size_t i = 0; i < periods->matching->sides.count; i++) {
        const struct tg_side *side = &periods->matching->sides.items[i];
        begin = side->left == TG_UNSEEN ? begin : TG_MIN(begin, side->entered);
        end = TG_MAX(end, side->left);
    }
    periods->keys.count = 0;
    for (int slice = 0; slice < (begin < end ? SLICES : 1); slice++)
        TG_APPEND(periods->keys, begin < end ? begin + (end - begin) / SLICES * slice : 0);
}

void tg_periods_build(struct tg_periods *periods, int world_size, const struct tg_matching *matching,
                      const struct tg_timelines *timelines)
{
    *periods = (struct tg_periods){.matching = matching, .timelines = timelines, .world_size = world_size};
    list_steps(periods);
    if (!periods->are_steps)
        list_slices(periods);
    periods->recorded = tabulate(periods, ANY_ACTIVITY);

    TG_ARRAY(int64_t) lengths = {0};
    double total = 0;
    for (int rank = 0; rank < world_size; rank++) {
        double before = total;
        for (size_t period = 0; period < periods->keys.count; period++) {
            int64_t length = periods->recorded[tg_period_cell(periods, period, rank)];
            total += (double)length;
            if (length > 0 && !tg_period_is_setup(periods, period))
                TG_APPEND(lengths, length);
        }
        periods->rank_count += total > before;
    }
    periods->typical_length = tg_median(lengths.items, lengths.count);
    periods->wall_time = (int64_t)(total / TG_MAX(periods->rank_count, 1));
    free(lengths.items);
}

void tg_periods_free(struct tg_periods *periods)
{
    free(periods->keys.items);
    free(periods->recorded);
}

int64_t *tg_periods_excess(const struct tg_periods *periods, uint32_t activity)
{
    int64_t *table = tabulate(periods, activity);
    int64_t *sorted = tg_allocate((size_t)periods->world_size, sizeof *sorted);
    for (size_t period = 0; period < periods->keys.count; period++) {
        int64_t *times = &table[tg_period_cell(periods, period, 0)];
        const int64_t *recorded = &periods->recorded[tg_period_cell(periods, period, 0)];
        size_t count = 0;
        for (int rank = 0; rank < periods->world_size; rank++)
            if (recorded[rank] > 0)
                sorted[count++] = times[rank];
        tg_sort(sorted, count, sizeof *sorted, tg_compare_int64);
        /* For a rank above it, this is the lower median of the others. */
        for (int rank = 0; rank < periods->world_size; rank++)
            times[rank] = count < 2 ? 0 : TG_MAX(times[rank] - sorted[(count - 2) / 2], 0);
    }
    free(sorted);
    return table;
}
