#include "engine.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "gather.h"
#include "runtime/control/helpers.h"
#include "runtime/control/rendezvous.h"
#include "runtime/control/windows.h"
#include "runtime/record.h"
#include "runtime/thread.h"
#include "symbols.h"

/* A shorter progress call is within the noise of an MPI call, so it is not recorded as overhead. */
#define NOTICEABLE (20 * TG_MICROSECOND)

/* While MPI calls come closer together than QUICK_CALLS, only one in 32 reads the clock. */
#define QUICK_CALLS (100 * TG_MICROSECOND)
#define SKIPPED_CALLS 31

#define RENDEZVOUS_TIMEOUT (5 * TG_SECOND)

static bool gather_was_tried;
static int thread_level;
static _Atomic bool has_thread;
static struct tg_gather *gather;
static pthread_mutex_t progress_lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic int tg_engine_holds;
struct tg_engine_pace tg_engine_pace = {.next_at = INT64_MAX};

static void drive_gather(void)
{
    if (tg_engine_holds > 0 || pthread_mutex_trylock(&progress_lock) != 0)
        return;
    int saved_errno = errno;
    tg_engine_pace.next_at = gather ? tg_gather_poll(gather) : INT64_MAX;
    errno = saved_errno;
    pthread_mutex_unlock(&progress_lock);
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
    atomic_store_explicit(&tg_engine_pace.calls_to_skip, calls_come_quickly ? SKIPPED_CALLS : 0,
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
    while (tg_session_drive_gather && tg_engine_pace.next_at != INT64_MAX) {
        drive_gather();
        int64_t pause = tg_engine_pace.next_at - tg_now();
        tg_sleep(pause > TG_MILLISECOND ? TG_MIN(pause, 50 * TG_MILLISECOND) : TG_MILLISECOND);
    }
    return unused;
}

static bool should_have_thread(const struct tg_control *control)
{
    struct tg_delivery_facts facts = tg_control_delivery_facts(control);
    facts.allows_threads = thread_level == MPI_THREAD_MULTIPLE;
    return tg_delivery_decide(&facts).route == TG_ROUTE_PROGRAM_THREAD;
}

static void start_thread(void)
{
    pthread_mutex_lock(&progress_lock);
    has_thread = tg_start_tracer_thread(carry_gather);
    if (has_thread)
        tg_gather_allow_blocking(gather);
    pthread_mutex_unlock(&progress_lock);
}

/* The rendezvous uses the shared file system, which may stall. So it has a thread, and the rank a deadline.
 */
static struct {
    int64_t timeout;
    _Atomic bool is_done;
} errand;

static void *enter_rendezvous(void *unused)
{
    tg_rendezvous_enter(tg_session, TG_MPI_PROGRAM_OF_RANK);
    errand.is_done = true;
    return unused;
}

static void *hold_rendezvous(void *unused)
{
    if (tg_rendezvous_hold(tg_session, errand.timeout, TG_MPI_PROGRAM_OF_RANK))
        tg_rendezvous_explain_absence(tg_session);
    errand.is_done = true;
    return unused;
}

static void run_errand(struct tg_control *control, void *(*run)(void *), int64_t timeout)
{
    if (control->states.rendezvous != TG_RENDEZVOUS_PENDING)
        return;
    errand.timeout = timeout;
    errand.is_done = false;
    if (!tg_start_tracer_thread(run))
        run(NULL);
    int64_t limit = timeout + TG_MAX(control->settings.timeout, RENDEZVOUS_TIMEOUT);
    for (struct tg_stall stall = {0}; !errand.is_done; tg_sleep(100 * TG_MICROSECOND)) {
        if (tg_stalled_for(&stall, 0) > limit) {
            tg_log("%s does not answer within --timeout, so there is no gather",
                   control->setup.rendezvous_folder.text);
            tg_states_settle_rendezvous(&control->states, TG_RENDEZVOUS_SOME_ABSENT);
            return;
        }
    }
}

void tg_engine_announce(struct tg_control *control)
{
    if (tg_control_delivery(control).program_starts_gather)
        run_errand(control, enter_rendezvous, 0);
}

static void start_gather(struct tg_control *control, bool follows_init)
{
    int64_t start = tg_now();
    if (!tg_control_delivery(control).program_starts_gather)
        return;
    /* No rank leaves MPI_Init before all have entered it, so those that are traced have announced it. */
    bool is_one_node = control->launch.local_size == control->launch.world_size;
    int64_t timeout =
        is_one_node ? RENDEZVOUS_TIMEOUT : TG_MAX(control->settings.timeout, RENDEZVOUS_TIMEOUT);
    run_errand(control, hold_rendezvous, follows_init ? 0 : timeout);
    if (control->states.rendezvous == TG_RENDEZVOUS_SOME_ABSENT)
        return;
    gather = tg_gather_start(control, false, follows_init);
    if (!gather)
        return;
    tg_engine_pace.next_at = 0;
    tg_session_drive_gather = drive_gather;
    tg_record_overhead("tracegather clock sync", start);
}

int tg_engine_learn_thread_level(void)
{
    tg_mpi.Query_thread(&thread_level);
    return thread_level;
}

void tg_engine_start(struct tg_control *control, bool follows_init)
{
    if (!gather_was_tried)
        start_gather(control, follows_init);
    gather_was_tried = true;
    if (tg_session_drive_gather && !has_thread && should_have_thread(control))
        start_thread();
}

void tg_engine_await_all_ranks(void)
{
    pthread_mutex_lock(&progress_lock);
    tg_gather_await_all_ranks(gather);
    pthread_mutex_unlock(&progress_lock);
}

void tg_engine_finish(void)
{
    tg_session_drive_gather = NULL;
    tg_windows_stop(tg_session);
    pthread_mutex_lock(&progress_lock);
    tg_gather_finish(gather);
    gather = NULL;
    pthread_mutex_unlock(&progress_lock);
}
