/* Wraps the calls that start and end MPI. Between MPI_Init and MPI_Finalize, the program's MPI calls are
 * recorded and the progress engine (engine.h) carries the gather. A session is recorded too, but starts no
 * gather: MPI_Session_init is not collective, so the ranks cannot meet in it. */
#include <errno.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "front/claim.h"
#include "front/rebind.h"
#include "requests.h"
#include "runtime/control/windows.h"
#include "runtime/session.h"

static pid_t mpi_process; /* It is 0 before MPI_Init and after MPI_Finalize. */

/* The program's sessions. They are few, and made and ended under the lock of the calls. */
static struct session {
    MPI_Session handle;
    struct session *next;
} * sessions;

static void follow_while_mpi_runs(void)
{
    tg_comm_session = !mpi_process && sessions ? &sessions->handle : NULL;
    tg_calls_follow((mpi_process || sessions) && tg_session->settings.sources & TG_SOURCE_MPI);
}

static void add_finalize(struct tg_call *call)
{
    struct tg_comm *job = tg_comm_of_job();
    struct tg_operation end = tg_collective(TG_FINALIZE, TG_NONE, 0);
    end.sequence = job->collectives++; /* Sessions can start MPI again. */
    tg_operation_run(call, job, end, NULL);
}

/* The event of MPI_Finalize begins after the program's own clean-up, whose calls are events themselves. */
static struct {
    struct tg_call call;
    struct tg_call_event event;
    bool is_open;
} finalize;

static void end_finalize(void)
{
    if (finalize.is_open && tg_call_returned(&finalize.call, MPI_SUCCESS))
        add_finalize(&finalize.call);
    if (finalize.is_open)
        tg_call_end(&finalize.call);
    finalize.is_open = false;
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, whichever language calls it. Ours was set
 * first, so it is deleted last. The event must be recorded before the last gather, so it ends when all ranks
 * have come. Without a gather it ends with the call. */
static int on_finalize(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    finalize.call = tg_call_begin_slowly(TG_CALL_MPI_Finalize, &finalize.event);
    finalize.is_open = true;
    mpi_process = 0;
    follow_while_mpi_runs();
    if (!tg_session_drive_gather)
        return MPI_SUCCESS;

    if (!finalize.call.followed)
        tg_call_show(TG_CALL_MPI_Finalize);
    tg_engine_await_all_ranks();
    end_finalize();
    tg_call_show(TG_CALL_MPI_Finalize);
    tg_engine_finish();
    tg_call_show(TG_NO_CALL);
    return MPI_SUCCESS;
}

static int wrap_MPI_Finalize(void)
{
    /* The event is recorded deep within MPI, so its site is found here. */
    finalize.event.caller.address = tg_site_of(TG_CALLER);
    int result = ((int (*)(void))tg_mpi_next("MPI_Finalize"))();
    end_finalize();
    return result;
}
TG_REGISTER_WRAPPER(TG_ABI, MPI_Finalize, wrap_MPI_Finalize);

static int do_not_copy(MPI_Comm comm, int key, void *state, void *value, void *copy, int *copied)
{
    (void)comm, (void)key, (void)state, (void)value, (void)copy;
    *copied = 0;
    return MPI_SUCCESS;
}

static int64_t before_init(enum tg_call_name name)
{
    struct tg_control *control = tg_mpi_claim();
    tg_call_show(name);
    if (control && !control->setup.is_waiting)
        tg_engine_announce(control);
    return tg_now();
}

static bool can_use_mpi(const struct tg_control *control)
{
    if (tg_mpi_resolve())
        return true;
    tg_mpi_report_unknown(control);
    return false;
}

static bool has_launched_size(const struct tg_control *control, bool is_first_rank, int size)
{
    if (size != control->launch.world_size && is_first_rank && !control->setup.is_waiting)
        tg_log("MPI has %d ranks where the launcher's variables say %d, so MPI calls are not recorded", size,
               control->launch.world_size);
    return size == control->launch.world_size;
}

static bool is_the_launched_job(const struct tg_control *control)
{
    if (!can_use_mpi(control))
        return false;
    int rank, size;
    tg_mpi.Comm_rank(tg_mpi.comm_world, &rank);
    tg_mpi.Comm_size(tg_mpi.comm_world, &size);
    return has_launched_size(control, rank == 0, size);
}

static void follow_world(void)
{
    follow_while_mpi_runs();
    /* Communicators with the same members get their ids by the order in which they are first seen, so all
     * ranks must see these two first. */
    if (tg_calls.following) {
        tg_comm_of(tg_mpi.comm_world);
        tg_comm_of(tg_mpi.comm_self);
    }
}

static void follow(void)
{
    mpi_process = getpid();
    tg_calls.threaded |= tg_engine_learn_thread_level() == MPI_THREAD_MULTIPLE;
    follow_world();
    int key;
    tg_mpi.Comm_create_keyval(do_not_copy, on_finalize, &key, NULL);
    tg_mpi.Comm_set_attr(tg_mpi.comm_self, key, NULL);
}

/* It is the site of the call that is starting MPI. */
static uintptr_t start_site;

/* Only the first call that starts MPI is set-up, before which the analysis does not look. */
static void record_start(const struct tg_control *control, enum tg_call_name name, int64_t start)
{
    static bool has_started;
    tg_mpi_rebind_new_objects();
    if (control->settings.sources & TG_SOURCE_MPI)
        tg_record_event(tg_windows_window_step_at(control, start),
                        &(struct tg_new_event){.kind = TG_MPI_CALL,
                                               .flags = has_started ? 0 : TG_EVENT_SETUP,
                                               .label = {tg_call_name(name)},
                                               .start = start,
                                               .end = tg_now(),
                                               .site = start_site});
    start_site = 0;
    has_started = true;
}

static int after_init(enum tg_call_name name, int64_t start, int result)
{
    struct tg_control *control = tg_session;
    if (result != MPI_SUCCESS || !control || !is_the_launched_job(control)) {
        tg_call_show(TG_NO_CALL);
        return result;
    }
    int saved_errno = errno;
    record_start(control, name, start);
    follow();
    if (!control->setup.is_waiting)
        tg_engine_start(control, true);
    tg_call_show(TG_NO_CALL);
    errno = saved_errno;
    return result;
}

/* Follows the calls of a program whose MPI_Init our wrappers have not seen. */
static void follow_late(void)
{
    int finalized = 1;
    if (mpi_process || !tg_mpi_resolve())
        return;
    tg_mpi_rebind_all();
    if (tg_mpi_was_started())
        tg_mpi.Finalized(&finalized);
    if (!finalized && is_the_launched_job(tg_session))
        follow();
}

/* Starts the gather for a profile that begins after MPI_Init. The first call is collective. */
static void start_late(void)
{
    /* A forked child has a copy of MPI's state, but is no MPI process. */
    if (mpi_process != getpid())
        return;
    follow_world();
    if (tg_session->launch.offers_mpi)
        tg_engine_start(tg_session, false);
}

TG_TABLE_ROW(tg_backends)
static struct tg_backend backend = {TG_ABI, follow_late, start_late, tg_engine_lend_thread};

/* Another tool's MPI_Init may call Fortran's, which leads back here. That second call must go to MPI itself,
 * and not to the tool again. */
static bool is_starting;

static void *next_init(const char *profiling_name)
{
    void *own = is_starting ? tg_mpi_find(profiling_name) : NULL;
    return own ? own : tg_mpi_next(profiling_name + 1);
}

static int wrap_MPI_Init(int *argc, char ***argv)
{
    __typeof__(wrap_MPI_Init) *real = (__typeof__(wrap_MPI_Init) *)next_init("PMPI_Init");
    if (is_starting)
        return real(argc, argv);
    int64_t start = before_init(TG_CALL_MPI_Init);
    is_starting = true;
    int result = real(argc, argv);
    is_starting = false;
    start_site = tg_site_of(TG_CALLER);
    return after_init(TG_CALL_MPI_Init, start, result);
}

static int wrap_MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    __typeof__(wrap_MPI_Init_thread) *real =
        (__typeof__(wrap_MPI_Init_thread) *)next_init("PMPI_Init_thread");
    if (is_starting)
        return real(argc, argv, required, provided);
    int64_t start = before_init(TG_CALL_MPI_Init_thread);
    is_starting = true;
    int result = real(argc, argv, required, provided);
    is_starting = false;
    start_site = tg_site_of(TG_CALLER);
    return after_init(TG_CALL_MPI_Init_thread, start, result);
}

