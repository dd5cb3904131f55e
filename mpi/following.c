#include "following.h"

#include "datatypes.h"

struct tg_calls tg_calls = {.lock = PTHREAD_MUTEX_INITIALIZER};

void tg_calls_follow(bool follow)
{
    if (follow && !tg_calls.following)
        tg_datatypes_learn();
    tg_calls.step_call = follow ? tg_mpi_call_named(tg_session->settings.step_range) : TG_NO_CALL;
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
