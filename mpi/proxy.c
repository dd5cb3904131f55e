/* The proxy is the MPI rank of a program that does not use MPI itself. It carries the gather and does nothing
 * else. It is a process apart from the agent, so an MPI_Init that aborts or hangs takes no events with it. */
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "gather.h"
#include "runtime/control/helper_entry.h"
#include "runtime/control/helpers.h"
#include "runtime/control/rendezvous.h"
#include "symbols.h"

/* A program that uses MPI in spite of --mpi agent gets this long to claim it. */
#define PROGRAMS_HEAD_START (2 * TG_SECOND)

/* A proxy that quits within MPI_Init can deadlock mpirun, or make the other proxies abort the job with a
 * status of their own. So MPI_Init gets this long to return, even if the rank has failed. */
#define TIME_FOR_INIT (3 * TG_SECOND)

#define SHORTEST_RENDEZVOUS (5 * TG_SECOND)
#define SIGN_OFF_SECONDS 20
#define ASKING_INTERVAL (2 * TG_SECOND)

/* A monitored job runs for long, so its proxy wakes seldom, and notices its end this much later. */
#define MONITORED_SLEEP (250 * TG_MILLISECOND)

/* PMIx_Finalize stops waiting for a busy launcher after 2 s, and reports success. So only a quicker return
 * shows that the launcher has heard it. */
#define SURELY_ANSWERED TG_SECOND

/* A rank that has given up leaves the rendezvous, and makes the parts folder if the gather has started. */
static bool another_rank_gave_up(const struct tg_control *control)
{
    bool is_awaited = control->states.job == TG_JOB_SUCCEEDED || tg_is_flushing(control);
    if (!is_awaited || control->states.mpi_owner != TG_MPI_OF_PROXY ||
        tg_gather_has_ended(control->states.gather))
        return false;
    if (access(tg_parts_folder(control->settings.output, control->agent.trace_id).text, F_OK) == 0)
        return true;
    /* Ranks also leave as the gather starts, which this rank may learn a moment later. */
    static bool was_deserted;
    bool was_so_before = was_deserted;
    was_deserted = control->states.gather == TG_GATHER_NOT_STARTED && tg_rendezvous_is_deserted(control);
    return was_deserted && was_so_before;
}

static bool rank_has_failed(const struct tg_control *control)
{
    return control->states.job == TG_JOB_FAILED || !tg_owner_is_alive(control);
}

static _Atomic bool is_in_init;

/* Any MPI call may wait for ever on a rank that has failed, and our own rank cannot end until we do. */
static void *quit_if_hopeless(void *context)
{
    struct tg_control *control = context;
    struct tg_stall init = {0};
    bool is_hopeless = false;
    for (int64_t asked_at = tg_now();;) {
        control->gather.proxy_heartbeat++;
        /* The shared file system is asked less often. */
        bool asks = tg_now() - asked_at >= ASKING_INTERVAL;
        asked_at = asks ? tg_now() : asked_at;
        is_hopeless |= rank_has_failed(control) || (asks && another_rank_gave_up(control));
        bool may_quit = !is_in_init || tg_stalled_for(&init, 0) > TIME_FOR_INIT;
        if (is_hopeless && may_quit)
            _exit(TG_FAILED);
        tg_sleep(tg_is_monitored(control) ? MONITORED_SLEEP : 20 * TG_MILLISECOND);
    }
    return NULL;
}

static bool start_mpi(const struct tg_control *control, int *argc, char ***argv)
{
    int provided;
    /* This is set before the rank is looked at, so a failure either keeps us out or finds us inside. */
    is_in_init = true;
    bool has_started = !rank_has_failed(control) &&
                       PMPI_Init_thread(argc, argv, MPI_THREAD_FUNNELED, &provided) == MPI_SUCCESS;
    is_in_init = false;
    return has_started && tg_mpi_resolve();
}

static bool profile_is_under_way(const struct tg_control *control)
{
    const struct tg_window_state *state = &control->windows;
    return state->step > control->settings.first_step || state->closed_count != state->first_window ||
           control->program.flush_requested != 0;
}

static bool program_may_start_mpi(const struct tg_control *control)
{
    if (tg_control_delivery(control).proxy_awaits_first_step)
        return !profile_is_under_way(control) && control->states.mpi_owner == TG_MPI_UNCLAIMED;
    return !control->program.in_use && tg_now() - control->setup.started < PROGRAMS_HEAD_START;
}

/* Why a proxy that nobody has asked for should leave the rank's only MPI_Init alone. */
enum objection {
    NO_OBJECTION,
    NEVER_CALLED,  /* The program may have been out of the tracer's reach, and have used it. */
    RUN_BY_SCRIPT, /* Another program of the script may have used it, or may need it. */
};

