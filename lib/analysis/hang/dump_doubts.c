#include "analysis/hang/dump_doubts.h"

#include "analysis/hang/cycles.h"
#include "analysis/hang/dump_progress.h"

static const enum tg_doubt doubts_of_states[] = {[TG_DUMP_ABSENT] = TG_DOUBT_NO_DUMP,
                                                 [TG_DUMP_UNREADABLE] = TG_DOUBT_UNREADABLE_DUMP,
                                                 [TG_DUMP_STALE] = TG_DOUBT_STALE_DUMP};

static bool any_has_doubt(const struct tg_diagnosis *diagnosis, enum tg_doubt doubt)
{
    for (int rank = 0; rank < diagnosis->snapshot->world_size; rank++)
        if (diagnosis->doubts[rank] == doubt)
            return true;
    return false;
}

/* Two dumps in one unfinished collective show that the job has come to a stand. */
static bool shows_standstill(const struct tg_diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->blockages.count; i++)
        if (!diagnosis->blockages.items[i].is_queued && diagnosis->blockages.items[i].waiting.count > 1)
            return true;
    return false;
}

/* An early dump of a healthy rank looks like a stalled device's. So that needs a rank that waits for it, and
 * no sign that the job moved between the dumps. */
static enum tg_doubt doubt_of(const struct tg_diagnosis *diagnosis, int rank, bool has_job_moved,
                              bool may_still_move)
{
    const struct tg_dumped_rank *dump = &diagnosis->snapshot->dumps->ranks.items[rank];
    enum tg_doubt doubt = diagnosis->doubts[rank];
    bool is_awaited = diagnosis->is_missing[rank];
    if (diagnosis->freezes[rank])
        return is_awaited && !has_job_moved ? TG_NO_DOUBT : TG_DOUBT_BEHIND;
    if (doubt == TG_DOUBT_OLDER_DUMP)
        return doubt;
    if (diagnosis->is_waiting[rank])
        return is_awaited && doubt == TG_DOUBT_ASYNCHRONOUS ? doubt : TG_NO_DOUBT;
    if (dump->state != TG_DUMP_READ && (is_awaited || doubt || diagnosis->blockages.count == 0))
        return doubts_of_states[dump->state];
    if (dump->may_wait && (is_awaited || diagnosis->blockages.count == 0))
        return TG_DOUBT_HIDDEN_WAIT;
    if (!is_awaited)
        return doubt;
    return may_still_move ? TG_DOUBT_BEHIND : TG_NO_DOUBT;
}

static void list_culprits(struct tg_diagnosis *diagnosis)
{
    diagnosis->culprits.count = 0;
    for (int rank = 0; rank < diagnosis->snapshot->world_size; rank++)
        if (diagnosis->is_missing[rank] && !diagnosis->is_waiting[rank] && !diagnosis->doubts[rank])
            TG_APPEND(diagnosis->culprits, rank);
}

static bool has_explanation(const struct tg_diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->blockages.count; i++)
        if (diagnosis->blockages.items[i].is_mismatched)
            return true;
    return diagnosis->culprits.count > 0 || diagnosis->cycles.count > 0;
}

/* It is likelier that a few ranks have skipped a call which is not recorded than that most have stopped. */
static void doubt_idle_majority(struct tg_diagnosis *diagnosis)
{
    const struct tg_rank_list *culprits = &diagnosis->culprits;
    int idle = 0;
    for (size_t i = 0; i < culprits->count; i++)
        if (!diagnosis->freezes[culprits->items[i]])
            idle++;
    if (2 * idle <= diagnosis->snapshot->world_size)
        return;
    for (size_t i = 0; i < culprits->count; i++)
        if (!diagnosis->freezes[culprits->items[i]])
            diagnosis->doubts[culprits->items[i]] = TG_DOUBT_MOST_ARE_IDLE;
    list_culprits(diagnosis);
}

