#include "analysis/hang/dump_progress.h"

/* A member that had finished the collective would have a count between it and the group's last. */
static bool may_have_reached(const struct tg_dumped_group *group, struct tg_group_status status,
                             int64_t sequence)
{
    int64_t issued = status.enqueued - group->status_offset;
    return issued >= sequence && issued <= group->most_issued;
}

static enum tg_position position_without_entries(const struct tg_dumped_rank *rank,
                                                 const struct tg_dumped_group *group,
                                                 const struct tg_dumped_member *membership, int64_t sequence)
{
    /* A group enters `pg_config` before its first operation, and never leaves. */
    if (rank->has_all_entries || (!membership && group->listed.count > 0))
        return TG_NOT_ISSUED;
    if (!rank->has_statuses)
        return TG_POSITION_UNKNOWN;
    if (membership && membership->has_status)
        return !group->has_messages || may_have_reached(group, membership->status, sequence)
                   ? TG_POSITION_UNKNOWN
                   : TG_NOT_ISSUED;
    for (size_t i = 0; i < rank->loose_statuses.count; i++)
        if (may_have_reached(group, rank->loose_statuses.items[i], sequence))
            return TG_POSITION_UNKNOWN;
    return TG_NOT_ISSUED;
}

enum tg_position tg_position_in(const struct tg_dumps *dumps, const struct tg_dumped_group *group, int rank,
                                int64_t sequence)
{
    const struct tg_dumped_member *membership = tg_membership_of(group, rank);
    bool is_counted = membership && membership->issued != TG_NONE;
    if (dumps->ranks.items[rank].state != TG_DUMP_READ || (group->is_miscounted && !is_counted))
        return TG_POSITION_UNKNOWN;
    if (!is_counted)
        return position_without_entries(&dumps->ranks.items[rank], group, membership, sequence);
    if (sequence > membership->issued)
        return TG_NOT_ISSUED;
    if (membership->last_abandoned > 0 && sequence >= membership->first_abandoned &&
        sequence <= membership->last_abandoned)
        return TG_ABANDONED;
    const struct tg_dumped_call *call = tg_call_at(membership, sequence);
    if (sequence <= membership->finished || (call && call->state == TG_DUMPED_FINISHED))
        return TG_FINISHED;
    return membership->head.exists ? TG_UNFINISHED : TG_POSITION_UNKNOWN;
}

bool tg_can_wait(const struct tg_diagnosis *diagnosis, int rank)
{
    return !diagnosis->freezes[rank] && diagnosis->doubts[rank] != TG_DOUBT_OLDER_DUMP;
}

struct tg_head_range tg_range_of_heads(const struct tg_diagnosis *diagnosis,
                                       const struct tg_dumped_group *group)
{
    struct tg_head_range range = {TG_NONE, TG_NONE};
    for (size_t i = 0; i < group->memberships.count; i++) {
        const struct tg_dumped_member *membership = group->memberships.items[i];
        if (!membership->head.exists || !tg_can_wait(diagnosis, membership->rank))
            continue;
        int64_t sequence = membership->head.call.sequence;
        range.lowest = range.lowest == TG_NONE ? sequence : TG_MIN(range.lowest, sequence);
        range.highest = TG_MAX(range.highest, sequence);
    }
    return range;
}

static int64_t earlier(int64_t first, const struct tg_queue_head *head, int64_t from)
{
    return head->exists && head->record >= from ? TG_MIN(first, head->record) : first;
}

int64_t tg_first_unfinished(const struct tg_dumped_rank *rank, int64_t from)
{
    int64_t first = INT64_MAX;
    for (size_t i = 0; i < rank->memberships.count; i++) {
        const struct tg_dumped_member *membership = &rank->memberships.items[i];
        first = earlier(first, &membership->head, from);
        for (size_t k = 0; k < membership->channels.count; k++)
            first = earlier(first, &membership->channels.items[k].head, from);
    }
    return first;
}

void tg_find_older_dumps(struct tg_diagnosis *diagnosis)
{
    const struct tg_dumps *dumps = diagnosis->snapshot->dumps;
    for (size_t i = 0; i < dumps->groups.count; i++) {
        const struct tg_dumped_group *group = dumps->groups.items[i];
        for (size_t k = 0; group->joined > 0 && k < group->members.count; k++) {
            if (tg_position_in(dumps, group, group->members.items[k], group->joined) == TG_NOT_ISSUED)
                diagnosis->doubts[group->members.items[k]] = TG_DOUBT_OLDER_DUMP;
        }
    }
}

/* Another member has finished a later collective that needs this one. So the device has passed the head, and
 * no longer reports what it finishes. */
static bool is_passed(const struct tg_dumped_member *membership)
{
    for (size_t i = 0; i < membership->calls.count; i++) {
        const struct tg_dumped_call *call = &membership->calls.items[i];
        if (call->sequence > membership->head.call.sequence && call->state < TG_DUMPED_ENDED &&
            call->sequence <= membership->group->most_finished && tg_needs_all_members(call))
            return true;
    }
    return false;
}

void tg_find_stalled_members(const struct tg_diagnosis *diagnosis, const struct tg_dumped_group *group,
                             const int64_t *first_unfinished, bool *is_stalled)
{
    int64_t sequence = tg_range_of_heads(diagnosis, group).lowest;
    if (sequence == TG_NONE || group->is_miscounted)
        return;
    size_t finished = 0;
    bool has_started = false;
    for (size_t i = 0; i < group->memberships.count; i++) {
        const struct tg_dumped_member *membership = group->memberships.items[i];
        const struct tg_dumped_call *call = tg_call_at(membership, sequence);
        if (tg_position_in(diagnosis->snapshot->dumps, group, membership->rank, sequence) == TG_FINISHED)
            finished++;
        has_started = has_started || (call && call->state == TG_DUMPED_STARTED);
    }
    /* If several are left in a collective, one of them may be holding up the others. */
    bool is_one_left = finished > 0 && finished + 1 == group->members.count && !group->may_have_more_members;
    for (size_t i = 0; i < group->memberships.count; i++) {
        const struct tg_dumped_member *membership = group->memberships.items[i];
        const struct tg_queue_head *head = &membership->head;
        if (!head->exists || !tg_can_wait(diagnosis, membership->rank))
            continue;
        bool is_first = head->record == first_unfinished[membership->rank];
        bool is_alone = is_one_left && (is_first || tg_needs_all_members(&head->call));
        bool never_started = has_started && is_first && head->call.state == TG_DUMPED_ISSUED;
        if (is_passed(membership) || (head->call.sequence == sequence && (is_alone || never_started)))
            is_stalled[membership->rank] = true;
    }
}
