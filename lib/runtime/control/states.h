/* The state machines of a rank, which are one section of its control block (control.h).
 *
 * Any process may read a state. The fields are const, so a state changes only through the transitions below.
 * Each transition says who makes it, and asserts the states that may precede it.
 *
 *   job          RUNNING -> SUCCEEDED | FAILED
 *   mpi_owner    UNCLAIMED -> OF_PROGRAM | OF_PROXY
 *   rendezvous   PENDING -> ALL_PRESENT | ASSUMED | SOME_ABSENT
 *   gather       NOT_STARTED -> RUNNING -> DONE | ABANDONED | FAILED
 *   writer       OPEN -> CLOSED | FAILED
 *   idle         BUSY -> IDLE_REQUESTED -> IDLE, and from any of them back to BUSY
 *   handover     NO_HANDOVER -> HANDOVER_REQUESTED -> NO_HANDOVER
 *   tenure       IN_CHARGE -> SUPERSEDED -> WITHDRAWN
 *
 * The first state of each is 0, so a new control block needs no initialisation. */
#ifndef TG_RUNTIME_CONTROL_STATES_H
#define TG_RUNTIME_CONTROL_STATES_H

#include <stdatomic.h>
#include <stdbool.h>

/* How the rank's program is doing. The files that `hang` reads store these numbers. */
enum tg_job_state {
    TG_JOB_RUNNING,
    TG_JOB_SUCCEEDED,
    TG_JOB_FAILED,
};

/* A launched rank may call MPI_Init only once. This says which process has that right. */
enum tg_mpi_owner {
    TG_MPI_UNCLAIMED,
    TG_MPI_OF_PROGRAM,
    TG_MPI_OF_PROXY,
};

/* Whether the job's other ranks are traced too. Without them, a gather would wait for ever. */
enum tg_rendezvous_state {
    TG_RENDEZVOUS_PENDING,
    TG_RENDEZVOUS_ALL_PRESENT,
    TG_RENDEZVOUS_ASSUMED, /* This node's ranks are, and it cannot see the others. */
    TG_RENDEZVOUS_SOME_ABSENT,
};

enum tg_gather_state {
    TG_GATHER_NOT_STARTED,
    TG_GATHER_RUNNING,
    TG_GATHER_DONE,
    TG_GATHER_ABANDONED, /* Packets cannot reach rank 0, but a merge could still add them to the trace. */
    TG_GATHER_FAILED,    /* Rank 0 could not write the trace, and has told the user. */
};

/* The trace files, which rank 0's agent writes. On other ranks this state stays TG_WRITER_OPEN. */
enum tg_writer_state {
    TG_WRITER_OPEN,
    TG_WRITER_CLOSED,
    TG_WRITER_FAILED,
};

/* A rank is idle once its profile has stopped and the agent has packed all its events. The trace then counts
 * the rank as ended, although the program may start the profile again. */
enum tg_idle_state {
    TG_BUSY,
    TG_IDLE_REQUESTED,
    TG_IDLE,
};

/* In a handover the agent ends the present trace, and begins another with a profile's settings. */
enum tg_handover_state {
    TG_NO_HANDOVER,
    TG_HANDOVER_REQUESTED,
};

/* A program under `run` may start ranks of its own, as torchrun does. Those get their own control blocks and
 * take over the trace, so the agent of `run` has to withdraw. */
enum tg_tenure {
    TG_IN_CHARGE,
    TG_SUPERSEDED,
    TG_WITHDRAWN,
};

struct tg_states {
    const _Atomic int job;        /* enum tg_job_state */
    const _Atomic int mpi_owner;  /* enum tg_mpi_owner */
    const _Atomic int rendezvous; /* enum tg_rendezvous_state */
    const _Atomic int gather;     /* enum tg_gather_state */
    const _Atomic int writer;     /* enum tg_writer_state */
    const _Atomic int idle;       /* enum tg_idle_state */
    const _Atomic int handover;   /* enum tg_handover_state */
    const _Atomic int tenure;     /* enum tg_tenure */
};

/* The owner reports how the program has ended. */
void tg_states_end_job(struct tg_states *states, bool succeeded);

/* An agent fails the job of an owner that has died. An outcome that the owner reported just before stays. */
void tg_states_lose_owner(struct tg_states *states);

/* The program or the proxy asks for the right to call MPI_Init. Returns whether the caller has it. */
bool tg_states_claim_mpi(struct tg_states *states, enum tg_mpi_owner claimant);

/* The owner of a waiting control block forgets a claim, which may be that of another process. */
void tg_states_release_mpi(struct tg_states *states);

/* The program or the proxy gives the outcome of the rendezvous. Only the first counts. */
void tg_states_settle_rendezvous(struct tg_states *states, enum tg_rendezvous_state outcome);

/* The owner of MPI starts and ends the gather. */
void tg_states_start_gather(struct tg_states *states);
void tg_states_end_gather(struct tg_states *states, enum tg_gather_state outcome);

/* Rank 0's agent stops writing. */
void tg_states_close_writer(struct tg_states *states);
void tg_states_fail_writer(struct tg_states *states);

/* The program calls the first two when its profile starts and stops. The agent calls the third when it has
 * packed all events, which changes nothing if the profile has started again meanwhile. */
void tg_states_become_busy(struct tg_states *states);
void tg_states_request_idle(struct tg_states *states);
void tg_states_confirm_idle(struct tg_states *states);

/* The program asks for a handover, and the agent completes it once the new trace has begun. */
void tg_states_request_handover(struct tg_states *states);
void tg_states_complete_handover(struct tg_states *states);

/* Each rank that the program has started supersedes the control block of `run`, whose agent then
 * withdraws. */
void tg_states_supersede(struct tg_states *states);
void tg_states_withdraw(struct tg_states *states);

static inline bool tg_job_is_running(const struct tg_states *states)
{
    return states->job == TG_JOB_RUNNING;
}

static inline bool tg_gather_has_ended(enum tg_gather_state gather)
{
    return gather != TG_GATHER_NOT_STARTED && gather != TG_GATHER_RUNNING;
}

/* Whether rank 0 could not write the trace, as far as this rank has heard. */
static inline bool tg_root_has_failed(const struct tg_states *states)
{
    return states->gather == TG_GATHER_FAILED || states->writer == TG_WRITER_FAILED;
}

#endif
