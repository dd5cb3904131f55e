/* meetings WAY LATE_RANK [STEPS]: two ranks work, and then meet in one of the ways below. The late rank works
 * nine times as long. The work is sleep, and the delay dwarfs a wait for a core, so that a busy machine
 * changes little. */
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if MPI_VERSION < 4 && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#else
#define HAS_MPI_4
#endif

#define WORLD MPI_COMM_WORLD

enum {
    STEPS = 12,
    MICROSECONDS_OF_WORK = 10000,
};

static int rank, late, in, out, *memory;
static MPI_Win win;
static MPI_Request request;

static void work(void)
{
    usleep(MICROSECONDS_OF_WORK * (rank == late ? 9 : 1));
}

static void in_fence(void)
{
    work();
    MPI_Put(&out, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
}

static void in_epoch(void)
{
    MPI_Group world, other;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_excl(world, 1, &rank, &other);
    work();
    MPI_Win_post(other, 0, win);
    MPI_Win_start(other, 0, win);
    MPI_Put(&out, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    MPI_Group_free(&other);
    MPI_Group_free(&world);
}

/* Rank 1 works while it holds the lock that rank 0 then asks for. */
static void at_lock(void)
{
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(&in, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
        MPI_Win_flush(0, win);
    }
    MPI_Barrier(WORLD);
    work();
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Put(&out, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_unlock(0, win);
    MPI_Barrier(WORLD);
}

static void in_file(void)
{
    MPI_File file;
    work();
    MPI_File_open(WORLD, "../checkpoint", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 4 * (MPI_Offset)rank, &out, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void in_persistent(void)
{
    work();
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The start comes before the work, so only the partition's readiness is late. */
static void in_partitions(void)
{
#ifdef HAS_MPI_4
    MPI_Start(&request);
    work();
    if (rank == 1)
        MPI_Pready(0, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
#endif
}

static void in_spin(void)
{
    work();
    MPI_Irecv(&in, 1, MPI_INT, 1 - rank, 0, WORLD, &request);
    MPI_Send(&out, 1, MPI_INT, 1 - rank, 0, WORLD);
    for (int done = 0; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void in_naps(void)
{
    work();
    MPI_Irecv(&in, 1, MPI_INT, 1 - rank, 0, WORLD, &request);
    MPI_Send(&out, 1, MPI_INT, 1 - rank, 0, WORLD);
    for (int done; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;)
        usleep(1000);
}

/* The ranks count their steps in each other's windows, and watch their own. */
static void announce_step(void)
{
    work();
    out++;
    MPI_Accumulate(&out, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, MPI_REPLACE, win);
    MPI_Win_flush(1 - rank, win);
}

static void at_flag(void)
{
    announce_step();
    while (*(volatile int *)memory < out)
        MPI_Win_sync(win);
}

static void at_fetched_flag(void)
{
    announce_step();
    while (in < out) {
        MPI_Fetch_and_op(NULL, &in, MPI_INT, rank, 0, MPI_NO_OP, win);
        MPI_Win_flush(rank, win);
    }
}

static int query(void *state, MPI_Status *status)
{
    (void)state;
    MPI_Status_set_elements(status, MPI_BYTE, 0);
    return MPI_Status_set_cancelled(status, 0);
}

static int release(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int cancel(void *state, int is_complete)
{
    (void)is_complete;
    return release(state);
}

static void *meet_behind_the_scenes(void *generalized)
{
    PMPI_Barrier(WORLD);
    MPI_Grequest_complete(*(MPI_Request *)generalized);
    return NULL;
}

/* A generalized request says nothing of what it waits for. */
static void unseen(void)
{
    pthread_t thread;
    work();
    MPI_Grequest_start(query, release, cancel, NULL, &request);
    MPI_Request copy = request;
    pthread_create(&thread, NULL, meet_behind_the_scenes, &copy);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
}

static int has_flag(void (*step)(void))
{
    return step == at_flag || step == at_fetched_flag;
}

static int has_window(void (*step)(void))
{
    return step == in_fence || step == in_epoch || step == at_lock || has_flag(step);
}

static void prepare(void (*step)(void))
{
    if (has_window(step))
        MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &memory, &win);
    if (has_flag(step)) {
        *memory = 0;
        MPI_Win_lock_all(0, win);
        MPI_Barrier(WORLD);
    }
    if (step == in_fence)
        MPI_Win_fence(0, win);
    if (step == in_persistent)
        MPI_Allreduce_init(&out, &in, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
#ifdef HAS_MPI_4
    if (step == in_partitions && rank == 1)
        MPI_Psend_init(&out, 1, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    if (step == in_partitions && rank == 0)
        MPI_Precv_init(&in, 1, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
#endif
}

#ifdef HAS_MPI_4
/* After their work in the second session, the ranks meet only at its end. */
static void in_two_sessions(void)
{
    for (int i = 0; i < 2; i++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm comm;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, i ? "second" : "first", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Comm_rank(comm, &rank);
        for (int step = 0; step < STEPS / 2; step++)
            work();
        if (i == 0)
            MPI_Barrier(comm);
        MPI_Group_free(&group);
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
    }
}
#endif

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*step)(void);
    } ways[] = {{"fence", in_fence},
                {"epoch", in_epoch},
                {"lock", at_lock},
                {"file", in_file},
                {"persistent", in_persistent},
                {"partitions", in_partitions},
                {"spin", in_spin},
                {"naps", in_naps},
                {"flag", at_flag},
                {"fetched-flag", at_fetched_flag},
                {"unseen", unseen},
                {"finalize", work}};
    late = (int)strtol(argv[2], NULL, 10);
#ifdef HAS_MPI_4
    if (strcmp(argv[1], "sessions") == 0) {
        in_two_sessions();
        return 0;
    }
#endif
    size_t way = 0;
    while (way + 1 < sizeof ways / sizeof *ways && strcmp(argv[1], ways[way].name) != 0)
        way++;
    void (*step)(void) = ways[way].step;
    int provided;
    MPI_Init_thread(&argc, &argv, step == unseen ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    prepare(step);
    for (long left = argc > 3 ? strtol(argv[3], NULL, 10) : STEPS; left > 0; left--)
        step();
    if (has_flag(step))
        MPI_Win_unlock_all(win);
    if (has_window(step))
        MPI_Win_free(&win);
    if (step == in_persistent || step == in_partitions)
        MPI_Request_free(&request);
    return MPI_Finalize();
}
