#include "analysis/summary/collectives.h"

/* Operations on files have a table of their own (file_io.h). */
static bool is_whole_collective(const struct tg_endpoint *endpoint)
{
    return tg_operation_class(endpoint->kind) == TG_CLASS_COLLECTIVE && !tg_is_io(endpoint->kind) &&
           endpoint->posted != TG_UNSEEN && endpoint->left != TG_UNSEEN;
}

/* Where all members wait for all, the last to arrive does not wait, so the shortest duration is the transfer;
 * that needs no common clock. Where some may leave early, the transfer runs from the last post to the last
 * completion. */
static int64_t transfer_time(const struct tg_matching *matching, const struct tg_match *match)
{
    int64_t shortest = INT64_MAX, last_left = match->last_post;
    for (uint32_t i = 0; i < match->count; i++) {
        const struct tg_endpoint *endpoint = tg_match_endpoint(matching, match, i);
        if (!is_whole_collective(endpoint))
            continue;
        shortest = TG_MIN(shortest, endpoint->left - endpoint->posted);
        last_left = TG_MAX(last_left, endpoint->left);
    }
    bool all_wait = tg_operation_pattern(tg_match_endpoint(matching, match, 0)->kind) == TG_PATTERN_ALL;
    return TG_MAX(all_wait ? shortest : last_left - match->last_post, 0);
}

int64_t *tg_transfer_times(const struct tg_matching *matching)
{
    int64_t *transfers = tg_allocate(matching->matches.count, sizeof *transfers);
    for (size_t i = 0; i < matching->matches.count; i++)
        transfers[i] = transfer_time(matching, &matching->matches.items[i]);
    return transfers;
}

static int largest_first(const void *left, const void *right)
{
    const struct tg_collective_row *a = left, *b = right;
    return a->durations.total != b->durations.total ? TG_COMPARE(b->durations.total, a->durations.total)
           : a->kind != b->kind                     ? TG_COMPARE(a->kind, b->kind)
           : a->bytes != b->bytes                   ? TG_COMPARE(b->bytes, a->bytes)
                                                    : TG_COMPARE(b->members, a->members);
}

struct tg_collective_rows tg_top_collectives(const struct tg_matching *matching, const int64_t *transfers,
                                             size_t first, size_t end)
{
    struct tg_collective_rows rows = {0};
    struct tg_map row_of_key = {0};
    TG_RESERVE(rows, TG_TOP_ROWS);
    for (size_t i = first; i < end; i++) {
        const struct tg_endpoint *endpoint = &matching->endpoints.items[i];
        if (!is_whole_collective(endpoint))
            continue;
        bool matched = endpoint->match != TG_NO_MATCH;
        size_t members = TG_MAX(tg_members_of(matching, endpoint)->ranks.count,
                                matched ? matching->matches.items[endpoint->match].count : 0);
        uint64_t *entry = tg_map_add(
            &row_of_key, tg_hash_mix(tg_hash_mix(endpoint->kind, members), (uint64_t)endpoint->bytes));
        if (*entry == 0)
            *entry = TG_APPEND(rows, (struct tg_collective_row){endpoint->kind, endpoint->bytes,
                                                                (int64_t)members}) +
                     1;
        struct tg_collective_row *row = &rows.items[*entry - 1];
        int64_t duration = TG_MAX(endpoint->left - endpoint->posted, 0);
        tg_durations_add(&row->durations, duration);
        if (matched)
            row->matched++;
        row->transfer = tg_saturated_sum(row->transfer, matched ? transfers[endpoint->match] : duration);
    }
    tg_map_free(&row_of_key);
    TG_SORT(rows, largest_first);

    struct tg_collective_rows top = {0};
    for (size_t i = 0; i < rows.count && i < TG_TOP_ROWS; i++)
        TG_APPEND(top, rows.items[i]);
    free(rows.items);
    return top;
}

/* Returns how many times one rank's data crosses the busiest link. */
static double bus_factor(enum tg_operation_kind kind, double members)
{
    switch (kind) {
    case TG_ALL_REDUCE:
        return 2 * (members - 1) / members;
    case TG_ALL_TO_ALL:
    case TG_REDUCE_SCATTER:
        return (members - 1) / members;
    case TG_ALL_GATHER:
    case TG_GATHER:
    case TG_SCATTER:
        return members - 1;
    default:
        return 1;
    }
}

int64_t tg_bus_bandwidth(const struct tg_collective_row *row)
{
    /* The bytes of a new RMA window are its size, and do not move. */
    if (row->members < 2 || row->kind == TG_WIN_CREATE)
        return TG_NONE;
    double bytes = (double)row->bytes * (double)row->durations.count;
    return tg_bandwidth(bytes * bus_factor(row->kind, (double)row->members), row->transfer);
}
