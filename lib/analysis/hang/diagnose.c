#include "analysis/hang/diagnose.h"

#include "analysis/hang/communicators.h"
#include "analysis/hang/cycles.h"
#include "analysis/hang/dump_blockages.h"
#include "analysis/hang/dump_doubts.h"
#include "analysis/hang/endpoints.h"
#include "analysis/hang/inference.h"
#include "runtime/control/states.h"

static bool is_message(uint8_t kind)
{
    return tg_operation_pattern(kind) == TG_PATTERN_MESSAGE;
}

static int compare_operations(const struct tg_waiting_endpoint *a, const struct tg_waiting_endpoint *b)
{
    int64_t keys[2][6];
    for (int i = 0; i < 2; i++) {
        const struct tg_waiting_endpoint *endpoint = i ? b : a;
        keys[i][0] = endpoint->communicator ? (int64_t)endpoint->communicator->id : 0;
        keys[i][1] = endpoint->wait.sequence;
        keys[i][2] = endpoint->wait.call;
        keys[i][3] = endpoint->wait.kind;
        keys[i][4] = is_message(endpoint->wait.kind) ? endpoint->wait.peer : 0;
        keys[i][5] = endpoint->wait.tag;
    }
    for (size_t k = 0; k < TG_COUNT(keys[0]); k++)
        if (keys[0][k] != keys[1][k])
            return TG_COMPARE(keys[0][k], keys[1][k]);
    return 0;
}

static int compare_endpoints(const void *a, const void *b)
{
    const struct tg_waiting_endpoint *first = a, *second = b;
    int comparison = compare_operations(first, second);
    return comparison ? comparison : TG_COMPARE(first->rank, second->rank);
}

/* A thread in a call decides, since a stopped worker process does not hold up its rank's calls. A thread that
 * has just moved is only being traced, as by strace. */
static enum tg_freeze freeze_of_rank(const struct tg_snapshot *snapshot, int rank)
{
    const struct tg_rank_state *state = snapshot->states[rank];
    if (!state || state->head.job != TG_JOB_RUNNING)
        return TG_NOT_FROZEN;
    if (snapshot->answer_count > 0 && !snapshot->answered[rank])
        return TG_FROZEN_WITH_AGENT;
    bool is_in_call = false;
    for (size_t i = 0; i < state->threads.count; i++)
        is_in_call = is_in_call || state->threads.items[i].call;
    for (size_t i = 0; i < state->threads.count; i++) {
        const struct tg_thread_state *thread = &state->threads.items[i];
        if (thread->freeze && thread->silent_for >= tg_hang_threshold(state) &&
            (is_in_call ? thread->call != TG_NO_CALL : i == 0))
            return thread->freeze;
    }
    return TG_NOT_FROZEN;
}

static void drop_frozen_endpoints(const struct tg_diagnosis *diagnosis,
                                  struct tg_waiting_endpoints *endpoints)
{
    size_t kept = 0;
    for (size_t i = 0; i < endpoints->count; i++)
        if (!diagnosis->freezes[endpoints->items[i].rank])
            endpoints->items[kept++] = endpoints->items[i];
    endpoints->count = kept;
}

/* Takes the endpoints of one operation, and adds a blockage if any of them has stood still. */
static void add_blockage(struct tg_diagnosis *diagnosis, const struct tg_waiting_endpoint *endpoints,
                         size_t count)
{
    struct tg_blockage blockage = {endpoints->wait.call,
                                   endpoints->wait.kind,
                                   endpoints->communicator,
                                   endpoints->wait.sequence,
                                   is_message(endpoints->wait.kind) ? endpoints->wait.peer : TG_NONE,
                                   endpoints->wait.tag,
                                   .needs_all_missing = true};
    bool is_still = false;
    for (size_t i = 0; i < count; i++)
        is_still = is_still || endpoints[i].is_still;
    if (!is_still)
        return;
    for (const struct tg_waiting_endpoint *endpoint = endpoints; endpoint < endpoints + count; endpoint++) {
        if (endpoint == endpoints || endpoint->rank != endpoint[-1].rank)
            TG_APPEND(blockage.waiting, endpoint->rank);
        blockage.silent_for = TG_MAX(blockage.silent_for, endpoint->silent_for);
        if (endpoint->is_uncertain)
            blockage.needs_all_missing = false;
        diagnosis->is_waiting[endpoint->rank] = true;
    }
    TG_APPEND(diagnosis->blockages, blockage);
}

static bool contains(const struct tg_rank_list *list, int rank)
{
    return list->count > 0 && bsearch(&rank, list->items, list->count, sizeof rank, tg_compare_int);
}

/* Whether this member has entered the blocked collective with the same call, as far as the calls are
 * known. */
static bool has_come(const struct tg_live_comm *live, const struct tg_blockage *blockage)
{
    uint16_t call = tg_collective_at(live, blockage->sequence).call;
    return live && live->entered > blockage->sequence &&
           (call == blockage->call || call == TG_NO_CALL || blockage->call == TG_NO_CALL);
}

