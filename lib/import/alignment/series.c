#include "import/alignment/series.h"

#include <math.h>

/* Collective kernels are ordered by their ends: on two streams they can start in a different order on each
 * rank, but they end in one order. All else keeps the order of its posts. */
static int64_t order_of(const struct tg_timed_endpoint *endpoint)
{
    const struct tg_file_operation *operation = endpoint->operation;
    return operation->on_host || tg_operation_pattern(operation->kind) == TG_PATTERN_MESSAGE ? 0
                                                                                             : endpoint->end;
}

static int compare_endpoints(const void *left, const void *right)
{
    const struct tg_timed_endpoint *a = left, *b = right;
    return a->channel != b->channel         ? TG_COMPARE(a->channel, b->channel)
           : a->rank_trace != b->rank_trace ? TG_COMPARE(a->rank_trace, b->rank_trace)
           : order_of(a) != order_of(b)     ? TG_COMPARE(order_of(a), order_of(b))
                                            : TG_COMPARE(a->operation, b->operation);
}

static void collect(struct tg_window *window, uint32_t index, struct tg_file_operation *operation)
{
    const struct tg_rank_trace *rank_trace = &window->rank_traces[index];
    const struct tg_group *group = &window->job->groups.items[operation->group];
    bool is_message = tg_operation_pattern(operation->kind) == TG_PATTERN_MESSAGE;
    operation->sequence = group->is_exported ? operation->number : TG_NONE;
    if (tg_operation_class(operation->kind) == TG_CLASS_PROBE ||
        (is_message && (operation->peer == TG_NONE || operation->peer == rank_trace->rank)) ||
        (group->is_exported && operation->number == TG_NONE))
        return;
    /* Only kernels that wait for all members end together closely enough to reveal their group. */
    if (tg_group_is_unnamed(group) &&
        (operation->on_host || tg_operation_pattern(operation->kind) != TG_PATTERN_ALL))
        return;
    int64_t channel[] = {(int64_t)group->id, operation->kind, 0, 0};
    if (is_message) {
        /* The sender is made negative, so that it cannot equal a kind. */
        channel[1] = TG_NONE - (operation->kind == TG_SEND ? rank_trace->rank : operation->peer);
        channel[2] = operation->kind == TG_SEND ? operation->peer : rank_trace->rank;
        channel[3] = operation->tag;
    }
    int64_t start = operation->entered == TG_NOT_ENTERED ? operation->posted : operation->entered;
    int64_t end = operation->left == TG_NOT_LEFT ? start : operation->left;
    TG_APPEND(window->endpoints,
              (struct tg_timed_endpoint){rank_trace->base + start, rank_trace->base + end, operation, index,
                                         0, tg_hash_bytes(0, channel, sizeof channel), INT64_MIN, INT64_MAX});
}

/* The endpoints must be those of one rank trace, in the order of their posts. */
static void find_nearest_syncs(struct tg_timed_endpoint *endpoints, size_t count)
{
    struct tg_map ends = {0}; /* by group */
    for (struct tg_timed_endpoint *endpoint = endpoints; endpoint < endpoints + count; endpoint++) {
        const uint64_t *end = tg_is_rooted(endpoint) ? tg_map_find(&ends, endpoint->operation->group) : NULL;
        if (end)
            endpoint->previous_sync = (int64_t)*end;
        if (tg_operation_pattern(endpoint->operation->kind) == TG_PATTERN_ALL)
            *tg_map_add(&ends, endpoint->operation->group) = (uint64_t)endpoint->end;
    }
    tg_map_clear(&ends);
    for (size_t i = count; i-- > 0;) {
        struct tg_timed_endpoint *endpoint = &endpoints[i];
        const uint64_t *end = tg_is_rooted(endpoint) ? tg_map_find(&ends, endpoint->operation->group) : NULL;
        if (end)
            endpoint->next_sync = (int64_t)*end;
        if (tg_operation_pattern(endpoint->operation->kind) == TG_PATTERN_ALL)
            *tg_map_add(&ends, endpoint->operation->group) = (uint64_t)endpoint->end;
    }
    tg_map_free(&ends);
}

void tg_window_collect(struct tg_window *window)
{
    for (uint32_t index = 0; index < window->rank_trace_count; index++) {
        size_t first = window->endpoints.count;
        for (size_t i = 0; i < window->rank_traces[index].operations.count; i++)
            collect(window, index, &window->rank_traces[index].operations.items[i]);
        if (window->endpoints.count > first)
            find_nearest_syncs(window->endpoints.items + first, window->endpoints.count - first);
    }
    tg_window_sort(window);
}

void tg_window_sort(struct tg_window *window)
{
    window->series.count = 0;
    TG_SORT(window->endpoints, compare_endpoints);
    for (size_t i = 0; i < window->endpoints.count; i++) {
        struct tg_timed_endpoint *endpoint = &window->endpoints.items[i];
        if (i == 0 || endpoint->channel != endpoint[-1].channel ||
            endpoint->rank_trace != endpoint[-1].rank_trace)
            TG_APPEND(window->series, (struct tg_series){endpoint});
        struct tg_series *series = &TG_LAST(window->series);
        series->spacing = series->count ? (endpoint->end - series->endpoints->end) / (int64_t)series->count
                                        : endpoint->end - endpoint->start;
        series->count++;
    }
}

void tg_window_free(struct tg_window *window)
{
    free(window->endpoints.items);
    free(window->series.items);
}

size_t tg_channel_series_count(const struct tg_window *window, const struct tg_series *first)
{
    const struct tg_series *end = first;
    while (end <= &TG_LAST(window->series) && end->endpoints->channel == first->endpoints->channel)
        end++;
    return (size_t)(end - first);
}

bool tg_endpoints_agree(const struct tg_timed_endpoint *a, const struct tg_timed_endpoint *b)
{
    const struct tg_file_operation *x = a->operation, *y = b->operation;
    if (x->number != TG_NONE && y->number != TG_NONE)
        return x->number == y->number;
    bool has_one_size =
        x->kind == TG_ALL_REDUCE || x->kind == TG_REDUCE || (x->kind == TG_BROADCAST && !x->on_host);
    return !has_one_size || !x->bytes || !y->bytes || x->bytes == y->bytes;
}

double tg_closeness(const struct tg_timed_endpoint *endpoint, int64_t spacing, int64_t distance)
{
    double jitter = endpoint->operation->on_host ? TG_HOST_JITTER : TG_KERNEL_JITTER;
    return log(fmax(((double)spacing + jitter) / (fabs((double)distance) + jitter), 1));
}

double tg_step_evidence(const struct tg_timed_endpoint *a, const struct tg_timed_endpoint *b)
{
    int64_t first = a->operation->step, second = b->operation->step;
    return first == TG_NONE || second == TG_NONE ? 0 : first == second ? 3 : -3;
}
