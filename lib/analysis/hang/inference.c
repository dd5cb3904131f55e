#include "analysis/hang/inference.h"

#include <string.h>

#include "analysis/hang/stacks.h"
#include "core/clock.h"
#include "runtime/control/states.h"

/* This is longer than for MPI, since nothing tells whether the awaited rank is moving. */
#define SHORTEST_STUCK_WAIT (3 * TG_SECOND)
#define LONGEST_WATCH (5 * TG_SECOND)

static const char *call_of_rank(const struct tg_snapshot *snapshot, int rank)
{
    const struct tg_rank_state *state = snapshot->states[rank];
    return state && state->head.job == TG_JOB_RUNNING ? tg_distributed_call_of_rank(state, true) : NULL;
}

/* A slow job waits in the same place in every step, so a job that still runs is held to its own pace. */
static int64_t time_until_stuck(const struct tg_snapshot *snapshot, int rank)
{
    const struct tg_rank_state *state = snapshot->states[rank];
    int64_t timeout = state->head.hang_timeout;
    int64_t limit = timeout ? TG_MIN(timeout, SHORTEST_STUCK_WAIT) : SHORTEST_STUCK_WAIT;
    if (snapshot->answer_count > 0)
        limit = TG_MAX(limit, 2 * state->stacks_head.usual_sleep);
    return limit - state->stacks_head.asleep_for;
}

int64_t tg_time_until_inferred(const struct tg_snapshot *snapshot)
{
    int64_t longest = 0;
    for (int rank = 0; rank < snapshot->world_size; rank++)
        if (snapshot->answered[rank] && call_of_rank(snapshot, rank))
            longest = TG_MAX(longest, time_until_stuck(snapshot, rank));
    return longest <= LONGEST_WATCH ? longest : 0;
}

static void add_waiting_rank(struct tg_diagnosis *diagnosis, size_t first_inferred, int rank)
{
    const char *call = call_of_rank(diagnosis->snapshot, rank);
    size_t index = first_inferred;
    while (index < diagnosis->blockages.count &&
           strcmp(diagnosis->blockages.items[index].inferred_call, call) != 0)
        index++;
    if (index == diagnosis->blockages.count)
        TG_APPEND(diagnosis->blockages, (struct tg_blockage){TG_NO_CALL, TG_BARRIER, NULL, TG_NONE, TG_NONE,
                                                             TG_NONE, .inferred_call = call});
    struct tg_blockage *blockage = &diagnosis->blockages.items[index];
    TG_APPEND(blockage->waiting, rank);
    blockage->silent_for =
        TG_MAX(blockage->silent_for, diagnosis->snapshot->states[rank]->stacks_head.asleep_for);
    diagnosis->is_waiting[rank] = true;
}

/* A stack that could be unwound only within the libraries may lack the frames of a wait. */
static bool leaves_libraries(const struct tg_rank_state *state, struct tg_places places)
{
    for (size_t i = 0; i < places.count; i++)
        if (places.items[i].owner == TG_INTERPRETER_CODE)
            return true;
    return tg_shows_program(&state->frames, places);
}

/* Takes a rank in which no wait was found. A running thread is in none of gloo's waits, whatever its stack.
 * A state from before the others began to wait says nothing. */
static bool is_elsewhere(const struct tg_snapshot *snapshot, int rank, int64_t waits_began)
{
    const struct tg_rank_state *state = snapshot->states[rank];
    if (state->stacks.count == 0 || tg_distributed_call_of_rank(state, false) ||
        (!snapshot->answered[rank] && state->head.saved_at < waits_began))
        return false;
    return state->stacks.items->is_running ||
           (!state->stacks.items->error && leaves_libraries(state, tg_places_of_stack(state, 0)));
}

/* A rank with no state may only have failed to answer, so it is blamed only if all others wait. */
static struct tg_rank_list find_missing(struct tg_diagnosis *diagnosis, int64_t waits_began)
{
    const struct tg_snapshot *snapshot = diagnosis->snapshot;
    struct tg_rank_list missing = {0};
    bool are_all_gone = true;
    for (int rank = 0; rank < snapshot->world_size; rank++) {
        const struct tg_rank_state *state = snapshot->states[rank];
        if (diagnosis->is_waiting[rank])
            continue;
        if (state && (diagnosis->freezes[rank] || state->head.job != TG_JOB_RUNNING ||
                      is_elsewhere(snapshot, rank, waits_began)))
            TG_APPEND(missing, rank);
        else
            TG_APPEND(diagnosis->undecided, rank);
        are_all_gone = are_all_gone && !state;
    }
    if (are_all_gone) {
        missing = diagnosis->undecided;
        diagnosis->undecided = (struct tg_rank_list){0};
    }
    return missing;
}

void tg_infer_blockages(struct tg_diagnosis *diagnosis)
{
    const struct tg_snapshot *snapshot = diagnosis->snapshot;
    struct tg_rank_list waiting = {0};
    bool is_stuck = true;
    int64_t waits_began = INT64_MAX;
    for (int rank = 0; rank < snapshot->world_size; rank++) {
        if (diagnosis->is_waiting[rank] || diagnosis->freezes[rank] || !call_of_rank(snapshot, rank))
            continue;
        const struct tg_rank_state *state = snapshot->states[rank];
        TG_APPEND(waiting, rank);
        is_stuck = is_stuck && time_until_stuck(snapshot, rank) <= 0;
        waits_began = TG_MIN(waits_began, state->head.saved_at - state->stacks_head.asleep_for);
    }
    if (waiting.count == 0 || !is_stuck) {
        diagnosis->in_passing_waits = waiting;
        return;
    }
    size_t first_inferred = diagnosis->blockages.count;
    for (size_t i = 0; i < waiting.count; i++)
        add_waiting_rank(diagnosis, first_inferred, waiting.items[i]);
    struct tg_rank_list missing = find_missing(diagnosis, waits_began);
    for (size_t i = first_inferred; i < diagnosis->blockages.count; i++)
        for (size_t k = 0; k < missing.count; k++)
            TG_APPEND(diagnosis->blockages.items[i].missing, missing.items[k]);
    free(missing.items);
    free(waiting.items);
}
