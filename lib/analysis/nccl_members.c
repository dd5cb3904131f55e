#include "analysis/nccl_members.h"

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

static void add_view(struct tg_nccl_group *group, int rank, const struct tg_rank_range *runs, uint32_t count)
{
    size_t size = 0, place = SIZE_MAX;
    for (uint32_t i = 0; i < count && size <= TG_MAX_RANKS; i++) {
        place = runs[i].first == rank ? size : place;
        size += (size_t)runs[i].count;
    }
    if (place == SIZE_MAX || size > TG_MAX_RANKS) {
        if (group->unplaced.count == 0 || TG_LAST(group->unplaced) != rank)
            TG_APPEND(group->unplaced, rank);
        return;
    }
    while (group->ranks.count < size)
        TG_APPEND(group->ranks, TG_NONE);
    group->ranks.items[place] = rank;
}

static bool has_rank(const struct tg_nccl_group *group, int rank)
{
    for (size_t place = 0; place < group->ranks.count; place++)
        if (group->ranks.items[place] == rank)
            return true;
    return false;
}

/* Frameworks order a group by rank. That gives the places only if no member can be missing. */
static void place_the_rest(struct tg_nccl_group *group, bool all_recorded)
{
    bool some_placed = group->ranks.count > 0;
    group->places_are_known = all_recorded || group->unplaced.count == 0;
    size_t place = 0;
    for (size_t i = 0; i < group->unplaced.count; i++) {
        if (some_placed && has_rank(group, group->unplaced.items[i]))
            continue;
        while (place < group->ranks.count && group->ranks.items[place] != TG_NONE)
            place++;
        if (place == group->ranks.count)
            TG_APPEND(group->ranks, TG_NONE);
        group->ranks.items[place] = group->unplaced.items[i];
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
                    add_view(group_of(members, view->id), rank, batch.members.items + view->first_range,
                             view->range_count);
            }
        }
    }
    for (size_t i = 0; i < members->groups.count; i++)
        place_the_rest(&members->groups.items[i], all_recorded);
    tg_batch_free(&batch);
    return read;
}

void tg_nccl_members_free(struct tg_nccl_members *members)
{
    for (size_t i = 0; i < members->groups.count; i++) {
        free(members->groups.items[i].ranks.items);
        free(members->groups.items[i].unplaced.items);
    }
    free(members->groups.items);
    tg_map_free(&members->by_id);
}
