#include "analysis/hang/dump_blockages.h"

#include "analysis/hang/communicators.h"
#include "analysis/hang/dump_progress.h"

struct search {
    struct tg_diagnosis *diagnosis;
    const struct tg_dumps *dumps;
    /* A rank's front is the record of the operation that holds up those after it. One that a later operation
     * has overtaken is asynchronous, and holds up none. */
    int64_t *fronts;
};

static void find_mismatch(const struct tg_diagnosis *diagnosis, struct tg_hung_comm *comm)
{
    int64_t sequence = tg_range_of_heads(diagnosis, comm->group).lowest;
    for (size_t i = 0; i < comm->group->memberships.count; i++) {
        const struct tg_dumped_member *membership = comm->group->memberships.items[i];
        const struct tg_dumped_call *call = tg_call_at(membership, sequence);
        if (call && tg_can_wait(diagnosis, membership->rank))
            tg_add_to_variant(comm, (struct tg_variant){{TG_NONE, TG_NONE}, .dumped = call},
                              membership->rank);
    }
    if (tg_has_variants(comm))
        comm->mismatched_sequence = sequence - 1;
}

static void add_communicators(struct search *search)
{
    for (size_t i = 0; i < search->dumps->groups.count; i++) {
        struct tg_hung_comm *comm = tg_allocate(1, sizeof *comm);
        *comm =
            (struct tg_hung_comm){.group = search->dumps->groups.items[i], .mismatched_sequence = TG_NONE};
        for (size_t k = 0; k < comm->group->members.count; k++)
            TG_APPEND(comm->members, comm->group->members.items[k]);
        find_mismatch(search->diagnosis, comm);
        TG_APPEND(search->diagnosis->communicators, comm);
    }
}

static void freeze_stalled_ranks(struct search *search)
{
    struct tg_diagnosis *diagnosis = search->diagnosis;
    size_t ranks = search->dumps->ranks.count;
    int64_t *first_unfinished = tg_allocate(ranks, sizeof *first_unfinished);
    bool *is_stalled = tg_allocate(ranks, sizeof *is_stalled);
    for (size_t rank = 0; rank < ranks; rank++)
        first_unfinished[rank] = tg_first_unfinished(&search->dumps->ranks.items[rank], 0);
    for (size_t i = 0; i < diagnosis->communicators.count; i++)
        if (diagnosis->communicators.items[i]->variants.count == 0)
            tg_find_stalled_members(diagnosis, diagnosis->communicators.items[i]->group, first_unfinished,
                                    is_stalled);
    for (size_t rank = 0; rank < ranks; rank++)
        if (is_stalled[rank])
            diagnosis->freezes[rank] = TG_FROZEN_DEVICE;
    free(first_unfinished);
    free(is_stalled);
}

static bool has_come(const struct search *search, int rank, const struct tg_queue_head *head)
{
    return head->call.state != TG_DUMPED_ISSUED || head->record <= search->fronts[rank];
}

static void note_wait(struct search *search, int rank, const struct tg_queue_head *head)
{
    struct tg_diagnosis *diagnosis = search->diagnosis;
    if (!head->exists || !tg_can_wait(diagnosis, rank))
        return;
    diagnosis->is_waiting[rank] = true;
    if (search->fronts[rank] == INT64_MAX)
        diagnosis->doubts[rank] = TG_DOUBT_ASYNCHRONOUS;
}

/* Doubts a rank of which the dumps do not tell whether it has come. */
static void suspect(struct search *search, struct tg_blockage *blockage, int rank)
{
    blockage->may_lack_more = true;
    if (!search->diagnosis->doubts[rank])
        search->diagnosis->doubts[rank] = TG_DOUBT_NOT_PLACED;
}

static struct tg_blockage new_blockage(const struct search *search, struct tg_hung_comm *comm,
                                       const struct tg_dumped_call *call)
{
    bool is_numbered = !tg_is_dumped_message(call) && !comm->group->is_miscounted;
    return (struct tg_blockage){.kind = tg_is_dumped_message(call) ? call->kind : TG_BARRIER,
                                .communicator = comm,
                                .sequence = is_numbered ? call->sequence - 1 : TG_NONE,
                                .peer = TG_NONE,
                                .tag = TG_NONE,
                                .silent_for = TG_NONE,
                                .dumped_call = tg_names_get(&search->dumps->names, call->name)};
}

