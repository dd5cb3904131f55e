/* MPI programs that hang, each in another way. The argument chooses one. Every rank first takes three good
 * steps, and then writes the file stuck.RANK. */
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int rank, size, values[1 << 16];

static void load_for_ever(void)
{
    nvtxRangePushA("data_load");
    for (;;)
        pause();
}

static void all_reduce(int count, MPI_Comm comm)
{
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm);
}

/* Rank 2 holds up rank 0 in their own communicator, and both hold up the rest. */
static void in_a_subgroup(void)
{
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    if (rank == 2)
        load_for_ever();
    all_reduce(1, half);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void polling(void)
{
    MPI_Request request;
    if (rank == 2)
        load_for_ever();
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; !done; usleep(1000))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

/* A ring's halo exchange, which every rank takes as far as it can while rank 2 is away. */
static void halo(void)
{
    for (int iteration = 0;; iteration++) {
        MPI_Request requests[4];
        if (rank == 2 && iteration == 5)
            load_for_ever();
        for (int neighbor = 0; neighbor < 2; neighbor++) {
            int peer = (rank + (neighbor ? 1 : size - 1)) % size;
            MPI_Irecv(values + neighbor, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[neighbor]);
            MPI_Isend(&rank, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[2 + neighbor]);
        }
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    }
}

/* The root leaves its broadcast at once, so only its history shows the mistake. */
static void other_call(void)
{
    if (rank == 2)
        MPI_Bcast(values, 1, MPI_INT, 2, MPI_COMM_WORLD);
    else
        MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 2)
        load_for_ever();
}

static void other_root(void)
{
    MPI_Bcast(values, 2, MPI_INT, rank == 2 ? 3 : 2, MPI_COMM_WORLD);
}

static void receive_cycle(void)
{
    if (rank < 3)
        MPI_Recv(values, 1, MPI_INT, (rank + 1) % 3, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void send_cycle(void)
{
    MPI_Send(values, sizeof values / sizeof *values, MPI_INT, rank ^ 1, 0, MPI_COMM_WORLD);
}

static void any_source(void)
{
    if (rank == 2)
        load_for_ever();
    MPI_Recv(values, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void early_finalize(void)
{
    if (rank != 2)
        all_reduce(1, MPI_COMM_WORLD);
}

static void late_finalize(void)
{
    if (rank == 2)
        load_for_ever();
}

static void receive_from(int peer, MPI_Request *request)
{
    MPI_Irecv(values, 0, MPI_INT, peer, 0, MPI_COMM_WORLD, request);
}

/* In the next three programs, rank 1 sends its messages and then waits for rank 0, which lacks only rank
 * 2's message. */
static void unless_rank_0(int messages)
{
    if (rank == 2)
        load_for_ever();
    for (int i = 0; rank == 1 && i < messages; i++)
        MPI_Send(values, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Recv(values, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void many_requests(void)
{
    MPI_Request requests[100];
    unless_rank_0(99);
    for (int i = 0; i < 100; i++)
        receive_from(i < 99 ? 1 : 2, &requests[i]);
    MPI_Waitall(100, requests, MPI_STATUSES_IGNORE);
}

static void posted_ahead(void)
{
    MPI_Request requests[3];
    unless_rank_0(1);
    for (int i = 0; i < 3; i++)
        receive_from(i == 1 ? 2 : 1, &requests[i]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void test_each(void)
{
    MPI_Request requests[2];
    unless_rank_0(1);
    receive_from(2, &requests[0]);
    receive_from(1, &requests[1]);
    for (int i = 0, done;; i++)
        MPI_Test(&requests[i % 2], &done, MPI_STATUS_IGNORE);
}

static void freed(void)
{
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    if (rank == 2)
        load_for_ever();
    MPI_Gather(&rank, 1, MPI_INT, values, 1, MPI_INT, 0, copy);
    MPI_Comm_free(&copy);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void *listen_for_ever(void *unused)
{
    MPI_Recv(values + 1, 1, MPI_INT, MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

static void listener(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, listen_for_ever, NULL) == 0 && rank == 2)
        load_for_ever();
    all_reduce(1, MPI_COMM_WORLD);
}

static void fence(void)
{
    MPI_Win window;
    void *memory;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    if (rank == 2)
        load_for_ever();
    MPI_Win_fence(0, window);
}

/* Rank 1 is idle too, but cannot send to its own group. */
static void across_groups(void)
{
    MPI_Comm group, both;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 2, 0, &group);
    MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, rank == 2 ? 0 : 2, 5, &both);
    if (rank != 1)
        MPI_Recv(values, 1, MPI_INT, rank == 0 ? MPI_ANY_SOURCE : 0, 0, both, MPI_STATUS_IGNORE);
    load_for_ever();
}

static void crowded(void)
{
    MPI_Comm copy = MPI_COMM_WORLD;
    for (int i = 0; i < 260; i++)
        MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    if (rank == 2)
        load_for_ever();
    all_reduce(1, copy);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {{"subgroup", in_a_subgroup},
                {"polling", polling},
                {"halo", halo},
                {"other-call", other_call},
                {"other-root", other_root},
                {"receive-cycle", receive_cycle},
                {"send-cycle", send_cycle},
                {"any-source", any_source},
                {"early-finalize", early_finalize},
                {"late-finalize", late_finalize},
                {"many", many_requests},
                {"tests", test_each},
                {"ahead", posted_ahead},
                {"freed", freed},
                {"listener", listener},
                {"fence", fence},
                {"inter", across_groups},
                {"crowded", crowded}};
    int level;
    MPI_Init_thread(&argc, &argv,
                    argc > 1 && strcmp(argv[1], "listener") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; step < 3; step++) {
        nvtxRangePushA("step");
        all_reduce(1, MPI_COMM_WORLD);
        nvtxRangePop();
    }
    nvtxRangePushA("step");
    char path[32];
    snprintf(path, sizeof path, "stuck.%d", rank);
    FILE *file = fopen(path, "w");
    if (!file || fprintf(file, "%d", getpid()) < 0 || fclose(file) != 0)
        return 1;
    for (size_t i = 0; argc > 1 && i < sizeof ways / sizeof *ways; i++)
        if (strcmp(argv[1], ways[i].name) == 0)
            ways[i].run();
    return MPI_Finalize();
}
