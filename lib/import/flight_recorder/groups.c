#include "import/flight_recorder/groups.h"

#include <string.h>

#include "import/flight_recorder/runs.h"
#include "import/text.h"

static bool parse_ranks(const char *text, struct tg_rank_list *ranks)
{
    for (int64_t rank; *(text += strspn(text, "[], "));) {
        if (!tg_take_number(&text, TG_MAX_DUMPED_RANKS - 1, &rank))
            return false;
        TG_APPEND(*ranks, (int)rank);
    }
    return true;
}

static bool sort_members(struct tg_dumped_group *group)
{
    for (size_t i = 0; i < group->listed.count; i++)
        TG_APPEND(group->members, group->listed.items[i]);
    TG_SORT(group->members, tg_compare_int);
    for (size_t i = 1; i < group->members.count; i++)
        if (group->members.items[i] == group->members.items[i - 1])
            return false;
    return true;
}

struct tg_dumped_group *tg_find_dumped_group(struct tg_group_table *table, const char *name,
                                             const char *description, const char *ranks)
{
    /* The parts of a split may share a name, so the members belong to the key. */
    uint64_t key = tg_hash_mix(tg_text_key(name), tg_text_key(ranks + strspn(ranks, "[], ")));
    uint64_t *slot = tg_map_add(&table->by_key, key);
    if (*slot)
        return tg_map_pointer(*slot);
    struct tg_dumped_group group = {0};
    if (!parse_ranks(ranks, &group.listed) || !sort_members(&group)) {
        free(group.listed.items);
        free(group.members.items);
        return NULL;
    }
    tg_copy_text(group.name, sizeof group.name, name);
    tg_copy_text(group.description, sizeof group.description,
                 strcmp(description, "undefined") == 0 ? "" : description);
    TG_APPEND(table->dumps->groups, memcpy(tg_allocate(1, sizeof group), &group, sizeof group));
    *slot = (uintptr_t)TG_LAST(table->dumps->groups);
    return TG_LAST(table->dumps->groups);
}

void tg_add_dumped_ranks(struct tg_dumps *dumps, size_t count)
{
    while (dumps->ranks.count < count)
        TG_APPEND(dumps->ranks, (struct tg_dumped_rank){.last_finished = TG_NONE});
}

/* Without `pg_config`, a group shows only those members that have used it. */
static void guess_members(const struct tg_dumps *dumps, struct tg_dumped_group *group)
{
    group->may_have_more_members = !tg_is_default_group(group);
    for (size_t i = 0; group->may_have_more_members && i < group->memberships.count; i++)
        TG_APPEND(group->members, group->memberships.items[i]->rank);
    for (size_t rank = 0; !group->may_have_more_members && rank < dumps->ranks.count; rank++)
        TG_APPEND(group->members, (int)rank);
}

/* Where the numbers do not compare, the heads of all members are taken for one collective. */
static void renumber(struct tg_dumped_member *membership)
{
    membership->calls.count = 0;
    membership->issued = membership->head.exists ? 1 : TG_NONE;
    membership->finished = membership->joined = membership->last_abandoned = 0;
    membership->head.call.sequence = 1;
}

/* The status tells what the entries cannot: they may all be overwritten, or left out as finished. */
static void apply_status(const struct tg_dumped_group *group, struct tg_dumped_member *membership)
{
    if (!membership->has_status || group->has_messages)
        return;
    int64_t enqueued = TG_MAX(membership->status.enqueued - group->status_offset, 0);
    int64_t completed = TG_MAX(membership->status.completed - group->status_offset, 0);
    if (!membership->has_entries && enqueued <= group->most_issued) {
        membership->issued = enqueued;
        membership->finished = TG_MIN(completed, enqueued);
    } else if (membership->calls.count > 0 && membership->calls.items->state < TG_DUMPED_ENDED) {
        membership->finished = TG_MIN(membership->finished, completed);
    }
}

static const struct tg_dumped_call *last_if_ended(const struct tg_dumps *dumps,
                                                  const struct tg_dumped_member *membership)
{
    const struct tg_dumped_rank *rank = &dumps->ranks.items[membership->rank];
    bool is_last = !membership->head.exists && rank->shown_group == membership->group &&
                   rank->shown_call.state == TG_DUMPED_ENDED && !tg_is_dumped_message(&rank->shown_call);
    return is_last ? &rank->shown_call : NULL;
}

