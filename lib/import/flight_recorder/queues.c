#include "import/flight_recorder/queues.h"

#include <string.h>

#include "import/text.h"

enum {
    /* A group keeps this many collectives before its head, and as many from the head on. */
    NEARBY_CALLS = 16,
};

static struct tg_group_queues empty_group(const char *name)
{
    struct tg_group_queues group = {.membership = {.id = TG_NONE, .issued = TG_NONE}, .last_op_id = TG_NONE};
    tg_copy_text(group.name, sizeof group.name, name);
    return group;
}

/* Returns the new group's index plus 1, as the maps hold it. */
static uint64_t add_group(struct tg_queues *queues, const char *name)
{
    struct tg_group_queues group = empty_group(name);
    tg_values_charge(queues->values, 2 * (sizeof group + NEARBY_CALLS * sizeof(struct tg_dumped_call)));
    return TG_APPEND(queues->groups, group) + 1;
}

struct tg_group_queues *tg_queues_of_group(struct tg_queues *queues, const char *name)
{
    uint64_t *slot = tg_map_add(&queues->groups_by_name, tg_text_key(name));
    if (*slot == 0)
        *slot = add_group(queues, name);
    return &queues->groups.items[*slot - 1];
}

/* A name is given again after destroy_process_group, but an id is not. */
static struct tg_group_queues *queues_of_entry(struct tg_queues *queues, const struct tg_entry *entry)
{
    uint64_t name = tg_text_key(entry->group);
    uint64_t *slot = tg_map_add(&queues->groups_by_id, tg_hash_mix(name, (uint64_t)entry->group_id));
    if (*slot == 0) {
        uint64_t *latest = tg_map_add(&queues->groups_by_name, name);
        if (*latest)
            queues->groups.items[*latest - 1].is_replaced = true;
        *latest = *slot = add_group(queues, entry->group);
    }
    return &queues->groups.items[*slot - 1];
}

static void drop(struct tg_queues *queues, struct tg_kept_entry *entry)
{
    tg_value_release(queues->values, entry->frames);
    *entry = (struct tg_kept_entry){0};
}

static void drop_abandoned_collectives(struct tg_queues *queues, struct tg_group_queues *group)
{
    if (!group->first.head.exists || group->deadline > queues->went_on_at)
        return;
    group->membership.first_abandoned = group->first.head.call.sequence;
    group->membership.last_abandoned = group->last_unfinished;
    group->membership.abandoned_at = group->deadline;
    group->membership.calls.count = 0;
    drop(queues, &group->first);
}

static void drop_abandoned_messages(struct tg_queues *queues, struct tg_channel_queue *queue)
{
    if (queue->deadline <= queues->went_on_at) {
        queue->channel.abandoned_at = queue->deadline;
        drop(queues, &queue->first);
        drop(queues, &queue->lone);
    }
}

static void keep_if_first(struct tg_kept_entry *first, const struct tg_kept_entry *entry)
{
    if (first->head.exists)
        return;
    *first = *entry;
    tg_value_share(entry->frames);
}

static void add_collective(struct tg_queues *queues, struct tg_group_queues *group,
                           const struct tg_kept_entry *entry)
{
    __typeof__(group->membership.calls) *calls = &group->membership.calls;
    struct tg_dumped_call call = entry->head.call;
    int64_t *joined = &group->membership.joined;
    /* Only gloo runs a group's collectives side by side. Elsewhere one that finishes proves those before it.
     */
    if (call.state == TG_DUMPED_FINISHED && group->first.head.exists && !group->is_of_gloo) {
        drop(queues, &group->first);
        group->deadline = 0;
        calls->count = 0;
    }
    drop_abandoned_collectives(queues, group);
    /* A rank stops at a failure. So a collective that has ended before another was issued has finished. */
    if (calls->count > 0 && TG_LAST(*calls).state == TG_DUMPED_ENDED) {
        TG_LAST(*calls).state = TG_DUMPED_FINISHED;
        if (tg_needs_all_members(&TG_LAST(*calls)))
            *joined = TG_MAX(*joined, TG_LAST(*calls).sequence);
    }
    if (call.state == TG_DUMPED_FINISHED && tg_needs_all_members(&call))
        *joined = TG_MAX(*joined, call.sequence);
    if (!group->first.head.exists && calls->count == NEARBY_CALLS)
        memmove(calls->items, calls->items + 1, --calls->count * sizeof call);
    if (calls->count < 2 * NEARBY_CALLS)
        TG_APPEND(*calls, call);
    if (call.state >= TG_DUMPED_ENDED)
        return;
    keep_if_first(&group->first, entry);
    group->deadline = TG_MAX(group->deadline, entry->deadline);
    group->last_unfinished = call.sequence;
}

