#include "analysis/hang/dump_doubts.h"

#include "analysis/hang/cycles.h"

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
        return dump->state == TG_DUMP_ABSENT ? TG_DOUBT_NO_DUMP : TG_DOUBT_UNREADABLE_DUMP;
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

/* A rank that has died leaves no dump, but neither does one whose file was not collected. So such ranks are
 * blamed only if nobody else can be, and if they are not most of the job. */
static void blame_undumped_ranks(struct tg_diagnosis *diagnosis)
{
    const struct tg_snapshot *snapshot = diagnosis->snapshot;
    int undumped = 0;
    for (int rank = 0; rank < snapshot->world_size; rank++) {
        if (diagnosis->doubts[rank] && diagnosis->doubts[rank] != TG_DOUBT_NO_DUMP &&
            diagnosis->doubts[rank] != TG_DOUBT_ASYNCHRONOUS)
            return;
        if (!snapshot->states[rank])
            undumped++;
    }
    for (int rank = 0; 2 * undumped <= snapshot->world_size && rank < snapshot->world_size; rank++)
        if (diagnosis->is_missing[rank] && diagnosis->doubts[rank] == TG_DOUBT_NO_DUMP)
            diagnosis->doubts[rank] = TG_NO_DOUBT;
    list_culprits(diagnosis);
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
    /* Ranks that a culprit holds up often have asynchronous operations open with each other. */
    if (diagnosis->culprits.count == 0 && !may_still_move)
        tg_find_cycles(diagnosis);
    if (!has_explanation(diagnosis))
        blame_undumped_ranks(diagnosis);
    bool is_explained = has_explanation(diagnosis);
    if (!is_explained)
        suspect_idle_ranks(diagnosis);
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
