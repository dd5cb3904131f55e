#include "analysis/nccl_members.h"

#include "store/load.h"

static struct tg_nccl_group *group_of(struct tg_nccl_members *members, uint64_t id)
{
    uint64_t *entry = tg_map_add(&members->by_id, id);
    if (*entry == 0)
        *entry = TG_APPEND(members->groups, (struct tg_nccl_group){0}) + 1;
    return &members->groups.items[*entry - 1];
}

const struct tg_nccl_group *tg_nccl_group_of(struct tg_nccl_members *members, uint64_t id)
{
    return group_of(members, id);
}

/* Adds what one rank recorded of the communicator. */
static void add_view(struct tg_nccl_group *group, int rank, const struct tg_rank_range *runs, uint32_t count)
{
    size_t size = 0, position = SIZE_MAX;
    for (uint32_t i = 0; i < count && size <= TG_MAX_RANKS; i++) {
        position = runs[i].first == rank ? size : position;
        size += (size_t)runs[i].count;
    }
    if (position == SIZE_MAX || size > TG_MAX_RANKS) {
        if (group->unordered.count == 0 || TG_LAST(group->unordered) != rank)
            TG_APPEND(group->unordered, rank);
        return;
    }
    while (group->ranks.count < size)
        TG_APPEND(group->ranks, TG_NONE);
    group->ranks.items[position] = rank;
}

static bool has_rank(const struct tg_nccl_group *group, int rank)
{
    for (size_t position = 0; position < group->ranks.count; position++)
        if (group->ranks.items[position] == rank)
            return true;
    return false;
}

/* Frameworks order a group by rank, so the other members fill the gaps in that order. The result is reliable
 * only if no member can be missing from the trace. */
static void add_unordered_members(struct tg_nccl_group *group, bool all_recorded)
{
    bool some_ordered = group->ranks.count > 0;
    group->order_is_known = all_recorded || group->unordered.count == 0;
    size_t position = 0;
    for (size_t i = 0; i < group->unordered.count; i++) {
        if (some_ordered && has_rank(group, group->unordered.items[i]))
            continue;
        while (position < group->ranks.count && group->ranks.items[position] != TG_NONE)
            position++;
        if (position == group->ranks.count)
            TG_APPEND(group->ranks, TG_NONE);
        group->ranks.items[position] = group->unordered.items[i];
    }
}

bool tg_nccl_members_read(struct tg_nccl_members *members, const struct tg_trace *trace)
{
    struct tg_batch batch = {0};
    bool read = true, all_recorded = true;
    for (int rank = 0; read && rank < trace->world_size; rank++) {
        all_recorded &= tg_trace_recorded(trace, rank);
        for (size_t i = 0; read && i < trace->ranks[rank].batch_count; i++) {
            const struct tg_batch_row *row = &trace->ranks[rank].batches[i];
            if (row->count[TG_COMMUNICATORS] == 0)
                continue;
            read = tg_trace_load_communicators(trace, row, &batch);
            for (size_t k = 0; read && k < batch.communicators.count; k++) {
                const struct tg_communicator *view = &batch.communicators.items[k];
                if (view->library == TG_LIBRARY_NCCL)
                    add_view(group_of(members, view->id), rank, batch.members.items + view->first_rank_range,
                             view->rank_range_count);
            }
        }
    }
    for (size_t i = 0; i < members->groups.count; i++)
        add_unordered_members(&members->groups.items[i], all_recorded);
    tg_batch_free(&batch);
    return read;
}

void tg_nccl_members_free(struct tg_nccl_members *members)
{
    for (size_t i = 0; i < members->groups.count; i++) {
        free(members->groups.items[i].ranks.items);
        free(members->groups.items[i].unordered.items);
    }
    free(members->groups.items);
    tg_map_free(&members->by_id);
}
