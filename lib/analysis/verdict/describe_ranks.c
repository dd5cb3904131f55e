/* Names the ranks that have a delay, and the ranks that wait for them. */
#include "analysis/verdict/describe.h"

/* Whether these are several ranks of one node and most of that node's ranks, in a job that has other nodes
 * too. */
static bool fills_a_node(const struct tg_ranks *ranks, const struct tg_activity_table *table,
                         const struct tg_parameters *parameters)
{
    size_t on_node = 0, all = 0;
    for (int rank = 0; rank < table->trace->world_size; rank++) {
        if (!tg_trace_recorded(table->trace, rank))
            continue;
        all++;
        if (tg_share_a_host(table->trace, rank, ranks->items[0]))
            on_node++;
        else if (tg_has_rank(ranks, rank))
            return false;
    }
    return ranks->count > 1 && on_node < all && (double)ranks->count >= parameters->most * (double)on_node;
}

/* A rank is a waiter if it waits a real share of the extra time for the finding's ranks, or for other
 * waiters. */
static void find_waiters(struct tg_finding *finding, const struct tg_candidate *candidate,
                         const struct tg_activity_table *table, const struct tg_parameters *parameters)
{
    size_t world_size = (size_t)table->trace->world_size;
    bool *is_late = tg_allocate(world_size, sizeof *is_late);
    int64_t *waited = tg_allocate(world_size, sizeof *waited);
    double enough = parameters->comparable * parameters->comparable * (double)candidate->worst_total;
    struct tg_ranks late = {0};
    for (size_t i = 0; i < candidate->ranks.count; i++) {
        is_late[candidate->ranks.items[i]] = true;
        TG_APPEND(late, candidate->ranks.items[i]);
    }
    for (size_t next = 0; next < late.count; next++) {
        const struct tg_rank_totals *own = &table->ranks[late.items[next]];
        for (size_t i = 0; i < own->waiters.count; i++) {
            struct tg_waiter waiter = own->waiters.items[i];
            waited[waiter.rank] += waiter.time;
            if (!is_late[waiter.rank] && (double)waited[waiter.rank] >= enough) {
                is_late[waiter.rank] = true;
                TG_APPEND(late, waiter.rank);
            }
        }
    }
    for (int rank = 0; rank < table->trace->world_size; rank++)
        if (is_late[rank] && !tg_has_rank(&candidate->ranks, rank))
            TG_APPEND(finding->waiters, rank);
    free(is_late);
    free(late.items);
    free(waited);
}

void tg_describe_ranks(struct tg_finding *finding, const struct tg_candidate *candidate,
                       const struct tg_activity_table *table, const struct tg_parameters *parameters)
{
    finding->scope = candidate->scope;
    finding->link = candidate->link;
    finding->is_rebalanced = candidate->is_rebalanced;
    for (int rank = 0; rank < table->trace->world_size; rank++)
        if (tg_has_rank(&candidate->ranks, rank) || rank == candidate->link.from ||
            rank == candidate->link.to)
            TG_APPEND(finding->ranks, rank);
    if (candidate->scope == TG_SCOPE_RANKS && fills_a_node(&finding->ranks, table, parameters))
        finding->scope = TG_SCOPE_NODE;
    find_waiters(finding, candidate, table, parameters);
}