/* A rank's last collective may have ended by a timeout. It has, if another member has not made the same call,
 * or is still in it. The rank then counts as waiting there. */
static void reopen_failed_collectives(struct tg_dumps *dumps, struct tg_dumped_group *group)
{
    const struct tg_dumped_call *latest = NULL;
    for (size_t i = 0; i < group->memberships.count; i++) {
        const struct tg_dumped_call *call = last_if_ended(dumps, group->memberships.items[i]);
        if (call && (!latest || call->sequence > latest->sequence))
            latest = call;
    }
    bool has_failed = false, is_certain = !group->may_have_more_members;
    for (size_t i = 0; latest && i < group->members.count; i++) {
        const struct tg_dumped_rank *rank = &dumps->ranks.items[group->members.items[i]];
        const struct tg_dumped_member *member = tg_membership_of(group, group->members.items[i]);
        const struct tg_dumped_call *call = tg_call_at(member, latest->sequence);
        if (call)
            has_failed = has_failed || call->state < TG_DUMPED_ENDED || !tg_calls_agree(call, latest);
        else if (member && member->issued != TG_NONE)
            has_failed = has_failed || member->issued < latest->sequence;
        else if (rank->has_all_entries)
            has_failed = true;
        else
            is_certain = false;
    }
    for (size_t i = 0; latest && i < group->memberships.count; i++) {
        struct tg_dumped_member *membership = group->memberships.items[i];
        struct tg_dumped_rank *rank = &dumps->ranks.items[membership->rank];
        const struct tg_dumped_call *call = last_if_ended(dumps, membership);
        if (!call || call->sequence != latest->sequence)
            continue;
        if (has_failed) {
            membership->head = (struct tg_queue_head){true, rank->last_finished, *call};
            membership->finished = call->sequence - 1;
        }
        /* It may also have failed for want of a member that is not in sight. */
        rank->may_wait =
            rank->may_wait || (!is_certain && (!group->may_have_more_members || group->members.count == 1));
    }
}

static void complete_group(struct tg_dumps *dumps, struct tg_dumped_group *group)
{
    if (group->listed.count == 0)
        guess_members(dumps, group);
    for (size_t i = 0; i < group->memberships.count; i++) {
        if (group->is_miscounted)
            renumber(group->memberships.items[i]);
        group->joined = TG_MAX(group->joined, group->memberships.items[i]->joined);
        group->most_issued = TG_MAX(group->most_issued, group->memberships.items[i]->issued);
    }
    for (size_t i = 0; i < group->memberships.count; i++)
        apply_status(group, group->memberships.items[i]);
    if (!group->is_miscounted)
        reopen_failed_collectives(dumps, group);
    for (size_t i = 0; i < group->memberships.count; i++)
        group->most_finished = TG_MAX(group->most_finished, group->memberships.items[i]->finished);
}

static void link_memberships(struct tg_dumps *dumps)
{
    for (size_t i = 0; i < dumps->groups.count; i++)
        dumps->groups.items[i]->memberships.count = 0;
    for (size_t rank = 0; rank < dumps->ranks.count; rank++) {
        for (size_t i = 0; i < dumps->ranks.items[rank].memberships.count; i++) {
            struct tg_dumped_member *membership = &dumps->ranks.items[rank].memberships.items[i];
            TG_APPEND(membership->group->memberships, membership);
            for (size_t k = 0; k < membership->channels.count; k++)
                if (membership->channels.items[k].peer != TG_NONE)
                    tg_add_dumped_ranks(dumps, (size_t)membership->channels.items[k].peer + 1);
        }
    }
}

void tg_complete_dumped_groups(struct tg_dumps *dumps)
{
    link_memberships(dumps);
    tg_set_earlier_runs_aside(dumps);
    link_memberships(dumps);
    /* A group without memberships is known only from a dump that was refused or set aside. */
    for (size_t i = 0; i < dumps->groups.count; i++) {
        const struct tg_dumped_group *group = dumps->groups.items[i];
        if (group->memberships.count > 0 && group->members.count > 0)
            tg_add_dumped_ranks(dumps, (size_t)TG_LAST(group->members) + 1);
    }
    for (size_t i = 0; i < dumps->groups.count; i++)
        complete_group(dumps, dumps->groups.items[i]);
}
