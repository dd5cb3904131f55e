/* MPI programs whose messages, waits and files are known, for the summary and the report:
 *
 *     traffic PATTERN [FILE]
 *
 * The order in which ranks arrive is forced by messages, so that it holds on a busy machine too. */
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <string.h>
#include <time.h>

enum {
    STEPS = 12,
    LARGE = 1 << 20,
};

static int rank, size;
static char out[LARGE], in[LARGE];
static const char *path;

static void linger(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
}

/* In each step, rank r sends 1000 (r + 1) bytes to the next rank, and an empty message to the one before. */
static void ring(void)
{
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int step = 0; step < STEPS; step++) {
        MPI_Request requests[4];
        nvtxRangePushA("step");
        MPI_Irecv(in, LARGE / 2, MPI_CHAR, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(in + LARGE / 2, 8, MPI_CHAR, next, 2, MPI_COMM_WORLD, &requests[1]);
        MPI_Isend(out, 250 * (rank + 1), MPI_FLOAT, next, 1, MPI_COMM_WORLD, &requests[2]);
        MPI_Isend(out, 0, MPI_CHAR, previous, 2, MPI_COMM_WORLD, &requests[3]);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        MPI_Send(out, 1, MPI_CHAR, MPI_PROC_NULL, 3, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        nvtxRangePop();
    }
}

/* Rank 1 answers only after rank 0 has asked, from within the call that awaits the answer. */
static void late_sender(void)
{
    if (rank == 0) {
        MPI_Sendrecv(out, 0, MPI_CHAR, 1, 0, in, LARGE, MPI_CHAR, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return;
    }
    MPI_Recv(in, 0, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    linger();
    MPI_Send(out, LARGE, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
}

/* Rank 1 receives only after it has seen that rank 0 is sending. */
static void late_receiver(void)
{
    if (rank == 0) {
        MPI_Ssend(out, LARGE, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
        return;
    }
    MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    linger();
    MPI_Recv(in, LARGE, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Rank 0 puts 100 bytes, accumulates 40, gets 3000, and puts 7 more in an epoch that rank 1 exposes. */
static void one_sided(void)
{
    MPI_Win window;
    MPI_Group world, other;
    char *memory;
    MPI_Win_allocate(8192, 1, MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&memory, &window);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &rank, &other);
    MPI_Win_fence(0, window);
    if (rank == 0) {
        MPI_Put(out, 100, MPI_CHAR, 1, 0, 100, MPI_CHAR, window);
        MPI_Accumulate(out, 10, MPI_INT, 1, 1024, 10, MPI_INT, MPI_SUM, window);
        MPI_Get(in, 3000, MPI_CHAR, 1, 2048, 3000, MPI_CHAR, window);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    if (rank == 0) {
        MPI_Win_start(other, 0, window);
        MPI_Put(out, 7, MPI_CHAR, 1, 0, 7, MPI_CHAR, window);
        MPI_Win_complete(window);
    } else {
        MPI_Win_post(other, 0, window);
        MPI_Win_wait(window);
    }
    MPI_Win_free(&window);
}

/* All ranks write 4096 bytes together. Rank 1 then writes 100 more, and reads 500 twice without blocking. */
static void files(void)
{
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, (MPI_Offset)4096 * rank, out, 1024, MPI_FLOAT, MPI_STATUS_IGNORE);
    if (rank == 1) {
        MPI_Request requests[2];
        MPI_File_write_at(file, (MPI_Offset)4096 * size, out, 100, MPI_CHAR, MPI_STATUS_IGNORE);
        MPI_File_iread_at(file, 4096, in, 500, MPI_CHAR, &requests[0]);
        MPI_File_iread_at(file, 5000, in + 500, 500, MPI_CHAR, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    }
    MPI_File_close(&file);
}

static void polls(void)
{
    int found;
    for (int i = 0; i < 50000; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } patterns[] = {{"ring", ring},
                    {"late-sender", late_sender},
                    {"late-receiver", late_receiver},
                    {"one-sided", one_sided},
                    {"files", files},
                    {"polls", polls}};
    size_t chosen = 0, count = sizeof patterns / sizeof *patterns;
    while (chosen < count && (argc < 2 || strcmp(argv[1], patterns[chosen].name) != 0))
        chosen++;
    if (chosen == count)
        return 2;
    path = argv[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    patterns[chosen].run();
    MPI_Finalize();
    return 0;
}
