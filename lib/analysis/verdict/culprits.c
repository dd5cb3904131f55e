#include "analysis/verdict/labels.h"

/* Several ranks that are most of one host's, in a job that has other hosts too. */
static bool fills_a_host(const struct tg_ranks *ranks, const struct tg_activity_table *table,
                         const struct tg_parameters *parameters)
{
    size_t on_host = 0, all = 0;
    for (int rank = 0; rank < table->trace->world_size; rank++) {
        if (!tg_trace_recorded(table->trace, rank))
            continue;
        all++;
        if (tg_share_a_host(table->trace, rank, ranks->items[0]))
            on_host++;
        else if (tg_has_rank(ranks, rank))
            return false;
    }
    return ranks->count > 1 && on_host < all && (double)ranks->count >= parameters->most * (double)on_host;
}

/* A rank waits for the finding if it waits a real share of the extra time for its ranks, or for others that
 * do. */
static void find_waiters(struct tg_finding *finding, const struct tg_candidate *candidate,
                         const struct tg_activity_table *table, const struct tg_parameters *parameters)
{
    size_t world_size = (size_t)table->trace->world_size;
    bool *is_late = tg_allocate(world_size, sizeof *is_late),
         *is_counted = tg_allocate(table->pairs.count, sizeof *is_counted);
    int64_t *waited = tg_allocate(world_size, sizeof *waited);
    for (size_t i = 0; i < candidate->ranks.count; i++)
        is_late[candidate->ranks.items[i]] = true;
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < table->pairs.count; i++) {
            const struct tg_pair *pair = &table->pairs.items[i];
            if (is_counted[i] || !is_late[pair->from] || is_late[pair->to])
                continue;
            is_counted[i] = true;
            waited[pair->to] += pair->awaited;
            is_late[pair->to] = (double)waited[pair->to] >= parameters->comparable * parameters->comparable *
                                                                (double)candidate->worst_total;
            grew |= is_late[pair->to];
        }
    }
    for (int rank = 0; rank < table->trace->world_size; rank++)
        if (is_late[rank] && !tg_has_rank(&candidate->ranks, rank))
            TG_APPEND(finding->waiters, rank);
    free(is_late);
    free(is_counted);
    free(waited);
}

void tg_label_ranks(struct tg_finding *finding, const struct tg_candidate *candidate,
                    const struct tg_activity_table *table, const struct tg_parameters *parameters)
{
    finding->scope = candidate->scope;
    finding->link = candidate->link;
    finding->is_dealt = candidate->is_dealt;
    for (int rank = 0; rank < table->trace->world_size; rank++)
        if (tg_has_rank(&candidate->ranks, rank) || rank == candidate->link.from ||
            rank == candidate->link.to)
            TG_APPEND(finding->ranks, rank);
    if (candidate->scope == TG_SCOPE_RANKS && fills_a_host(&finding->ranks, table, parameters))
        finding->scope = TG_SCOPE_HOST;
    find_waiters(finding, candidate, table, parameters);
}