static void find_missing_members(const struct tg_snapshot *snapshot, struct tg_blockage *blockage)
{
    const struct tg_hung_comm *comm = blockage->communicator;
    blockage->is_mismatched =
        comm->mismatched_sequence != TG_NONE && comm->mismatched_sequence <= blockage->sequence;
    /* A member that has freed the communicator has most likely passed the collective. It counts as missing
     * only in the second pass, when nobody else is. */
    for (int pass = 0; pass < 2 && blockage->missing.count == 0; pass++) {
        for (size_t i = 0; i < comm->members.count; i++) {
            int rank = comm->members.items[i];
            const struct tg_live_comm *live = tg_live_comm_of_member(comm, rank);
            bool has_freed = !live && !comm->is_nccl && snapshot->states[rank];
            if (has_freed == (pass == 1) && !has_come(live, blockage) && !contains(&blockage->waiting, rank))
                TG_APPEND(blockage->missing, rank);
        }
    }
    /* Any rank that has not answered may be one of the unknown members. */
    for (int rank = 0; comm->unknown_members > 0 && rank < snapshot->world_size; rank++)
        if (!snapshot->states[rank] && !contains(&comm->members, rank))
            TG_APPEND(blockage->missing, rank);
    TG_SORT(blockage->missing, tg_compare_int);
}

static void find_frozen_members(const struct tg_diagnosis *diagnosis, struct tg_blockage *blockage)
{
    const struct tg_rank_list *members = &blockage->communicator->members;
    for (size_t i = 0; i < members->count; i++)
        if (diagnosis->freezes[members->items[i]] && !contains(&blockage->missing, members->items[i]))
            TG_APPEND(blockage->frozen, members->items[i]);
}

/* A receive from any source waits for the members that are free to send. If there are none, the second
 * pass takes all that are not in this receive. In an intercommunicator, only the other group can send. */
static void find_possible_senders(const struct tg_diagnosis *diagnosis, struct tg_blockage *blockage)
{
    const struct tg_hung_comm *comm = blockage->communicator;
    const struct tg_live_comm *own = tg_live_comm_of_member(comm, blockage->waiting.items[0]);
    size_t senders = 0;
    for (int pass = 0; pass < 2 && blockage->missing.count == 0; pass++) {
        for (size_t i = 0; i < comm->members.count; i++) {
            int rank = comm->members.items[i];
            const struct tg_live_comm *live = tg_live_comm_of_member(comm, rank);
            if (own && own->group_hash && live && live->group_hash == own->group_hash)
                continue;
            if (pass == 0 && rank != blockage->waiting.items[0])
                senders++;
            if (pass == 0 ? !diagnosis->is_waiting[rank] : !contains(&blockage->waiting, rank))
                TG_APPEND(blockage->missing, rank);
        }
    }
    if (senders != 1)
        blockage->needs_all_missing = false;
}

/* When the communicator is unknown, the best guess is the ranks that wait for nobody. */
static void guess_missing(const struct tg_diagnosis *diagnosis, struct tg_blockage *blockage)
{
    blockage->needs_all_missing = false;
    for (int rank = 0; rank < diagnosis->snapshot->world_size; rank++)
        if (!diagnosis->is_waiting[rank])
            TG_APPEND(blockage->missing, rank);
}

static void find_missing(const struct tg_diagnosis *diagnosis, struct tg_blockage *blockage)
{
    if (is_message(blockage->kind) && blockage->peer != TG_NONE)
        TG_APPEND(blockage->missing, blockage->peer);
    else if (!blockage->communicator)
        guess_missing(diagnosis, blockage);
    else if (is_message(blockage->kind))
        find_possible_senders(diagnosis, blockage);
    else
        find_missing_members(diagnosis->snapshot, blockage);
    if (blockage->communicator && !is_message(blockage->kind))
        find_frozen_members(diagnosis, blockage);
}

/* A bare call, such as MPI_Init or MPI_Win_lock, shows no operation. All ranks whose main thread is stuck
 * in the same bare call make one blockage. */
static void add_bare_call(struct tg_diagnosis *diagnosis, uint16_t call)
{
    const struct tg_snapshot *snapshot = diagnosis->snapshot;
    struct tg_blockage blockage = {call, TG_BARRIER, NULL, TG_NONE, TG_NONE, TG_NONE};
    for (int rank = 0; rank < snapshot->world_size; rank++) {
        const struct tg_rank_state *state = snapshot->states[rank];
        const struct tg_thread_state *thread =
            state && state->threads.count > 0 ? state->threads.items : NULL;
        if (thread && thread->call == call && thread->wait_count == 0 && !diagnosis->freezes[rank] &&
            thread->silent_for >= tg_hang_threshold(state)) {
            TG_APPEND(blockage.waiting, rank);
            blockage.silent_for = TG_MAX(blockage.silent_for, thread->silent_for);
            diagnosis->is_waiting[rank] = true;
        }
    }
    if (blockage.waiting.count > 0)
        TG_APPEND(diagnosis->blockages, blockage);
}