static int count_undumped(const struct tg_snapshot *snapshot, const struct tg_rank_list *ranks)
{
    int count = 0;
    for (size_t i = 0; i < ranks->count; i++)
        if (!snapshot->states[ranks->items[i]])
            count++;
    return count;
}

/* A rank that has died leaves no dump, but neither does one whose file was not collected. So such ranks are
 * blamed only if nobody else can be, and if they are not most of the job. One operation must lack them all,
 * since any other of them may be what those that it lacks are waiting for. */
static void blame_undumped_ranks(struct tg_diagnosis *diagnosis)
{
    const struct tg_snapshot *snapshot = diagnosis->snapshot;
    int undumped = 0, lacked_together = 0;
    for (int rank = 0; rank < snapshot->world_size; rank++) {
        if (diagnosis->doubts[rank] && diagnosis->doubts[rank] != TG_DOUBT_NO_DUMP &&
            diagnosis->doubts[rank] != TG_DOUBT_ASYNCHRONOUS)
            return;
        if (!snapshot->states[rank])
            undumped++;
    }
    for (size_t i = 0; i < diagnosis->blockages.count; i++) {
        int lacked = count_undumped(snapshot, &diagnosis->blockages.items[i].missing);
        lacked_together = TG_MAX(lacked_together, lacked);
    }
    if (snapshot->dumps->has_rejected_files || 2 * undumped > snapshot->world_size ||
        lacked_together < undumped)
        return;
    for (int rank = 0; rank < snapshot->world_size; rank++)
        if (!snapshot->states[rank])
            diagnosis->doubts[rank] = TG_NO_DOUBT;
    list_culprits(diagnosis);
}

/* The awaited ranks without a dump may in turn be waiting for any other that has none. */
static void suspect_undumped_ranks(struct tg_diagnosis *diagnosis)
{
    const struct tg_dumps *dumps = diagnosis->snapshot->dumps;
    for (size_t rank = 0; rank < dumps->ranks.count; rank++)
        if (dumps->ranks.items[rank].state != TG_DUMP_READ)
            diagnosis->doubts[rank] = doubts_of_states[dumps->ranks.items[rank].state];
}

/* A stalled GPU shows only beside a peer that has finished the collective. So a rank is not cleared if others
 * wait for it, and no other member of its collective has a dump. */
static void suspect_lone_waiters(struct tg_diagnosis *diagnosis)
{
    const struct tg_snapshot *snapshot = diagnosis->snapshot;
    for (size_t i = 0; i < diagnosis->blockages.count; i++) {
        const struct tg_blockage *blockage = &diagnosis->blockages.items[i];
        const struct tg_hung_comm *comm = blockage->communicator;
        int rank = blockage->waiting.items[0];
        if (tg_operation_pattern(blockage->kind) != TG_PATTERN_MESSAGE && !comm->group->is_of_gloo &&
            diagnosis->is_missing[rank] && !diagnosis->doubts[rank] && blockage->missing.count > 0 &&
            (size_t)count_undumped(snapshot, &comm->members) + 1 == comm->members.count)
            diagnosis->doubts[rank] = TG_DOUBT_NO_WITNESS;
    }
}

/* Where a group's members or a message's sender are unknown, any rank that waits for nobody may be awaited.
 */
static void suspect_idle_ranks(struct tg_diagnosis *diagnosis)
{
    bool is_open = false;
    for (size_t i = 0; i < diagnosis->blockages.count; i++) {
        const struct tg_blockage *blockage = &diagnosis->blockages.items[i];
        bool is_message = tg_operation_pattern(blockage->kind) == TG_PATTERN_MESSAGE;
        is_open = is_open || (is_message ? blockage->peer == TG_NONE
                                         : blockage->communicator->group->may_have_more_members);
    }
    for (int rank = 0; is_open && rank < diagnosis->snapshot->world_size; rank++)
        if (!diagnosis->is_waiting[rank] && !diagnosis->doubts[rank])
            diagnosis->doubts[rank] = TG_DOUBT_NOT_PLACED;
}

