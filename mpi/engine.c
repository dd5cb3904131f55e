#include "engine.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "following.h"
#include "gather.h"
#include "rebind.h"
#include "runtime/control/helpers.h"
#include "runtime/control/windows.h"

/* Shorter turns are within the noise of an MPI call, and are not recorded. */
#define NOTICEABLE (20 * TG_MICROSECOND)

#define QUICK_CALLS (100 * TG_MICROSECOND)
#define SKIPPED_CALLS 31

#define RENDEZVOUS_TIMEOUT (5 * TG_SECOND)

static pid_t mpi_process; /* 0 before MPI_Init and after MPI_Finalize */
static bool gather_was_tried;
static int thread_level;
static _Atomic bool has_thread;
static struct tg_gather *gather;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
struct tg_turns tg_turns = {.next_at = INT64_MAX};

static void drive_gather(void)
{
    if (pthread_mutex_trylock(&turn) != 0)
        return;
    int saved_errno = errno;
    tg_turns.next_at = gather ? tg_gather_poll(gather) : INT64_MAX;
    errno = saved_errno;
    pthread_mutex_unlock(&turn);
}

void tg_engine_progress_if_due(int64_t now)
{
    if (!tg_session_drive_gather || has_thread)
        return;
    drive_gather();
    if (tg_now() - now >= NOTICEABLE)
        tg_record_overhead("tracegather gather", now);
}

void tg_engine_read_clock(void)
{
    static _Atomic int64_t read_at;
    int64_t now = tg_stamp();
    bool calls_come_quickly = now - atomic_load_explicit(&read_at, memory_order_relaxed) < QUICK_CALLS;
    atomic_store_explicit(&read_at, now, memory_order_relaxed);
    atomic_store_explicit(&tg_turns.calls_to_skip, calls_come_quickly ? SKIPPED_CALLS : 0,
                          memory_order_relaxed);
    tg_engine_progress(now);
}

void tg_engine_lend_thread(void)
{
    if (thread_level <= MPI_THREAD_FUNNELED && syscall(SYS_gettid) == getpid())
        tg_engine_progress(tg_now());
}

static void *carry_gather(void *unused)
{
    while (tg_session_drive_gather && tg_turns.next_at != INT64_MAX) {
        drive_gather();
        int64_t pause = tg_turns.next_at - tg_now();
        tg_sleep(pause > TG_MILLISECOND ? TG_MIN(pause, 50 * TG_MILLISECOND) : TG_MILLISECOND);
    }
    return unused;
}

/* A Python program may go long without an MPI call, and has usually asked for threads already. */
static void start_thread_if_free(void)
{
    if (has_thread || !tg_session_drive_gather || thread_level != MPI_THREAD_MULTIPLE)
        return;
    pthread_mutex_lock(&turn);
    has_thread = tg_start_tracer_thread(carry_gather);
    if (has_thread)
        tg_gather_allow_blocking(gather);
    pthread_mutex_unlock(&turn);
}

/* MPI deletes the attributes of MPI_COMM_SELF first thing in MPI_Finalize, whichever language calls it, and
 * ours last of all, after the program's own clean-up. */
static int on_finalize(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    tg_calls_follow(false);
    mpi_process = 0;
    if (!tg_session_drive_gather)
        return MPI_SUCCESS;
    tg_session_drive_gather = NULL;
    tg_call_show(TG_CALL_MPI_Finalize);
    tg_windows_stop(tg_session);
    pthread_mutex_lock(&turn);
    tg_gather_finish(gather);
    gather = NULL;
    pthread_mutex_unlock(&turn);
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
    /* Claimed before the session starts, since that is what a waiting proxy listens for. */
    if (tg_session)
        tg_control_claim_mpi(tg_session, TG_HOST_PROGRAM);
    struct tg_control *control = tg_session_start();
    if (control && !tg_control_claim_mpi(control, TG_HOST_PROGRAM)) {
        tg_log("the program calls MPI_Init, but --mpi agent has already used this rank's only one; "
               "%s",
               control->profiler ? "start MPI before the profile" : "run it with --mpi program");
        exit(TG_FAILED); /* the alternative is a hang */
    }
    tg_call_show(name);
    return tg_now();
}

static bool is_the_launched_job(const struct tg_control *control)
{
    if (!tg_mpi_resolve()) {
        if (control->launch.rank == 0 && !control->waiting)
            tg_log("the program's MPI is not Open MPI, so its MPI calls are not recorded");
        return false;
    }
    int rank, size;
    tg_mpi.Comm_rank(tg_mpi.comm_world, &rank);
    tg_mpi.Comm_size(tg_mpi.comm_world, &size);
    if (size != control->launch.world_size && rank == 0 && !control->waiting)
        tg_log("MPI has %d ranks where the launcher's variables say %d, so MPI calls are not recorded", size,
               control->launch.world_size);
    return size == control->launch.world_size;
}

static void follow(const struct tg_control *control)
{
    mpi_process = getpid();
    tg_mpi.Query_thread(&thread_level);
    if (control->settings.sources & TG_SOURCE_MPI)
        tg_calls_follow(true);
    int key;
    tg_mpi.Comm_create_keyval(do_not_copy, on_finalize, &key, NULL);
    tg_mpi.Comm_set_attr(tg_mpi.comm_self, key, NULL);
}

/* Across nodes nobody could give up safely: another node's ranks might be waiting in MPI already. */
static bool all_ranks_will_come(struct tg_control *control)
{
    if (control->launch.local_size != control->launch.world_size)
        return true;
    control->link.rendezvous_deadline = tg_now() + RENDEZVOUS_TIMEOUT;
    return tg_await_rendezvous(control);
}

static void host(struct tg_control *control)
{
    int64_t start = tg_now();
    if (!gather_was_tried && control->launch.world_size > 1 && all_ranks_will_come(control) &&
        (gather = tg_gather_start(control, false))) {
        tg_turns.next_at = 0;
        tg_session_drive_gather = drive_gather;
        tg_record_overhead("tracegather clock sync", start);
    }
    gather_was_tried = true;
    if (control->profiler)
        start_thread_if_free();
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
    if (!control->waiting)
        host(control);
    tg_call_show(TG_NO_CALL);
    errno = saved_errno;
    return result;
}

void tg_engine_follow_late(void)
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

void tg_engine_start_late(void)
{
    /* A forked child has a copy of MPI's state, and no place in it. */
    if (mpi_process != getpid())
        return;
    tg_calls_follow(tg_session->settings.sources & TG_SOURCE_MPI);
    if (tg_session->launch.offers_mpi)
        host(tg_session);
}

/* Another tool's MPI_Init may call Fortran's, which leads back here. The second entry must not go to that
 * tool again. */
static bool is_starting;

static void *hidden_start(const char *profiling_name)
{
    void *own = is_starting ? tg_mpi_find(profiling_name) : NULL;
    return own ? own : tg_mpi_next(profiling_name + 1);
}

TG_EXPORT int MPI_Init(int *argc, char ***argv)
{
    __typeof__(MPI_Init) *real = (__typeof__(MPI_Init) *)hidden_start("PMPI_Init");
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
    __typeof__(MPI_Init_thread) *real = (__typeof__(MPI_Init_thread) *)hidden_start("PMPI_Init_thread");
    if (is_starting)
        return real(argc, argv, required, provided);
    int64_t start = before_init(TG_CALL_MPI_Init_thread);
    is_starting = true;
    int result = real(argc, argv, required, provided);
    is_starting = false;
    return after_init(TG_CALL_MPI_Init_thread, start, result);
}
