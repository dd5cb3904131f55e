/* Makes every one-sided call, on three ranks. Each rank accesses the next, and sizes tell the calls apart. */
#include <mpi.h>
#include <stdio.h>

static int memory[64], out[64], in[64];

static MPI_Group group_of(int rank)
{
    MPI_Group world, one;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &rank, &one);
    MPI_Group_free(&world);
    return one;
}

static void with_fences(MPI_Win win, int next)
{
    MPI_Win_fence(0, win);
    MPI_Put(out, 1, MPI_INT, next, 0, 1, MPI_INT, win);
    MPI_Get(in, 2, MPI_INT, next, 1, 2, MPI_INT, win);
    MPI_Accumulate(out, 3, MPI_INT, next, 3, 3, MPI_INT, MPI_SUM, win);
    MPI_Put(out, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
}

static void with_epochs(MPI_Win win, int previous, int next)
{
    MPI_Group origin = group_of(previous), target = group_of(next);
    for (int tests = 0; tests < 2; tests++) {
        MPI_Win_post(origin, 0, win);
        MPI_Win_start(target, 0, win);
        MPI_Put(out, 4, MPI_INT, next, 8, 4, MPI_INT, win);
        MPI_Win_complete(win);
        for (int done = 0; tests && !done;)
            MPI_Win_test(win, &done);
        if (!tests)
            MPI_Win_wait(win);
    }
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

static void with_locks(MPI_Win win, int next)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    MPI_Get_accumulate(out, 5, MPI_INT, in, 5, MPI_INT, next, 12, 5, MPI_INT, MPI_SUM, win);
    MPI_Win_flush(next, win);
    MPI_Fetch_and_op(out, in, MPI_INT, next, 17, MPI_NO_OP, win);
    MPI_Win_flush_local(next, win);
    MPI_Compare_and_swap(out, out + 1, in + 1, MPI_INT, next, 18, win);
    MPI_Win_unlock(next, win);
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Win_lock_all(0, win);
    MPI_Rput(out, 6, MPI_INT, next, 20, 6, MPI_INT, win, &requests[0]);
    MPI_Rget(in, 7, MPI_INT, next, 26, 7, MPI_INT, win, &requests[1]);
    MPI_Raccumulate(out, 8, MPI_INT, next, 33, 8, MPI_INT, MPI_SUM, win, &requests[2]);
    MPI_Rget_accumulate(out, 9, MPI_INT, in + 8, 9, MPI_INT, next, 41, 9, MPI_INT, MPI_SUM, win,
                        &requests[3]);
    MPI_Waitall(4, requests, statuses);
    MPI_Win_flush_local_all(win);
    MPI_Win_flush_all(win);
    MPI_Win_unlock_all(win);
}

int main(int argc, char **argv)
{
    int rank, *allocated;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    out[0] = 10 + rank;
    MPI_Win_allocate(sizeof memory, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &allocated, &win);
    with_fences(win, (rank + 1) % 3);
    with_epochs(win, (rank + 2) % 3, (rank + 1) % 3);
    if (rank == 0)
        printf("%d %d\n", allocated[0], allocated[8]);
    with_locks(win, (rank + 1) % 3);
    MPI_Win_free(&win);

    MPI_Win_create(memory, 16, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_free(&win);
    MPI_Win_allocate_shared(32, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &allocated, &win);
    MPI_Win_free(&win);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_free(&win);
    return MPI_Finalize();
}
