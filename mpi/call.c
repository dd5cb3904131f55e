#include "call.h"

#include <string.h>

#include "core/clock.h"
#include "hosting.h"

static bool following, threaded;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void tg_calls_follow(bool follow)
{
    int level = MPI_THREAD_SINGLE;
    if (follow) {
        tg_mpi.Query_thread(&level);
        threaded = level == MPI_THREAD_MULTIPLE;
        /* Learnt now, in one order on all ranks, since ids of like communicators depend on it. */
        tg_comm_of(tg_mpi.comm_world);
        tg_comm_of(tg_mpi.comm_self);
    }
    following = follow;
}

void tg_calls_lock(void)
{
    if (threaded)
        pthread_mutex_lock(&lock);
}

void tg_calls_unlock(void)
{
    if (threaded)
        pthread_mutex_unlock(&lock);
}

void tg_call_begin(struct tg_call *call, const char *name)
{
    call->name = name;
    call->followed = following;
    call->position = following ? tg_position() : 0;
    call->flags = 0;
    call->operation_count = 0;
    call->capacity = TG_COUNT(call->few);
    call->operations = call->few;
    call->start = call->position ? tg_now() : 0;
}

bool tg_call_returned(struct tg_call *call, int result)
{
    call->end = tg_now();
    call->result = result;
    if (call->followed)
        tg_calls_lock();
    /* A truncated receive has still taken its message. */
    return call->followed &&
           (result == MPI_SUCCESS || result == MPI_ERR_TRUNCATE || result == MPI_ERR_IN_STATUS);
}

static bool enlarge(struct tg_call *call)
{
    struct tg_spooled_operation *larger = calloc(4 * (size_t)call->capacity, sizeof *larger);
    if (!larger)
        return false;
    memcpy(larger, call->operations, call->capacity * sizeof *larger);
    if (call->operations != call->few)
        free(call->operations);
    call->operations = larger;
    call->capacity *= 4;
    return true;
}

void tg_call_add(struct tg_call *call, struct tg_comm *comm, struct tg_operation operation)
{
    if (call->position && call->operation_count == call->capacity && !enlarge(call)) {
        tg_record_dropped(TG_DROP_MEMORY, 1);
        call->position = 0;
    }
    if (call->position)
        call->operations[call->operation_count++] =
            (struct tg_spooled_operation){operation, comm->id, tg_comm_members(comm)};
}

int tg_call_end(struct tg_call *call)
{
    if (call->followed)
        tg_calls_unlock();
    if (call->position)
        tg_record_event(call->position, &(struct tg_new_event){.kind = TG_MPI_CALL,
                                                               .flags = call->flags,
                                                               .label = {call->name},
                                                               .start = call->start,
                                                               .end = call->end,
                                                               .operations = call->operations,
                                                               .operation_count = call->operation_count});
    if (call->operations != call->few)
        free(call->operations);
    tg_hosting_take_turn(call->end);
    return call->result;
}

int64_t tg_bytes_of(int count, MPI_Datatype type)
{
    MPI_Count size = 0;
    if (count > 0)
        tg_mpi.Type_size_x(type, &size);
    return count * size;
}
