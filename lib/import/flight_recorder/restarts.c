#include "import/flight_recorder/restarts.h"

struct numbered_group {
    int64_t id, name, first_record;
};

/* Names count up from 0 as the groups are made. So the job began anew at the last group whose name is no
 * higher than the one before, or is 0. Its id is 0 if there was no restart. */
static struct numbered_group find_first_live_group(const struct tg_queues *queues)
{
    TG_ARRAY(struct numbered_group) groups = {0};
    for (size_t i = 0; i < queues->groups.count; i++) {
        const struct tg_group_queues *own = &queues->groups.items[i];
        struct numbered_group group = {own->membership.id, .first_record = own->first_record};
        if (group.id != TG_NONE && tg_parse_number(own->name, INT32_MAX, &group.name))
            TG_APPEND(groups, group);
    }
    TG_SORT(groups, tg_compare_int64);
    struct numbered_group first = {0};
    for (size_t i = 0; i < groups.count; i++)
        if (groups.items[i].name <= (i > 0 ? groups.items[i - 1].name : 0))
            first = groups.items[i];
    free(groups.items);
    return first;
}

void tg_forget_destroyed_groups(struct tg_queues *queues, struct tg_dumped_rank *rank)
{
    struct numbered_group first = find_first_live_group(queues);
    queues->first_live_id = first.id;
    rank->has_restarted = first.id > 0;
    for (size_t i = 0; i < queues->groups.count; i++) {
        struct tg_group_queues *group = &queues->groups.items[i];
        bool is_destroyed =
            group->membership.id < first.id && rank->has_restarted && group->last_record < first.first_record;
        /* A group that is used after another has taken its name is alive, but its members cannot be matched.
         */
        if (group->is_replaced && group->last_record > tg_queues_of_group(queues, group->name)->first_record)
            rank->may_wait = true;
        if (is_destroyed || group->is_replaced)
            tg_queues_forget(queues, group);
    }
}
