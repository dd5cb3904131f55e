/* The choice of delivery: how a rank's packets reach the trace.
 *
 * The choice is one pure function. Its facts change as the job goes on, so each process asks again when it
 * has to act. A rank has one route, and one fallback for whatever that route has not committed at the end.
 *
 *   spool -> agent -> outbox -+- route ----> over MPI ------------------> rank 0's agent -+-> trace
 *                             +- relay ----> a folder beside the trace -> rank 0's agent -+
 *                             +- fallback -> a part beside the trace ---> merge ----------+ */
#ifndef TG_RUNTIME_CONTROL_DELIVERY_PLAN_H
#define TG_RUNTIME_CONTROL_DELIVERY_PLAN_H

#include <stdbool.h>

#include "core/clock.h"
#include "core/launcher.h"
#include "core/settings.h"
#include "runtime/control/states.h"

enum tg_delivery_route {
    TG_ROUTE_NONE,           /* No gather will run. */
    TG_ROUTE_DIRECT,         /* The job has one rank, whose agent writes the trace from its own outbox. */
    TG_ROUTE_PROGRAM_CALLS,  /* The gather advances inside the program's MPI calls. */
    TG_ROUTE_PROGRAM_THREAD, /* The gather advances on a thread of ours, in the program's MPI. */
    TG_ROUTE_PROXY,          /* The proxy is the MPI rank, and gathers while the program runs. */
    TG_ROUTE_LATE_PROXY,     /* The proxy starts and gathers once the program has succeeded without MPI. */
};

enum tg_fallback {
    TG_FALLBACK_MERGE_AT_EXIT, /* The agent leaves a part and merges the parts that it finds. */
    TG_FALLBACK_MERGE_IF_LAST, /* It leaves a part, and merges only if every rank has left one. */
    TG_FALLBACK_LEAVE_PART,    /* It leaves a part for `tracegather merge`. */
    TG_FALLBACK_SPOOL,         /* The agent is gone, so a successor or `merge` reads the spool folder. */
};

struct tg_delivery_facts {
    /* These are known before the rank has a control block. */
    struct tg_launch launch;
    enum tg_mpi_mode mode; /* --mpi */
    bool defers;           /* --defer */
    bool kills_strays;     /* The helpers die with the launched process. */
    bool links_mpi;        /* `run` has found MPI among the executable's libraries. */

    /* These describe a running rank. */
    bool has_folder;
    bool has_profile;
    bool is_monitored;
    bool is_nested;       /* A program under `run` has started this rank. */
    bool run_chose_proxy; /* The rank is under `run --mpi agent`. */
    bool allows_threads;  /* The program's thread level is MPI_THREAD_MULTIPLE. */
    bool proxy_was_started;
    enum tg_mpi_owner mpi_owner;
    enum tg_rendezvous_state rendezvous;
    enum tg_gather_state gather;

    /* These describe its end. */
    enum tg_job_state job;
    bool has_failed; /* Tracing has stopped on this rank, or rank 0 cannot write. */
    bool agent_is_gone;
};

struct tg_delivery_plan {
    enum tg_delivery_route route;
    bool relays; /* Until a gather starts, packets go to rank 0 through a folder beside the trace. */
    enum tg_fallback fallback;

    enum tg_mpi_mode mode; /* This replaces --mpi, where that does not suit the program. */
    bool mode_is_fixed;    /* The ranks have agreed on --mpi and --defer, so a profile cannot change them. */
    bool can_gather;       /* MPI could carry the packets to rank 0. */
    bool run_stays;        /* `run` stays as the program's parent, to finish the trace after it. */
    bool program_starts_gather;   /* An MPI program takes part in the gather's start, even if it defers. */
    bool proxy_awaits_first_step; /* Until then, the program may still claim MPI for itself. */
};

/* Returns the mean time that a rank leaves between two deliveries by the relay. So a job of any size puts at
 * most 400 files a second into the shared folder. */
static inline int64_t tg_relay_interval(int world_size)
{
    return world_size * (TG_SECOND / 400);
}

struct tg_delivery_plan tg_delivery_decide(const struct tg_delivery_facts *facts);

#endif