/* The members of a stuck collective that have neither come to it nor are known to be missing. */
struct others {
    struct tg_rank_list queued, undumped;
};

static void place_member(struct search *search, struct tg_blockage *blockage,
                         const struct tg_dumped_call *call, int rank, struct others *others)
{
    const struct tg_dumped_group *group = blockage->communicator->group;
    const struct tg_dumped_member *membership = tg_membership_of(group, rank);
    const struct tg_dumped_call *own = tg_call_at(membership, call->sequence);
    enum tg_position position = tg_position_in(search->dumps, group, rank, call->sequence);
    if (position == TG_ABANDONED)
        TG_APPEND(blockage->gone, rank);
    if (position == TG_FINISHED || position == TG_ABANDONED)
        return;
    if (position == TG_POSITION_UNKNOWN || search->diagnosis->doubts[rank] == TG_DOUBT_OLDER_DUMP) {
        suspect(search, blockage, rank);
        if (search->dumps->ranks.items[rank].state != TG_DUMP_READ)
            TG_APPEND(others->undumped, rank);
    } else if (position == TG_NOT_ISSUED || (own && own->kind != call->kind)) {
        TG_APPEND(blockage->missing, rank);
    } else if (search->diagnosis->freezes[rank]) {
        TG_APPEND(blockage->frozen, rank);
    } else if (blockage->is_mismatched || (membership->head.call.sequence >= call->sequence &&
                                           has_come(search, rank, &membership->head))) {
        TG_APPEND(blockage->waiting, rank);
        blockage->needs_all_missing = blockage->needs_all_missing && search->fronts[rank] != INT64_MAX;
    } else {
        TG_APPEND(others->queued, rank);
    }
}

static void move_ranks(struct tg_rank_list *to, struct tg_rank_list *from)
{
    free(to->items);
    *to = *from;
    *from = (struct tg_rank_list){0};
}

static void add_collective(struct search *search, struct tg_hung_comm *comm,
                           const struct tg_dumped_call *call)
{
    struct tg_blockage blockage = new_blockage(search, comm, call);
    blockage.is_mismatched = comm->variants.count > 0;
    blockage.needs_all_missing = true;
    blockage.may_lack_more = comm->group->may_have_more_members;
    struct others others = {0};
    for (size_t i = 0; i < comm->members.count; i++)
        place_member(search, &blockage, call, comm->members.items[i], &others);
    /* The members that are surely missing explain most. Those that are held up elsewhere come next. */
    if (blockage.missing.count + blockage.frozen.count == 0) {
        move_ranks(&blockage.missing, others.queued.count > 0 ? &others.queued : &others.undumped);
    } else if (blockage.waiting.count == 0) {
        move_ranks(&blockage.waiting, &others.queued);
        blockage.needs_all_missing = false;
        blockage.is_queued = true;
    }
    free(others.queued.items);
    free(others.undumped.items);
    if (blockage.waiting.count > 0)
        TG_APPEND(search->diagnosis->blockages, blockage);
    else
        tg_blockage_free(&blockage);
}

static void add_collective_at(struct search *search, struct tg_hung_comm *comm, int64_t sequence)
{
    for (size_t i = 0; i < comm->group->memberships.count; i++) {
        const struct tg_queue_head *head = &comm->group->memberships.items[i]->head;
        if (head->exists && head->call.sequence == sequence) {
            add_collective(search, comm, &head->call);
            return;
        }
    }
}