static void add_message(struct tg_queues *queues, struct tg_group_queues *group,
                        const struct tg_kept_entry *entry, bool is_lone)
{
    uint8_t kind = entry->head.call.kind;
    uint64_t key =
        tg_hash_mix(tg_hash_mix((uint64_t)(group - queues->groups.items), kind), (uint64_t)entry->peer);
    uint64_t *slot = tg_map_add(&queues->channels_by_key, key);
    if (*slot == 0) {
        *slot = TG_APPEND(group->channels, (struct tg_channel_queue){{entry->peer, kind}}) + 1;
        tg_values_charge(queues->values, 2 * sizeof(struct tg_channel_queue));
    }
    struct tg_channel_queue *queue = &group->channels.items[*slot - 1];
    queue->channel.issued++;
    if (entry->head.call.state >= TG_DUMPED_ENDED) {
        queue->channel.finished++;
        return;
    }
    drop_abandoned_messages(queues, queue);
    queue->deadline = TG_MAX(queue->deadline, entry->deadline);
    if (!queue->first.head.exists)
        keep_if_first(is_lone ? &queue->lone : &queue->first, entry);
}

static bool holds_messages(const struct tg_group_queues *group)
{
    return group->held.count > 0 && tg_is_dumped_message(&group->held.items->head.call);
}

/* Gives the held entries one state and one record, since a batch runs as one operation. */
static void release_held(struct tg_queues *queues, struct tg_group_queues *group, uint8_t state, bool is_lone)
{
    int64_t record = TG_LAST(group->held).head.record;
    if (state >= TG_DUMPED_ENDED)
        queues->finished_before = TG_MAX(queues->finished_before, record + 1);
    for (size_t i = 0; i < group->held.count; i++) {
        struct tg_kept_entry *entry = &group->held.items[i];
        entry->head.call.state = state;
        entry->head.record = record;
        if (tg_is_dumped_message(&entry->head.call))
            add_message(queues, group, entry, is_lone);
        else if (i + 1 == group->held.count && !holds_messages(group))
            add_collective(queues, group, entry);
        tg_value_release(queues->values, entry->frames);
    }
    group->held.count = 0;
    group->has_gap_after_held = false;
}

static void release_unclosed(struct tg_queues *queues, struct tg_group_queues *group)
{
    bool is_finished_batch = group->has_gap_after_held && group->held.count > 1;
    group->has_batches = group->has_batches || (is_finished_batch && holds_messages(group));
    release_held(queues, group, is_finished_batch ? TG_DUMPED_FINISHED : TG_DUMPED_ISSUED,
                 group->has_gap_after_held);
}

/* Returns the entry's record. What is missing between two records has finished, and was left out. */
static int64_t note_record(struct tg_queues *queues, const struct tg_entry *entry)
{
    int64_t expected = queues->last.head.exists ? queues->last.head.record + 1 : 0;
    if (entry->record <= expected)
        return expected;
    queues->has_gaps = true;
    queues->finished_before = entry->record;
    if (queues->last.head.exists && queues->groups.items[queues->last_group].held.count > 0)
        queues->groups.items[queues->last_group].has_gap_after_held = true;
    return entry->record;
}

static void note_counts(struct tg_queues *queues, struct tg_group_queues *group, const struct tg_entry *entry)
{
    struct tg_dumped_member *membership = &group->membership;
    bool is_message = tg_is_dumped_message(&entry->call);
    bool follows = membership->has_entries && queues->has_finished_entries;
    if (is_message && (entry->p2p_sequence <= 0 || (follows && entry->call.sequence > membership->issued)))
        group->is_miscounted = true;
    /* Some versions of gloo's backend give their messages an op_id, but no entry. */
    bool skips =
        entry->is_of_gloo && follows && group->last_op_id != TG_NONE && entry->op_id > group->last_op_id + 1;
    queues->hides_messages = queues->hides_messages || skips;
    group->has_messages = group->has_messages || is_message || skips || entry->p2p_sequence > 0;
    group->last_op_id = entry->op_id;
    membership->id = entry->group_id;
    group->is_of_gloo = entry->is_of_gloo;
    membership->issued = TG_MAX(membership->issued, entry->call.sequence);
    membership->has_entries = true;
    queues->has_finished_entries = queues->has_finished_entries || entry->call.state >= TG_DUMPED_ENDED;
}

