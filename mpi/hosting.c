#include "hosting.h"

#include <errno.h>
#include <unistd.h>

#include "call.h"
#include "core/clock.h"
#include "core/log.h"
#include "gather.h"
#include "record/windows.h"

/* Shorter turns are within the noise of an MPI call, and are not recorded. */
#define NOTICEABLE (20 * TG_MICROSECOND)

static struct tg_gather *gather;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int64_t next_turn_at = INT64_MAX;

static void drive_gather(void)
{
    if (pthread_mutex_trylock(&turn) != 0)
        return;
    int saved_errno = errno;
    next_turn_at = gather ? tg_gather_poll(gather) : INT64_MAX;
    errno = saved_errno;
    pthread_mutex_unlock(&turn);
}

void tg_hosting_take_turn(int64_t now)
{
    if (now < atomic_load_explicit(&next_turn_at, memory_order_relaxed) || !tg_session_drive_gather)
        return;
    drive_gather();
    if (tg_now() - now >= NOTICEABLE)
        tg_record_overhead("tracegather gather", now);
}

/* MPI deletes the attributes of MPI_COMM_SELF first thing in MPI_Finalize, whichever language calls it, and
 * ours last of all, after the program's own clean-up. */
static int on_finalize(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    tg_calls_follow(false);
    if (!tg_session_drive_gather)
        return MPI_SUCCESS;
    tg_session_drive_gather = NULL;
    tg_windows_stop(tg_session);
    pthread_mutex_lock(&turn);
    tg_gather_finish(gather);
    gather = NULL;
    pthread_mutex_unlock(&turn);
    return MPI_SUCCESS;
}

static int do_not_copy(MPI_Comm comm, int key, void *state, void *value, void *copy, int *copied)
{
    (void)comm, (void)key, (void)state, (void)value, (void)copy;
    *copied = 0;
    return MPI_SUCCESS;
}

static int64_t before_init(void)
{
    /* Claimed before the session starts, since that is what a waiting courier listens for. */
    if (tg_session)
        tg_slot_claim_mpi(tg_session, TG_HOST_PROGRAM);
    struct tg_slot *slot = tg_session_start();
    if (slot && !tg_slot_claim_mpi(slot, TG_HOST_PROGRAM)) {
        tg_log("the program calls MPI_Init, but --mpi agent has already used this rank's only one; "
               "run it with --mpi program");
        exit(TG_FAILED); /* the alternative is a hang */
    }
    return tg_now();
}

static bool is_the_launched_job(const struct tg_slot *slot)
{
    if (!tg_mpi_resolve()) {
        if (slot->launch.rank == 0)
            tg_log("the program's MPI is not Open MPI, so its MPI calls are not recorded");
        return false;
    }
    int rank, size;
    tg_mpi.Comm_rank(tg_mpi.comm_world, &rank);
    tg_mpi.Comm_size(tg_mpi.comm_world, &size);
    if (size != slot->launch.world_size && rank == 0)
        tg_log("MPI has %d ranks where the launcher's variables say %d, so MPI calls are not recorded", size,
               slot->launch.world_size);
    return size == slot->launch.world_size;
}

static int after_init(const char *name, int64_t start, int result)
{
    struct tg_slot *slot = tg_session;
    if (result != MPI_SUCCESS || !slot || !is_the_launched_job(slot))
        return result;
    int saved_errno = errno;
    int64_t initialised = tg_now();
    if (slot->settings.sources & TG_SOURCE_MPI) {
        tg_calls_follow(true);
        tg_record_event(tg_windows_position_at(slot, start), &(struct tg_new_event){.kind = TG_MPI_CALL,
                                                                                    .flags = TG_EVENT_SETUP,
                                                                                    .label = {name},
                                                                                    .start = start,
                                                                                    .end = initialised});
    }
    int key;
    tg_mpi.Comm_create_keyval(do_not_copy, on_finalize, &key, NULL);
    tg_mpi.Comm_set_attr(tg_mpi.comm_self, key, NULL);
    if (slot->launch.world_size > 1 && (gather = tg_gather_start(slot, false))) {
        next_turn_at = 0;
        tg_session_drive_gather = drive_gather;
        tg_record_overhead("tracegather clock sync", initialised);
    }
    errno = saved_errno;
    return result;
}

TG_EXPORT int MPI_Init(int *argc, char ***argv)
{
    __typeof__(MPI_Init) *real = (__typeof__(MPI_Init) *)tg_mpi_next("MPI_Init");
    int64_t start = before_init();
    return after_init("MPI_Init", start, real(argc, argv));
}

TG_EXPORT int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    __typeof__(MPI_Init_thread) *real = (__typeof__(MPI_Init_thread) *)tg_mpi_next("MPI_Init_thread");
    int64_t start = before_init();
    return after_init("MPI_Init_thread", start, real(argc, argv, required, provided));
}