static void add_collectives(struct search *search, struct tg_hung_comm *comm)
{
    for (size_t i = 0; i < comm->variants.count; i++) {
        size_t first = 0;
        while (comm->variants.items[first].dumped->kind != comm->variants.items[i].dumped->kind)
            first++;
        if (first == i)
            add_collective(search, comm, comm->variants.items[i].dumped);
    }
    if (comm->variants.count > 0)
        return;
    /* Some members may finish a broadcast, say, and then wait in a later collective. */
    struct tg_head_range heads = tg_range_of_heads(search->diagnosis, comm->group);
    add_collective_at(search, comm, heads.lowest);
    if (heads.highest != heads.lowest)
        add_collective_at(search, comm, heads.highest);
}

/* Counts compare only if both dumps hold all messages, and each of those names its peer. */
static bool has_peer_finished(const struct search *search, const struct tg_dumped_member *own,
                              const struct tg_dumped_channel *channel,
                              const struct tg_dumped_channel *opposite)
{
    return opposite && search->dumps->ranks.items[own->rank].has_all_entries &&
           search->dumps->ranks.items[channel->peer].has_all_entries &&
           !tg_channel_to(own, TG_NONE, channel->kind) && opposite->finished >= channel->issued;
}

static void add_message(struct search *search, struct tg_hung_comm *comm, const struct tg_dumped_member *own,
                        const struct tg_dumped_channel *channel)
{
    int peer = channel->peer;
    uint8_t opposite_kind = channel->kind == TG_SEND ? TG_RECEIVE : TG_SEND;
    const struct tg_dumped_member *theirs = tg_membership_of(comm->group, peer);
    const struct tg_dumped_channel *opposite = tg_channel_to(theirs, own->rank, opposite_kind);
    if (has_peer_finished(search, own, channel, opposite))
        return;
    note_wait(search, own->rank, &channel->head);
    if (!opposite || !opposite->head.exists)
        opposite = tg_channel_to(theirs, TG_NONE, opposite_kind);
    bool is_issued = opposite && opposite->head.exists;
    bool is_matched = is_issued && tg_can_wait(search->diagnosis, peer);
    bool have_both_come = is_matched && has_come(search, peer, &opposite->head);
    /* A matched pair is one blockage: that of the rank which has come, or else the receiver's. */
    if (is_matched &&
        (!has_come(search, own->rank, &channel->head) || (have_both_come && channel->kind == TG_SEND)))
        return;
    struct tg_blockage blockage = new_blockage(search, comm, &channel->head.call);
    blockage.peer = peer;
    blockage.needs_all_missing = channel->head.record == search->fronts[own->rank];
    blockage.is_queued = !has_come(search, own->rank, &channel->head);
    blockage.may_lack_more = peer == TG_NONE;
    TG_APPEND(blockage.waiting, own->rank);
    if (is_issued && search->diagnosis->freezes[peer])
        TG_APPEND(blockage.frozen, peer);
    else if (peer != TG_NONE && !have_both_come)
        TG_APPEND(blockage.missing, peer);
    TG_APPEND(search->diagnosis->blockages, blockage);
}

static void add_group(struct search *search, struct tg_hung_comm *comm)
{
    add_collectives(search, comm);
    for (size_t i = 0; i < comm->group->memberships.count; i++) {
        const struct tg_dumped_member *membership = comm->group->memberships.items[i];
        note_wait(search, membership->rank, &membership->head);
        for (size_t k = 0; k < membership->channels.count; k++)
            if (membership->channels.items[k].head.exists && tg_can_wait(search->diagnosis, membership->rank))
                add_message(search, comm, membership, &membership->channels.items[k]);
    }
}

void tg_find_dumped_blockages(struct tg_diagnosis *diagnosis)
{
    const struct tg_dumps *dumps = diagnosis->snapshot->dumps;
    struct search search = {diagnosis, dumps, tg_allocate(dumps->ranks.count, sizeof *search.fronts)};
    for (size_t i = 0; i < dumps->ranks.count; i++)
        search.fronts[i] = tg_first_unfinished(&dumps->ranks.items[i], dumps->ranks.items[i].last_finished);
    tg_find_older_dumps(diagnosis);
    add_communicators(&search);
    freeze_stalled_ranks(&search);
    for (size_t i = 0; i < diagnosis->communicators.count; i++)
        add_group(&search, diagnosis->communicators.items[i]);
    free(search.fronts);
}
