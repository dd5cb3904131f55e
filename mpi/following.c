#include "following.h"

#include "datatypes.h"

struct tg_calls tg_calls = {.lock = PTHREAD_MUTEX_INITIALIZER};

void tg_calls_follow(bool follow)
{
    int level = MPI_THREAD_SINGLE;
    if (follow && !tg_calls.following) {
        tg_mpi.Query_thread(&level);
        tg_calls.threaded = level == MPI_THREAD_MULTIPLE;
        tg_datatypes_learn();
        /* Communicators with the same members get their ids by the order in which they are first seen, so
         * all ranks must see these two first. */
        tg_comm_of(tg_mpi.comm_world);
        tg_comm_of(tg_mpi.comm_self);
    }
    tg_calls.following = follow;
}

void tg_call_show(enum tg_call_name name)
{
    struct tg_thread *thread = tg_session ? tg_this_thread() : NULL;
    if (thread) {
        thread->live->call = name;
        thread->live->wait_count = thread->live->polling_call = 0;
        thread->live->moves++;
    }
}
