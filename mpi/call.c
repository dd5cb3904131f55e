#include "call.h"

#include <string.h>

#include "datatypes.h"

struct tg_calls tg_calls = {.lock = PTHREAD_MUTEX_INITIALIZER};

void tg_calls_follow(bool follow)
{
    int level = MPI_THREAD_SINGLE;
    if (follow && !tg_calls.following) {
        tg_mpi.Query_thread(&level);
        tg_calls.threaded = level == MPI_THREAD_MULTIPLE;
        tg_datatypes_learn();
        /* Learnt now, in one order on all ranks, since ids of like communicators depend on it. */
        tg_comm_of(tg_mpi.comm_world);
        tg_comm_of(tg_mpi.comm_self);
    }
    tg_calls.following = follow;
}

static void free_operations(struct tg_call *call)
{
    if (!TG_LIKELY(call->operations == call->few))
        free(call->operations);
}

bool tg_call_enlarge(struct tg_call *call)
{
    struct tg_spooled_operation *larger = reallocarray(NULL, 4 * (size_t)call->capacity, sizeof *larger);
    if (larger)
        memcpy(larger, call->operations, call->capacity * sizeof *larger);
    free_operations(call);
    if (!larger) {
        tg_record_dropped(TG_DROP_MEMORY, 1);
        call->position = 0;
    }
    call->operations = larger;
    call->capacity *= 4;
    return larger != NULL;
}

static bool has_short_form(const struct tg_call *call)
{
    uint64_t wide = call->operation_count > UINT8_MAX ? UINT64_MAX : 0, others = 0;
    for (uint32_t i = 0; i < call->operation_count; i++) {
        const struct tg_operation *operation = &call->operations[i].operation;
        wide |= (uint64_t)(operation->bytes | (operation->sequence + 1) | operation->request);
        others |= call->operations[i].communicator ^ call->operations[0].communicator;
    }
    return wide <= UINT32_MAX && !others;
}

static bool declare_communicator(struct tg_thread *thread, const struct tg_spooled_operation *operation)
{
    struct tg_communicator_record record = {
        {.type = TG_RECORD_COMMUNICATOR, .size = sizeof record}, operation->communicator, operation->members};
    if (!tg_spool_append(thread->slot, &thread->writer, &record, sizeof record))
        return false;
    thread->communicator = record.id;
    return true;
}

/* False if the call needs the long form. */
static bool record_short(struct tg_thread *thread, const struct tg_call *call)
{
    uint32_t count = call->operation_count;
    if (!has_short_form(call) || (count > 0 && call->operations->communicator != thread->communicator &&
                                  !declare_communicator(thread, call->operations)))
        return false;
    uint32_t size = (uint32_t)(sizeof(struct tg_short_call) + count * sizeof(struct tg_short_operation));
    struct tg_short_call *record = tg_thread_reserve_short(thread, call->position, call->start, size);
    if (!record)
        return true;
    *record = (struct tg_short_call){TG_RECORD_CALL,
                                     call->name,
                                     call->flags,
                                     (uint8_t)count,
                                     (uint32_t)(call->start - thread->epoch),
                                     call->end - call->start};
    for (uint32_t i = 0; i < count; i++) {
        const struct tg_operation *operation = &call->operations[i].operation;
        record->operations[i] = (struct tg_short_operation){(uint32_t)operation->bytes,
                                                            (uint32_t)(operation->sequence + 1),
                                                            (uint32_t)operation->request,
                                                            operation->peer,
                                                            operation->tag,
                                                            operation->kind,
                                                            operation->phase};
    }
    tg_spool_commit(&thread->writer, size);
    return true;
}

void tg_call_record(struct tg_call *call)
{
    if (!TG_LIKELY(record_short(tg_thread, call)))
        tg_record_event(call->position, &(struct tg_new_event){.kind = TG_MPI_CALL,
                                                               .flags = call->flags,
                                                               .label = {tg_call_name(call->name)},
                                                               .start = call->start,
                                                               .end = call->end,
                                                               .operations = call->operations,
                                                               .operation_count = call->operation_count});
    free_operations(call);
    tg_hosting_take_turn(call->end);
}