/* If one rank ends MPI or polls for a message while others wait in an operation, it is they who wait for
 * it. So these calls count as blockages only if there is no other. */
static const uint16_t last_resorts[] = {TG_CALL_MPI_Finalize, TG_CALL_MPI_Iprobe, TG_CALL_MPI_Improbe};

static bool is_last_resort(int call)
{
    for (size_t i = 0; i < TG_COUNT(last_resorts); i++)
        if (last_resorts[i] == call)
            return true;
    return false;
}

static void add_bare_calls(struct tg_diagnosis *diagnosis)
{
    for (int call = TG_NO_CALL + 1; call < TG_CALL_NAME_COUNT; call++)
        if (!is_last_resort(call))
            add_bare_call(diagnosis, (uint16_t)call);
}

static void add_last_resort(struct tg_diagnosis *diagnosis)
{
    for (size_t i = 0; i < TG_COUNT(last_resorts) && diagnosis->blockages.count == 0; i++)
        add_bare_call(diagnosis, last_resorts[i]);
}

static void find_culprits(struct tg_diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->blockages.count; i++) {
        struct tg_blockage *blockage = &diagnosis->blockages.items[i];
        size_t free_ranks = 0;
        for (size_t k = 0; k < blockage->missing.count; k++) {
            diagnosis->is_missing[blockage->missing.items[k]] = true;
            if (!diagnosis->is_waiting[blockage->missing.items[k]])
                free_ranks++;
        }
        for (size_t k = 0; k < blockage->frozen.count; k++)
            diagnosis->is_missing[blockage->frozen.items[k]] = true;
        if (free_ranks + blockage->frozen.count > 0 && free_ranks == blockage->missing.count)
            blockage->is_cause = true;
    }
    for (int rank = 0; rank < diagnosis->snapshot->world_size; rank++)
        if (diagnosis->is_missing[rank] && !diagnosis->is_waiting[rank])
            TG_APPEND(diagnosis->culprits, rank);
}

/* The blockage that says most about the cause comes first. */
static int compare_blockages(const void *a, const void *b)
{
    const struct tg_blockage *first = a, *second = b;
    if (first->is_mismatched != second->is_mismatched)
        return first->is_mismatched ? -1 : 1;
    if (first->is_cause != second->is_cause)
        return first->is_cause ? -1 : 1;
    if (first->is_queued != second->is_queued)
        return first->is_queued ? 1 : -1;
    if ((first->missing.count > 0) != (second->missing.count > 0))
        return first->missing.count > 0 ? -1 : 1;
    if (first->waiting.count != second->waiting.count)
        return TG_COMPARE(second->waiting.count, first->waiting.count);
    return first->waiting.items[0] != second->waiting.items[0]
               ? TG_COMPARE(first->waiting.items[0], second->waiting.items[0])
               : TG_COMPARE(first->peer, second->peer);
}

static void find_live_blockages(struct tg_diagnosis *diagnosis)
{
    const struct tg_snapshot *snapshot = diagnosis->snapshot;
    for (int rank = 0; rank < snapshot->world_size; rank++)
        diagnosis->freezes[rank] = freeze_of_rank(snapshot, rank);
    struct tg_waiting_endpoints endpoints = tg_find_waiting_endpoints(diagnosis);
    drop_frozen_endpoints(diagnosis, &endpoints);
    TG_SORT(endpoints, compare_endpoints);
    for (size_t first = 0, end = 0; first < endpoints.count; first = end) {
        while (end < endpoints.count &&
               compare_operations(&endpoints.items[first], &endpoints.items[end]) == 0)
            end++;
        add_blockage(diagnosis, endpoints.items + first, end - first);
    }
    free(endpoints.items);
    add_bare_calls(diagnosis);
    tg_infer_blockages(diagnosis);
    add_last_resort(diagnosis);
    for (size_t i = 0; i < diagnosis->blockages.count; i++)
        if (!diagnosis->blockages.items[i].inferred_call)
            find_missing(diagnosis, &diagnosis->blockages.items[i]);
}

void tg_diagnose_hang(struct tg_diagnosis *diagnosis, const struct tg_snapshot *snapshot)
{
    *diagnosis = (struct tg_diagnosis){.snapshot = snapshot,
                                       .is_waiting = tg_allocate((size_t)snapshot->world_size, sizeof(bool)),
                                       .is_missing = tg_allocate((size_t)snapshot->world_size, sizeof(bool)),
                                       .freezes = tg_allocate((size_t)snapshot->world_size, 1),
                                       .doubts = tg_allocate((size_t)snapshot->world_size, 1)};
    if (snapshot->dumps) {
        tg_find_dumped_blockages(diagnosis);
        find_culprits(diagnosis);
        tg_weigh_doubts(diagnosis);
    } else {
        find_live_blockages(diagnosis);
        tg_find_cycles(diagnosis);
        find_culprits(diagnosis);
    }
    TG_SORT(diagnosis->blockages, compare_blockages);
}
