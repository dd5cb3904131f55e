/* Heat flows along a rod that is divided among the ranks, and one rank has a fault. Nothing is annotated.
 *
 *     heat FAULT RANK STEPS SWEEPS SIZE
 *
 * A step is SWEEPS sweeps over the rank's cells. tests/end_to_end/planted.py lists the faults, with the unit
 * of each one's SIZE. Rank 0 prints the CPU seconds of its loop. wave.f90 and descent.py are its siblings. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CELLS 1024
#define MAX_THREADS 64
#define BLOCK_BYTES 65536

static int rank, ranks;
static double rods[MAX_THREADS][CELLS + 2];

static struct {
    pthread_mutex_t lock;
    sem_t is_stale, is_locked;
    long refresh_us, lookups;
} table = {PTHREAD_MUTEX_INITIALIZER};

static void fail(const char *what)
{
    perror(what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void exchange_halos(double *rod)
{
    int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    MPI_Sendrecv(&rod[1], 1, MPI_DOUBLE, left, 0, &rod[CELLS + 1], 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(&rod[CELLS], 1, MPI_DOUBLE, right, 1, &rod[0], 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

static double total_energy(const double *rod)
{
    double energy = 0;
    for (int cell = 1; cell <= CELLS; cell++)
        energy += rod[cell];
    MPI_Allreduce(MPI_IN_PLACE, &energy, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return energy;
}

static void relax(double *rod, long sweeps)
{
    for (long sweep = 0; sweep < sweeps; sweep++)
        for (int cell = 1; cell <= CELLS; cell++)
            rod[cell] = 0.49 * (rod[cell - 1] + rod[cell + 1]) + 1;
}

static void refine_mesh(double *rod, long sweeps)
{
    for (long sweep = 0; sweep < sweeps; sweep++)
        for (int cell = 1; cell <= CELLS; cell++)
            rod[cell] = 0.48 * (rod[cell - 1] + rod[cell + 1]) + 2;
}

static void await_input(long microseconds)
{
    struct timespec time = {microseconds / 1000000, microseconds % 1000000 * 1000};
    if (nanosleep(&time, NULL) != 0)
        fail("nanosleep");
}

static void *refresh_table(void *unused)
{
    while (sem_wait(&table.is_stale) == 0) {
        pthread_mutex_lock(&table.lock);
        sem_post(&table.is_locked);
        usleep(table.refresh_us);
        pthread_mutex_unlock(&table.lock);
    }
    return unused;
}

static void start_refresher(long refresh_us)
{
    pthread_t thread;
    table.refresh_us = refresh_us;
    sem_init(&table.is_stale, 0, 0);
    sem_init(&table.is_locked, 0, 0);
    if (pthread_create(&thread, NULL, refresh_table, NULL) != 0)
        fail("pthread_create");
}

static void look_up_table(void)
{
    sem_post(&table.is_stale);
    sem_wait(&table.is_locked);
    pthread_mutex_lock(&table.lock);
    table.lookups++;
    pthread_mutex_unlock(&table.lock);
}

static void write_checkpoint(long blocks)
{
    static char block[BLOCK_BYTES] = {1};
    int file = open("checkpoint", O_WRONLY | O_CREAT, 0600);
    for (long written = 0; written < blocks; written++)
        if (write(file, block, sizeof block) != sizeof block)
            fail("write");
    if (fsync(file) != 0 || close(file) != 0)
        fail("checkpoint");
}

static void append_to_log(long lines)
{
    int file = open("log", O_WRONLY | O_CREAT | O_APPEND, 0600);
    for (long line = 0; line < lines; line++)
        if (dprintf(file, "line %ld\n", line) < 0 || fsync(file) != 0)
            fail("log");
    if (close(file) != 0)
        fail("close");
}

/* The threads spin at their barrier, as those of a BLAS do. That is cheap only while each has a core. */
static void relax_in_pool(long sweeps, int threads)
{
    atomic_int arrived = 0;
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; thread++) {
        relax(rods[thread], sweeps / threads);
        arrived++;
        while (arrived < threads)
            continue;
    }
}

static void relax_in_team(long sweeps, long refinements)
{
#pragma omp parallel for num_threads(2)
    for (int thread = 0; thread < 2; thread++) {
        relax(rods[thread], sweeps / 2);
        if (thread == 1)
            refine_mesh(rods[thread], refinements);
    }
}

/* The size is 0 on a healthy rank. */
static void advance(const char *fault, long sweeps, long size)
{
    if (strcmp(fault, "openmp") == 0)
        relax_in_team(sweeps, size);
    else if (strcmp(fault, "threads") == 0 && size > 0)
        relax_in_pool(sweeps, size < MAX_THREADS ? (int)size : MAX_THREADS);
    else
        relax(rods[0], strcmp(fault, "load") == 0 ? sweeps + size : sweeps);
    if (size == 0)
        return;
    if (strcmp(fault, "work") == 0)
        refine_mesh(rods[0], size);
    else if (strcmp(fault, "sleep") == 0)
        await_input(size);
    else if (strcmp(fault, "lock") == 0)
        look_up_table();
    else if (strcmp(fault, "io") == 0)
        write_checkpoint(size);
    else if (strcmp(fault, "log") == 0)
        append_to_log(size);
}

int main(int argc, char **argv)
{
    if (argc != 6) {
        fputs("usage: heat FAULT RANK STEPS SWEEPS SIZE\n", stderr);
        return 2;
    }
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const char *fault = argv[1];
    long steps = atol(argv[3]), sweeps = atol(argv[4]), size = rank == atol(argv[2]) ? atol(argv[5]) : 0;
    if (strcmp(fault, "lock") == 0)
        start_refresher(size);

    double energy = 0;
    clock_t began = clock();
    for (long step = 0; step < steps; step++) {
        exchange_halos(rods[0]);
        advance(fault, sweeps, size);
        energy = total_energy(rods[0]);
    }
    if (rank == 0)
        printf("%f s, energy %g\n", (double)(clock() - began) / CLOCKS_PER_SEC, energy);
    MPI_Finalize();
    return 0;
}
