#include "import/series.h"

#include <math.h>

/* Kernels on two streams can start in a different order on each rank, but they end in one. */
static int64_t order_of(const struct tg_moment *moment)
{
    const struct tg_exchange *exchange = moment->exchange;
    return exchange->on_host || tg_operation_pattern(exchange->kind) == TG_PATTERN_MESSAGE ? 0 : moment->end;
}

static int compare_moments(const void *left, const void *right)
{
    const struct tg_moment *a = left, *b = right;
    return a->channel != b->channel     ? TG_COMPARE(a->channel, b->channel)
           : a->clock != b->clock       ? TG_COMPARE(a->clock, b->clock)
           : order_of(a) != order_of(b) ? TG_COMPARE(order_of(a), order_of(b))
                                        : TG_COMPARE(a->exchange, b->exchange);
}

static void collect(struct tg_window *window, uint32_t clock, struct tg_exchange *exchange)
{
    const struct tg_recording *recording = &window->recordings[clock];
    const struct tg_group *group = &window->job->groups.items[exchange->group];
    bool is_message = tg_operation_pattern(exchange->kind) == TG_PATTERN_MESSAGE;
    exchange->sequence = group->is_exported ? exchange->number : TG_NONE;
    if (exchange->kind == TG_PROBE ||
        (is_message && (exchange->peer == TG_NONE || exchange->peer == recording->rank)) ||
        (group->is_exported && exchange->number == TG_NONE))
        return;
    /* Only kernels that wait for all members end together closely enough to reveal their group. */
    if (tg_group_is_unnamed(group) &&
        (exchange->on_host || tg_operation_pattern(exchange->kind) != TG_PATTERN_ALL))
        return;
    int64_t channel[] = {(int64_t)group->id, exchange->kind, 0, 0};
    if (is_message) {
        channel[1] = TG_NONE - (exchange->kind == TG_SEND ? recording->rank : exchange->peer);
        channel[2] = exchange->kind == TG_SEND ? exchange->peer : recording->rank;
        channel[3] = exchange->tag;
    }
    int64_t start = exchange->entered == TG_NOT_ENTERED ? exchange->posted : exchange->entered;
    int64_t end = exchange->left == TG_NOT_LEFT ? start : exchange->left;
    TG_APPEND(window->moments,
              (struct tg_moment){recording->base + start, recording->base + end, exchange, clock, 0,
                                 tg_hash_bytes(0, channel, sizeof channel), INT64_MIN, INT64_MAX});
}

/* Takes one clock's moments in the order of their posts. */
static void find_fences(struct tg_moment *moments, size_t count)
{
    struct tg_map ends = {0}; /* by group */
    for (struct tg_moment *moment = moments; moment < moments + count; moment++) {
        const uint64_t *end = tg_is_rooted(moment) ? tg_map_find(&ends, moment->exchange->group) : NULL;
        if (end)
            moment->fence_before = (int64_t)*end;
        if (tg_operation_pattern(moment->exchange->kind) == TG_PATTERN_ALL)
            *tg_map_add(&ends, moment->exchange->group) = (uint64_t)moment->end;
    }
    tg_map_clear(&ends);
    for (size_t i = count; i-- > 0;) {
        struct tg_moment *moment = &moments[i];
        const uint64_t *end = tg_is_rooted(moment) ? tg_map_find(&ends, moment->exchange->group) : NULL;
        if (end)
            moment->fence_after = (int64_t)*end;
        if (tg_operation_pattern(moment->exchange->kind) == TG_PATTERN_ALL)
            *tg_map_add(&ends, moment->exchange->group) = (uint64_t)moment->end;
    }
    tg_map_free(&ends);
}

void tg_window_collect(struct tg_window *window)
{
    for (uint32_t clock = 0; clock < window->clock_count; clock++) {
        size_t first = window->moments.count;
        for (size_t i = 0; i < window->recordings[clock].exchanges.count; i++)
            collect(window, clock, &window->recordings[clock].exchanges.items[i]);
        if (window->moments.count > first)
            find_fences(window->moments.items + first, window->moments.count - first);
    }
    tg_window_sort(window);
}

void tg_window_sort(struct tg_window *window)
{
    window->series.count = 0;
    TG_SORT(window->moments, compare_moments);
    for (size_t i = 0; i < window->moments.count; i++) {
        struct tg_moment *moment = &window->moments.items[i];
        if (i == 0 || moment->channel != moment[-1].channel || moment->clock != moment[-1].clock)
            TG_APPEND(window->series, (struct tg_series){moment});
        struct tg_series *series = &TG_LAST(window->series);
        series->spacing = series->count ? (moment->end - series->moments->end) / (int64_t)series->count
                                        : moment->end - moment->start;
        series->count++;
    }
}

void tg_window_free(struct tg_window *window)
{
    free(window->moments.items);
    free(window->series.items);
}

size_t tg_channel_size(const struct tg_window *window, const struct tg_series *first)
{
    const struct tg_series *end = first;
    while (end <= &TG_LAST(window->series) && end->moments->channel == first->moments->channel)
        end++;
    return (size_t)(end - first);
}

bool tg_moments_agree(const struct tg_moment *a, const struct tg_moment *b)
{
    const struct tg_exchange *x = a->exchange, *y = b->exchange;
    if (x->number != TG_NONE && y->number != TG_NONE)
        return x->number == y->number;
    bool has_one_size =
        x->kind == TG_ALL_REDUCE || x->kind == TG_REDUCE || (x->kind == TG_BROADCAST && !x->on_host);
    return !has_one_size || !x->bytes || !y->bytes || x->bytes == y->bytes;
}

double tg_closeness(const struct tg_moment *moment, int64_t spacing, int64_t distance)
{
    double jitter = moment->exchange->on_host ? TG_HOST_JITTER : TG_KERNEL_JITTER;
    return log(fmax(((double)spacing + jitter) / (fabs((double)distance) + jitter), 1));
}

double tg_step_evidence(const struct tg_moment *a, const struct tg_moment *b)
{
    int64_t first = a->exchange->step, second = b->exchange->step;
    return first == TG_NONE || second == TG_NONE ? 0 : first == second ? 3 : -3;
}
