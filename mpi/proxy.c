/* The proxy: the MPI rank of a control block whose program does not use MPI. It carries the gather and
 * nothing else, so an MPI_Init that aborts takes no events with it. */
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "gather.h"
#include "runtime/control/helpers.h"
#include "symbols.h"

/* A program that does use MPI, in spite of --mpi agent, gets this long to say so. */
#define PROGRAMS_HEAD_START (2 * TG_SECOND)

#define SIGN_OFF_SECONDS 10

/* Any MPI call may wait for ever on a rank that has failed, and this rank cannot end until we do. */
static void *quit_if_hopeless(void *context)
{
    const struct tg_control *control = context;
    for (int turn = 1;; turn++) {
        bool is_awaited =
            control->job == TG_JOB_SUCCEEDED || control->link.flush_requested > control->link.flush_committed;
        bool another_gave_up =
            is_awaited && control->link.state <= TG_GATHER_RUNNING && turn % 100 == 0 &&
            access(tg_parts_folder(control->settings.output, control->trace_id).text, F_OK) == 0;
        if (control->job == TG_JOB_FAILED || !tg_owner_is_alive(control) || another_gave_up)
            _exit(TG_FAILED);
        tg_sleep(20 * TG_MILLISECOND);
    }
    return NULL;
}

/* Python starts MPI by an import, which may come after the profile's start but hardly after its first step.
 */
static bool program_may_start_mpi(const struct tg_control *control)
{
    const struct tg_window_state *state = &control->windows;
    if (control->profiler && (!control->of_run || control->run_settings.mpi != TG_MPI_AGENT))
        return state->step <= control->settings.first_step && state->closed_count == state->first_window &&
               control->link.flush_requested == 0 && control->link.host == TG_HOST_NOBODY;
    return !control->in_use && tg_now() - control->started < PROGRAMS_HEAD_START;
}

/* mpirun fails a job whose rank has greeted it and not said goodbye. Any process of that rank may say it. */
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
    return greet && leave && greet(NULL, NULL, 0) == 0 && leave(NULL, 0) == 0 ? TG_OK : TG_FAILED;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[2], TG_TASK_SIGN_OFF) == 0)
        return sign_off();
    struct tg_control *control = tg_helper_enter(argc, argv, TG_FILE_PROXY);
    pthread_t watchdog;
    if (pthread_create(&watchdog, NULL, quit_if_hopeless, control) != 0)
        return TG_FAILED;
    if (!control->folder.text[0])
        control->job = TG_JOB_SUCCEEDED;
    while (control->job == TG_JOB_RUNNING && program_may_start_mpi(control))
        tg_sleep(control->profiler ? 10 * TG_MILLISECOND : TG_MILLISECOND);
    if (!tg_await_rendezvous(control) || !tg_control_claim_mpi(control, TG_HOST_PROXY)) {
        control->link.proxy_left = true;
        return TG_OK;
    }

    int provided;
    if (PMPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS || !tg_mpi_resolve())
        return TG_FAILED;
    struct tg_gather *gather = tg_gather_start(control, true);
    if (gather) {
        for (int64_t next; control->job == TG_JOB_RUNNING && (next = tg_gather_poll(gather)) != INT64_MAX;)
            tg_sleep(next - tg_now() > TG_MILLISECOND ? 5 * TG_MILLISECOND : TG_MILLISECOND);
        tg_gather_finish(gather);
    }
    PMPI_Finalize();
    control->link.proxy_left = true;
    return TG_OK;
}