static void note_times(struct tg_queues *queues, struct tg_group_queues *group, const struct tg_entry *entry)
{
    struct tg_dumped_span *span = &group->membership.span;
    if (!tg_is_dumped_message(&entry->call) && !entry->closes_batch && entry->issued_at > 0) {
        if (span->first_issued_at == 0)
            *span = (struct tg_dumped_span){entry->call.sequence, entry->issued_at};
        span->deadline = entry->deadline;
    }
    /* A message's timeout runs only while the rank waits for it, which it has not done if it went on sooner.
     */
    struct tg_group_queues *previous = &queues->groups.items[queues->last_group];
    if (holds_messages(previous) && entry->issued_at < TG_LAST(previous->held).deadline)
        TG_LAST(previous->held).deadline = INT64_MAX;
    queues->last_issued_at = TG_MAX(queues->last_issued_at, entry->issued_at);
    queues->last_finished_at = TG_MAX(queues->last_finished_at, entry->finished_at);
    if (entry->call.state == TG_DUMPED_FINISHED)
        queues->went_on_at = TG_MAX(queues->went_on_at, entry->issued_at);
}

void tg_queues_add(struct tg_queues *queues, const struct tg_entry *entry)
{
    struct tg_kept_entry kept = {
        {true, note_record(queues, entry), entry->call}, entry->peer, entry->frames, entry->deadline};
    struct tg_group_queues *group = queues_of_entry(queues, entry);
    if (!group->membership.has_entries) {
        tg_copy_text(group->description, sizeof group->description, entry->description);
        group->first_record = kept.head.record;
    }
    group->last_record = kept.head.record;
    note_times(queues, group, entry);
    note_counts(queues, group, entry);
    if (group->held.count > 0 && (group->held.items->head.call.sequence != entry->call.sequence ||
                                  group->held_p2p_sequence != entry->p2p_sequence))
        release_unclosed(queues, group);

    /* The last message of a batch says more of the rank's place than the closing entry. */
    bool closes_messages = entry->closes_batch && holds_messages(group);
    if (closes_messages && queues->last_group == (size_t)(group - queues->groups.items)) {
        queues->last.head.record = kept.head.record;
    } else {
        tg_value_release(queues->values, queues->last.frames);
        queues->last = kept;
        tg_value_share(kept.frames);
        queues->last_group = (size_t)(group - queues->groups.items);
    }

    size_t capacity = group->held.capacity;
    TG_APPEND(group->held, kept);
    tg_value_share(kept.frames);
    tg_values_charge(queues->values, (group->held.capacity - capacity) * sizeof kept);
    group->held_p2p_sequence = entry->p2p_sequence;
    group->has_gap_after_held = false;
    group->has_batches = group->has_batches || closes_messages;
    if (entry->closes_batch || entry->call.state != TG_DUMPED_ISSUED)
        release_held(queues, group, entry->call.state, false);
}

/* `pg_status` counts collectives and messages in one field, so it proves nothing where their numbers meet. */
static bool has_status_of_finished_batch(const struct tg_queues *queues, const struct tg_group_queues *group)
{
    const struct tg_dumped_member *membership = &group->membership;
    return holds_messages(group) && !queues->has_finished_entries && membership->has_status &&
           membership->status.enqueued == group->held_p2p_sequence &&
           membership->status.completed == group->held_p2p_sequence &&
           membership->issued != group->held_p2p_sequence;
}

void tg_queues_finish(struct tg_queues *queues, struct tg_group_queues *group)
{
    if (has_status_of_finished_batch(queues, group)) {
        group->has_batches = true;
        release_held(queues, group, TG_DUMPED_FINISHED, false);
    } else if (group->held.count > 0) {
        release_unclosed(queues, group);
    }
    drop_abandoned_collectives(queues, group);
    for (size_t i = 0; i < group->channels.count; i++) {
        struct tg_channel_queue *queue = &group->channels.items[i];
        drop_abandoned_messages(queues, queue);
        if (queue->lone.head.exists && !group->has_batches) {
            tg_value_release(queues->values, queue->first.frames);
            queue->first = queue->lone;
            queue->lone = (struct tg_kept_entry){0};
        }
    }
}

void tg_queues_forget(struct tg_queues *queues, struct tg_group_queues *group)
{
    for (size_t i = 0; i < group->channels.count; i++) {
        drop(queues, &group->channels.items[i].first);
        drop(queues, &group->channels.items[i].lone);
    }
    for (size_t i = 0; i < group->held.count; i++)
        drop(queues, &group->held.items[i]);
    drop(queues, &group->first);
    free(group->membership.calls.items);
    free(group->channels.items);
    free(group->held.items);
    *group = empty_group(group->name);
}

void tg_queues_free(struct tg_queues *queues)
{
    for (size_t i = 0; i < queues->groups.count; i++)
        tg_queues_forget(queues, &queues->groups.items[i]);
    tg_value_release(queues->values, queues->last.frames);
    free(queues->groups.items);
    tg_map_free(&queues->groups_by_name);
    tg_map_free(&queues->groups_by_id);
    tg_map_free(&queues->channels_by_key);
}
