#include "init.h"

#include <errno.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "engine.h"
#include "following.h"
#include "rebind.h"
#include "runtime/control/windows.h"
#include "runtime/session.h"

static pid_t mpi_process; /* It is 0 before MPI_Init and after MPI_Finalize. */

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, whichever language calls it. Ours was set
 * first, so it is deleted last, after the program's own clean-up. */
static int on_finalize(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    tg_calls_follow(false);
    mpi_process = 0;
    if (!tg_session_drive_gather)
        return MPI_SUCCESS;

    tg_call_show(TG_CALL_MPI_Finalize);
    tg_engine_finish();
    tg_call_show(TG_NO_CALL);
    return MPI_SUCCESS;
}

static int do_not_copy(MPI_Comm comm, int key, void *state, void *value, void *copy, int *copied)
{
    (void)comm, (void)key, (void)state, (void)value, (void)copy;
    *copied = 0;
    return MPI_SUCCESS;
}

static int64_t before_init(enum tg_call_name name)
{
    /* A waiting proxy takes MPI as soon as the session is in use, so the claim must come first. */
    if (tg_session)
        tg_states_claim_mpi(&tg_session->states, TG_MPI_OF_PROGRAM);
    struct tg_control *control = tg_session_start();
    if (control && !tg_states_claim_mpi(&control->states, TG_MPI_OF_PROGRAM)) {
        tg_log("the program calls MPI_Init, but --mpi agent has already used this rank's only one; "
               "%s",
               control->program.profiler ? "start MPI before the profile" : "run it with --mpi program");
        exit(TG_FAILED); /* The alternative is a hang. */
    }
    tg_call_show(name);
    if (control && !control->setup.is_waiting)
        tg_engine_announce(control);
    return tg_now();
}

static bool is_the_launched_job(const struct tg_control *control)
{
    if (!tg_mpi_resolve()) {
        if (control->launch.rank == 0 && !control->setup.is_waiting)
            tg_log("the program's MPI is not Open MPI, so its MPI calls are not recorded");
        return false;
    }
    int rank, size;
    tg_mpi.Comm_rank(tg_mpi.comm_world, &rank);
    tg_mpi.Comm_size(tg_mpi.comm_world, &size);
    if (size != control->launch.world_size && rank == 0 && !control->setup.is_waiting)
        tg_log("MPI has %d ranks where the launcher's variables say %d, so MPI calls are not recorded", size,
               control->launch.world_size);
    return size == control->launch.world_size;
}

static void follow(const struct tg_control *control)
{
    mpi_process = getpid();
    tg_engine_learn_thread_level();
    if (control->settings.sources & TG_SOURCE_MPI)
        tg_calls_follow(true);
    int key;
    tg_mpi.Comm_create_keyval(do_not_copy, on_finalize, &key, NULL);
    tg_mpi.Comm_set_attr(tg_mpi.comm_self, key, NULL);
}

static int after_init(enum tg_call_name name, int64_t start, int result)
{
    struct tg_control *control = tg_session;
    if (result != MPI_SUCCESS || !control || !is_the_launched_job(control)) {
        tg_call_show(TG_NO_CALL);
        return result;
    }
    int saved_errno = errno;
    tg_mpi_rebind_fortran();
    if (control->settings.sources & TG_SOURCE_MPI)
        tg_record_event(tg_windows_window_step_at(control, start),
                        &(struct tg_new_event){.kind = TG_MPI_CALL,
                                               .flags = TG_EVENT_SETUP,
                                               .label = {tg_call_name(name)},
                                               .start = start,
                                               .end = tg_now()});
    follow(control);
    if (!control->setup.is_waiting)
        tg_engine_start(control, true);
    tg_call_show(TG_NO_CALL);
    errno = saved_errno;
    return result;
}

void tg_mpi_follow_late(void)
{
    int finalized = 1;
    if (mpi_process || !tg_mpi_resolve())
        return;
    tg_mpi_rebind();
    if (tg_mpi_was_started())
        tg_mpi.Finalized(&finalized);
    if (!finalized && is_the_launched_job(tg_session))
        follow(tg_session);
}

void tg_mpi_start_late(void)
{
    /* A forked child has a copy of MPI's state, but is no MPI process. */
    if (mpi_process != getpid())
        return;
    tg_calls_follow(tg_session->settings.sources & TG_SOURCE_MPI);
    if (tg_session->launch.offers_mpi)
        tg_engine_start(tg_session, false);
}

/* Another tool's MPI_Init may call Fortran's, which leads back here. That second call must go to MPI itself,
 * and not to the tool again. */
static bool is_starting;

static void *next_init(const char *profiling_name)
{
    void *own = is_starting ? tg_mpi_find(profiling_name) : NULL;
    return own ? own : tg_mpi_next(profiling_name + 1);
}

TG_EXPORT int MPI_Init(int *argc, char ***argv)
{
    __typeof__(MPI_Init) *real = (__typeof__(MPI_Init) *)next_init("PMPI_Init");
    if (is_starting)
        return real(argc, argv);
    int64_t start = before_init(TG_CALL_MPI_Init);
    is_starting = true;
    int result = real(argc, argv);
    is_starting = false;
    return after_init(TG_CALL_MPI_Init, start, result);
}

TG_EXPORT int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    __typeof__(MPI_Init_thread) *real = (__typeof__(MPI_Init_thread) *)next_init("PMPI_Init_thread");
    if (is_starting)
        return real(argc, argv, required, provided);
    int64_t start = before_init(TG_CALL_MPI_Init_thread);
    is_starting = true;
    int result = real(argc, argv, required, provided);
    is_starting = false;
    return after_init(TG_CALL_MPI_Init_thread, start, result);
}
