#include "import/flight_recorder/statuses.h"

/* A group or a row, with the number by which it is sorted. */
struct numbered {
    int64_t number;
    size_t index;
};

/* Gives ids to the groups without entries, if there is a row for each group and the known pairs agree. */
static void pair_in_order(struct tg_value statuses, struct tg_queues *queues)
{
    size_t count = queues->groups.count;
    if (tg_value_count(statuses) != 2 * count || queues->first_live_id > 0)
        return;
    struct numbered *groups = tg_allocate(count, sizeof *groups);
    int64_t *ids = tg_allocate(count, sizeof *ids);
    bool is_sound = true;
    for (size_t i = 0; i < count; i++) {
        groups[i].index = i;
        ids[i] = tg_value_number(tg_value_at(statuses, 2 * i), TG_NONE);
        is_sound = is_sound && tg_parse_number(queues->groups.items[i].name, INT32_MAX, &groups[i].number);
    }
    tg_sort(groups, count, sizeof *groups, tg_compare_int64);
    tg_sort(ids, count, sizeof *ids, tg_compare_int64);
    for (size_t i = 0; i < count; i++) {
        int64_t known = queues->groups.items[groups[i].index].membership.id;
        is_sound = is_sound && (known == TG_NONE || known == ids[i]);
    }
    for (size_t i = 0; is_sound && i < count; i++)
        queues->groups.items[groups[i].index].membership.id = ids[i];
    free(groups);
    free(ids);
}

void tg_assign_statuses(struct tg_value statuses, struct tg_queues *queues, struct tg_dumped_rank *rank)
{
    pair_in_order(statuses, queues);
    struct tg_map by_id = {0};
    for (size_t i = 0; i < queues->groups.count; i++)
        if (queues->groups.items[i].membership.id != TG_NONE)
            *tg_map_add(&by_id, (uint64_t)queues->groups.items[i].membership.id) = i + 1;
    for (size_t i = 0; i + 1 < tg_value_count(statuses); i += 2) {
        int64_t id = tg_value_number(tg_value_at(statuses, i), TG_NONE);
        const uint64_t *slot = tg_map_find(&by_id, (uint64_t)id);
        if (!slot && id != TG_NONE && id < queues->first_live_id)
            continue;
        struct tg_value row = tg_value_at(statuses, i + 1);
        struct tg_group_status status = {
            tg_value_number(tg_value_get(row, "last_enqueued_collective"), TG_NONE),
            tg_value_number(tg_value_get(row, "last_completed_collective"), TG_NONE)};
        struct tg_dumped_member *membership = slot ? &queues->groups.items[*slot - 1].membership : NULL;
        if (membership) {
            membership->has_status = true;
            membership->status = status;
        } else {
            TG_APPEND(rank->loose_statuses, status);
        }
        rank->has_statuses = true;
        if (status.completed < status.enqueued && !(membership && membership->has_entries))
            rank->may_wait = true;
    }
    tg_map_free(&by_id);
}
