/* The MPI transport of a team (work/team_link.h). It is a module of its own, which the command loads only
 * under a launcher, so the command does not link MPI. */
#include "work/team_link.h"

#include <mpi.h>
#include <time.h>

#include "core/array.h"
#include "core/clock.h"

enum {
    LARGEST_MESSAGE = 1 << 30,
    BUSY_TESTS = 1000,
};

static void start(int *member, int *size)
{
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, member);
    MPI_Comm_size(MPI_COMM_WORLD, size);
}

/* MPI_Wait alone would keep a core from the threads that do the work. */
static void sleep_until_done(MPI_Request request)
{
    struct timespec pause = tg_timespec(200 * TG_MICROSECOND);
    for (int done, tests = 0; MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE), !done;)
        if (tests < BUSY_TESTS)
            tests++;
        else
            nanosleep(&pause, NULL);
}

static void send_to(int to, const void *data, size_t size)
{
    for (size_t done = 0; done < size; done += LARGEST_MESSAGE) {
        MPI_Request request;
        MPI_Isend((const char *)data + done, (int)TG_MIN(size - done, LARGEST_MESSAGE), MPI_BYTE, to, 0,
                  MPI_COMM_WORLD, &request);
        sleep_until_done(request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void receive_from(int from, void *data, size_t size)
{
    for (size_t done = 0; done < size; done += LARGEST_MESSAGE) {
        MPI_Request request;
        MPI_Irecv((char *)data + done, (int)TG_MIN(size - done, LARGEST_MESSAGE), MPI_BYTE, from, 0,
                  MPI_COMM_WORLD, &request);
        sleep_until_done(request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void finish(void)
{
    MPI_Finalize();
}

__attribute__((visibility("default")))
const struct tg_team_link tg_team_link = {start, send_to, receive_from, finish};
