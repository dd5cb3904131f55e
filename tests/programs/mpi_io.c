/* Makes every call of MPI-IO that moves data or is collective, on two ranks, in the file that its argument
 * names. Each rank's view begins at byte 1000 * (rank + 1), and counts in integers. */
#include <mpi.h>
#include <stdio.h>

#define AWAIT(call, ...) \
    do { \
        MPI_Request request; \
        call(__VA_ARGS__, &request); \
        MPI_Wait(&request, MPI_STATUS_IGNORE); \
    } while (0)

/* The n-th access moves n integers. */
#define ACCESS(verb) \
    do { \
        MPI_File_seek(file, 0, MPI_SEEK_SET); \
        MPI_File_##verb(file, data, 1, MPI_INT, MPI_STATUS_IGNORE); \
        MPI_File_##verb##_all(file, data, 2, MPI_INT, MPI_STATUS_IGNORE); \
        AWAIT(MPI_File_i##verb, file, data, 3, MPI_INT); \
        AWAIT(MPI_File_i##verb##_all, file, data, 4, MPI_INT); \
        MPI_File_##verb##_all_begin(file, data, 5, MPI_INT); \
        MPI_File_##verb##_all_end(file, data, MPI_STATUS_IGNORE); \
        MPI_File_##verb##_at(file, 20, data, 6, MPI_INT, MPI_STATUS_IGNORE); \
        MPI_File_##verb##_at_all(file, 30, data, 7, MPI_INT, MPI_STATUS_IGNORE); \
        AWAIT(MPI_File_i##verb##_at, file, 40, data, 8, MPI_INT); \
        AWAIT(MPI_File_i##verb##_at_all, file, 50, data, 9, MPI_INT); \
        MPI_File_##verb##_at_all_begin(file, 60, data, 10, MPI_INT); \
        MPI_File_##verb##_at_all_end(file, data, MPI_STATUS_IGNORE); \
    } while (0)

#define ACCESS_SHARED(verb) \
    do { \
        MPI_File_seek_shared(file, 0, MPI_SEEK_SET); \
        MPI_File_##verb##_ordered(file, data, 11, MPI_INT, MPI_STATUS_IGNORE); \
        MPI_File_##verb##_ordered_begin(file, data, 12, MPI_INT); \
        MPI_File_##verb##_ordered_end(file, data, MPI_STATUS_IGNORE); \
        MPI_File_##verb##_shared(file, data, 13, MPI_INT, MPI_STATUS_IGNORE); \
        AWAIT(MPI_File_i##verb##_shared, file, data, 14, MPI_INT); \
        MPI_Barrier(MPI_COMM_WORLD); \
    } while (0)

static int data[100];

static void with_own_views(MPI_File file, int rank)
{
    MPI_File_set_view(file, 1000 * (MPI_Offset)(rank + 1), MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    ACCESS(write);
    MPI_File_sync(file);
    ACCESS(read);
}

static void with_the_shared_pointer(MPI_File file)
{
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    ACCESS_SHARED(write);
    ACCESS_SHARED(read);
}

int main(int argc, char **argv)
{
    int rank, count;
    MPI_File file;
    MPI_Info info;
    MPI_Status status;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Info_create(&info);
    int missing = MPI_File_open(MPI_COMM_WORLD, "missing", MPI_MODE_RDONLY, info, &file);
    MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file);
    MPI_File_preallocate(file, 16);
    MPI_File_set_info(file, info);
    MPI_File_set_atomicity(file, 0);
    with_own_views(file, rank);
    with_the_shared_pointer(file);
    MPI_File_set_size(file, 3000);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_read_at(file, 2992, data, 100, MPI_INT, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    MPI_File_close(&file);
    if (rank == 0)
        printf("%d %d\n", missing != MPI_SUCCESS, count);
    MPI_Info_free(&info);
    return MPI_Finalize();
}