static enum objection objection_of(const struct tg_control *control)
{
    if (!control->program.in_use)
        return NEVER_CALLED;
    return tg_launch_is_by_script(control->setup.owner) ? RUN_BY_SCRIPT : NO_OBJECTION;
}

static void explain_no_gather(const struct tg_control *control, enum objection objection)
{
    /* A `run` that is superseded has left the trace to the ranks that its program started. */
    if (control->states.tenure != TG_IN_CHARGE)
        return;
    if (objection == NO_OBJECTION)
        tg_rendezvous_explain_absence(control);
    else if (objection == NEVER_CALLED)
        tg_log("the program did not call MPI_Init, NVTX or CUDA where tracegather could see it, so this rank "
               "recorded nothing; a script or a container that drops LD_PRELOAD hides such calls");
    else if (control->launch.local_size != control->launch.world_size)
        tg_log("the script that runs this rank may need its MPI_Init, so there is no gather to measure the "
               "clocks; "
               "if it does not, give --mpi agent");
}

static bool all_ranks_want_a_gather(struct tg_control *control)
{
    if (control->states.mpi_owner == TG_MPI_OF_PROGRAM)
        return false;
    bool was_asked_for = control->settings.mpi == TG_MPI_AGENT || !tg_has_folder(control);
    enum objection objection = was_asked_for ? NO_OBJECTION : objection_of(control);
    if (tg_rendezvous_hold(control, TG_MAX(control->settings.timeout, SHORTEST_RENDEZVOUS),
                           objection == NO_OBJECTION ? TG_TRACED_RANK : TG_RELUCTANT_RANK))
        explain_no_gather(control, objection);
    if (control->states.rendezvous == TG_RENDEZVOUS_SOME_ABSENT)
        return false;
    if (!was_asked_for && control->launch.rank == 0 && !control->shared.failed && !control->program.profiler)
        tg_log("the program did not use MPI, so its trace is gathered now; "
               "--mpi agent would gather every window as it closes");
    return true;
}

/* mpirun fails a job if a rank has called PMIx_Init but not PMIx_Finalize. Any process of the rank may call
 * that. */
static int sign_off(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm(SIGN_OFF_SECONDS);
    void *pmix = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    int (*greet)(void *process, void *options, size_t count) = NULL;
    int (*leave)(void *options, size_t count) = NULL;
    if (pmix) {
        *(void **)&greet = dlsym(pmix, "PMIx_Init");
        *(void **)&leave = dlsym(pmix, "PMIx_Finalize");
    }
    while (greet && leave && greet(NULL, NULL, 0) == 0) {
        int64_t began = tg_now();
        if (leave(NULL, 0) != 0)
            break;
        if (tg_now() - began < SURELY_ANSWERED)
            return TG_OK;
    }
    return TG_FAILED;
}

static int64_t time_to_next_poll(const struct tg_control *control, int64_t rest)
{
    if (rest <= TG_MILLISECOND)
        return TG_MILLISECOND;
    return tg_is_monitored(control) ? TG_MIN(rest, MONITORED_SLEEP) : 5 * TG_MILLISECOND;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[2], TG_MODE_SIGN_OFF) == 0)
        return sign_off();
    struct tg_control *control = tg_helper_enter(argc, argv, TG_FILE_PROXY);
    if (tg_has_folder(control))
        tg_helper_give_way();
    pthread_t watchdog;
    if (pthread_create(&watchdog, NULL, quit_if_hopeless, control) != 0)
        return TG_FAILED;
    /* A proxy with no folder has a control block of its own, and is started only after the program's
     * success. */
    if (!tg_has_folder(control))
        tg_states_end_job(&control->states, true);
    while (tg_job_is_running(&control->states) && program_may_start_mpi(control))
        tg_sleep(control->program.profiler ? 10 * TG_MILLISECOND : TG_MILLISECOND);
    if (!all_ranks_want_a_gather(control) || !tg_states_claim_mpi(&control->states, TG_MPI_OF_PROXY)) {
        control->gather.proxy_left = true;
        return TG_OK;
    }

    if (!start_mpi(control, &argc, &argv))
        return TG_FAILED;
    struct tg_gather *gather = tg_gather_start(control, true, true);
    if (gather) {
        for (int64_t next;
             tg_job_is_running(&control->states) && (next = tg_gather_poll(gather)) != INT64_MAX;)
            tg_sleep(time_to_next_poll(control, next - tg_now()));
        tg_gather_finish(gather);
    }
    PMPI_Finalize();
    control->gather.proxy_left = true;
    return TG_OK;
}