static void suspect_if_idle_since(struct tg_diagnosis *diagnosis, int rank, int64_t time)
{
    if (!diagnosis->is_waiting[rank] && !diagnosis->doubts[rank] &&
        diagnosis->snapshot->dumps->ranks.items[rank].last_active_at < time)
        diagnosis->doubts[rank] = TG_DOUBT_LEFT_BEHIND;
}

/* Nobody waits any more for a rank that has caused a timeout, but it may still be stuck. */
static void suspect_causes_of_timeouts(struct tg_diagnosis *diagnosis, const struct tg_dumped_group *group)
{
    const struct tg_dumped_member *last = NULL;
    for (size_t i = 0; i < group->memberships.count; i++) {
        const struct tg_dumped_member *membership = group->memberships.items[i];
        if (membership->last_abandoned > (last ? last->last_abandoned : 0))
            last = membership;
        for (size_t k = 0; k < membership->channels.count; k++) {
            const struct tg_dumped_channel *channel = &membership->channels.items[k];
            if (channel->peer != TG_NONE)
                suspect_if_idle_since(diagnosis, channel->peer, channel->abandoned_at);
        }
    }
    for (size_t i = 0; last && i < group->members.count; i++) {
        int rank = group->members.items[i];
        enum tg_position position =
            tg_position_in(diagnosis->snapshot->dumps, group, rank, last->last_abandoned);
        if (position == TG_NOT_ISSUED || position == TG_POSITION_UNKNOWN)
            suspect_if_idle_since(diagnosis, rank, last->abandoned_at);
    }
}

static bool has_undoubted(const struct tg_diagnosis *diagnosis, const struct tg_rank_list *ranks)
{
    for (size_t i = 0; i < ranks->count; i++)
        if (!diagnosis->doubts[ranks->items[i]])
            return true;
    return false;
}

void tg_weigh_doubts(struct tg_diagnosis *diagnosis)
{
    int ranks = diagnosis->snapshot->world_size;
    bool has_job_moved = any_has_doubt(diagnosis, TG_DOUBT_OLDER_DUMP);
    bool may_still_move = has_job_moved && !shows_standstill(diagnosis);
    for (int rank = 0; rank < ranks; rank++) {
        diagnosis->doubts[rank] = doubt_of(diagnosis, rank, has_job_moved, may_still_move);
        if (!diagnosis->is_missing[rank])
            diagnosis->freezes[rank] = TG_NOT_FROZEN;
    }
    list_culprits(diagnosis);
    doubt_idle_majority(diagnosis);
    /* Ranks that a culprit holds up often have asynchronous operations open with each other. */
    if (diagnosis->culprits.count == 0 && !may_still_move)
        tg_find_cycles(diagnosis);
    if (!has_explanation(diagnosis))
        blame_undumped_ranks(diagnosis);
    bool is_explained = has_explanation(diagnosis);
    if (!is_explained) {
        suspect_undumped_ranks(diagnosis);
        suspect_idle_ranks(diagnosis);
        suspect_lone_waiters(diagnosis);
        for (size_t i = 0; i < diagnosis->communicators.count; i++)
            suspect_causes_of_timeouts(diagnosis, diagnosis->communicators.items[i]->group);
    }
    for (int rank = 0; rank < ranks; rank++) {
        if (is_explained && diagnosis->doubts[rank] == TG_DOUBT_ASYNCHRONOUS)
            diagnosis->doubts[rank] = TG_NO_DOUBT;
        if (diagnosis->doubts[rank])
            TG_APPEND(diagnosis->undecided, rank);
    }
    for (size_t i = 0; i < diagnosis->blockages.count; i++) {
        struct tg_blockage *blockage = &diagnosis->blockages.items[i];
        if (!has_undoubted(diagnosis, &blockage->missing) && !has_undoubted(diagnosis, &blockage->frozen))
            blockage->is_cause = false;
    }
}