TG_REGISTER_WRAPPER(TG_ABI, MPI_Init, wrap_MPI_Init);
TG_REGISTER_WRAPPER(TG_ABI, MPI_Init_thread, wrap_MPI_Init_thread);

static bool spans_the_launched_job(const struct tg_control *control, MPI_Session handle)
{
    MPI_Group world;
    int size = 0;
    if (!can_use_mpi(control) || tg_mpi.Group_from_session_pset(handle, "mpi://WORLD", &world) != MPI_SUCCESS)
        return false;
    tg_mpi.Group_size(world, &size);
    tg_mpi.Group_free(&world);
    return has_launched_size(control, control->launch.rank == 0, size);
}

static int wrap_MPI_Session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session *handle)
{
    const struct tg_control *control = tg_mpi_claim();
    int64_t start = tg_now();
    int result =
        ((__typeof__(wrap_MPI_Session_init) *)tg_mpi_next("MPI_Session_init"))(info, handler, handle);
    int saved_errno = errno;
    pthread_mutex_lock(&tg_calls.lock);
    struct session *session = result == MPI_SUCCESS && control && spans_the_launched_job(control, *handle)
                                  ? malloc(sizeof *session)
                                  : NULL;
    if (session) {
        *session = (struct session){*handle, sessions};
        sessions = session;
        record_start(control, TG_CALL_MPI_Session_init, start);
        /* Each session has a thread level of its own. */
        tg_calls.threaded = true;
        follow_while_mpi_runs();
    }
    pthread_mutex_unlock(&tg_calls.lock);
    errno = saved_errno;
    return result;
}
TG_REGISTER_WRAPPER(TG_ABI, MPI_Session_init, wrap_MPI_Session_init);

/* Returns whether that was the end of MPI in this process. */
static bool forget_session(MPI_Session handle)
{
    pthread_mutex_lock(&tg_calls.lock);
    struct session **link = &sessions;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    struct session *ended = *link;
    if (ended) {
        *link = ended->next;
        follow_while_mpi_runs();
    }
    bool was_last = ended && !sessions && !mpi_process;
    pthread_mutex_unlock(&tg_calls.lock);
    free(ended);
    return was_last;
}

TG_RARE_WRAPPER(MPI_Session_finalize, (MPI_Session * handle), (handle))
{
    bool ends_mpi = handle && forget_session(*handle);
    int result = real(handle);
    /* MPI may be gone, and so cannot be asked about an error. */
    if (tg_call_returned(call, MPI_SUCCESS) && ends_mpi)
        add_finalize(call);
    tg_call_end(call);
    return result;
}
