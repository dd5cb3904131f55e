#include "runtime/control/states.h"

#include <assert.h>

/* The states lie in writable memory. They are const only to keep other files from assigning them. */
static _Atomic int *writable(const _Atomic int *state)
{
    return (_Atomic int *)state;
}

/* Makes a transition that nobody else can make at the same time. `legal` has the bit 1 << S for each state S
 * that may precede it. */
static void change(const _Atomic int *state, unsigned legal, int next)
{
    unsigned previous = (unsigned)atomic_exchange(writable(state), next);
    assert(previous < 32 && legal & 1U << previous);
    (void)previous, (void)legal;
}

/* Makes a transition that races with others, unless one of them has come first. Returns the state after. */
static int change_if_still(const _Atomic int *state, int expected, int next)
{
    return atomic_compare_exchange_strong(writable(state), &expected, next) ? next : expected;
}

void tg_states_end_job(struct tg_states *states, bool succeeded)
{
    change(&states->job, 1U << TG_JOB_RUNNING, succeeded ? TG_JOB_SUCCEEDED : TG_JOB_FAILED);
}

void tg_states_lose_owner(struct tg_states *states)
{
    change_if_still(&states->job, TG_JOB_RUNNING, TG_JOB_FAILED);
}

bool tg_states_claim_mpi(struct tg_states *states, enum tg_mpi_owner claimant)
{
    assert(claimant != TG_MPI_UNCLAIMED);
    return change_if_still(&states->mpi_owner, TG_MPI_UNCLAIMED, (int)claimant) == (int)claimant;
}

void tg_states_release_mpi(struct tg_states *states)
{
    change(&states->mpi_owner, 1U << TG_MPI_UNCLAIMED | 1U << TG_MPI_OF_PROGRAM, TG_MPI_UNCLAIMED);
}

void tg_states_settle_rendezvous(struct tg_states *states, enum tg_rendezvous_state outcome)
{
    assert(outcome != TG_RENDEZVOUS_PENDING);
    change_if_still(&states->rendezvous, TG_RENDEZVOUS_PENDING, (int)outcome);
}

void tg_states_start_gather(struct tg_states *states)
{
    change(&states->gather, 1U << TG_GATHER_NOT_STARTED, TG_GATHER_RUNNING);
}

void tg_states_end_gather(struct tg_states *states, enum tg_gather_state outcome)
{
    assert(tg_gather_has_ended(outcome));
    /* An MPI call may fail in the last round, after rank 0 has announced the real outcome. */
    change(&states->gather, 1U << TG_GATHER_RUNNING | 1U << TG_GATHER_ABANDONED, (int)outcome);
}

void tg_states_close_writer(struct tg_states *states)
{
    change(&states->writer, 1U << TG_WRITER_OPEN, TG_WRITER_CLOSED);
}

void tg_states_fail_writer(struct tg_states *states)
{
    change(&states->writer, 1U << TG_WRITER_OPEN, TG_WRITER_FAILED);
}

void tg_states_become_busy(struct tg_states *states)
{
    change(&states->idle, 1U << TG_BUSY | 1U << TG_IDLE_REQUESTED | 1U << TG_IDLE, TG_BUSY);
}

void tg_states_request_idle(struct tg_states *states)
{
    /* Several processes of a rank may each have a profile to stop, so the rank may be idle already. */
    change(&states->idle, 1U << TG_BUSY | 1U << TG_IDLE_REQUESTED | 1U << TG_IDLE, TG_IDLE_REQUESTED);
}

void tg_states_confirm_idle(struct tg_states *states)
{
    change_if_still(&states->idle, TG_IDLE_REQUESTED, TG_IDLE);
}

void tg_states_request_handover(struct tg_states *states)
{
    /* An earlier request is still open if the agent has died. */
    change(&states->handover, 1U << TG_NO_HANDOVER | 1U << TG_HANDOVER_REQUESTED, TG_HANDOVER_REQUESTED);
}

void tg_states_complete_handover(struct tg_states *states)
{
    change(&states->handover, 1U << TG_HANDOVER_REQUESTED, TG_NO_HANDOVER);
}

void tg_states_supersede(struct tg_states *states)
{
    change_if_still(&states->tenure, TG_IN_CHARGE, TG_SUPERSEDED);
}

void tg_states_withdraw(struct tg_states *states)
{
    change(&states->tenure, 1U << TG_SUPERSEDED, TG_WITHDRAWN);
}
