#include "requests.h"

static struct tg_map by_handle;
static int64_t posted;

struct tg_request *tg_request_create(struct tg_comm *comm, struct tg_operation operation)
{
    struct tg_request *request = malloc(sizeof *request);
    if (request) {
        *request = (struct tg_request){.comm = comm, .operation = operation};
        comm->references++;
    }
    return request;
}

void tg_request_destroy(struct tg_request *request)
{
    if (request)
        tg_comm_release(request->comm);
    free(request);
}

struct tg_request *tg_request_take(const void *handle)
{
    uint64_t *first = tg_map_find(&by_handle, (uintptr_t)handle);
    if (!first)
        return NULL;
    struct tg_request *request = tg_map_pointer(*first);
    if (request->next)
        *first = (uintptr_t)request->next;
    else
        tg_map_remove(&by_handle, (uintptr_t)handle);
    return request;
}

void tg_request_put(const void *handle, struct tg_request *request)
{
    uint64_t *first = request ? tg_map_try_add(&by_handle, (uintptr_t)handle) : NULL;
    if (!first) {
        tg_request_destroy(request);
        return;
    }
    request->next = tg_map_pointer(*first);
    *first = (uintptr_t)request;
}

struct tg_operation tg_message(const struct tg_comm *comm, enum tg_operation_kind direction, int rank,
                               int tag, int64_t bytes)
{
    return (struct tg_operation){.kind = direction,
                                 .peer = tg_comm_peer(comm, rank),
                                 .tag = tag == MPI_ANY_TAG ? TG_NONE : tag,
                                 .bytes = bytes,
                                 .sequence = TG_NONE};
}

static void number(struct tg_comm *comm, struct tg_operation *operation)
{
    operation->request = ++posted;
    if (operation->kind == TG_SEND)
        operation->sequence = tg_comm_message_number(comm, TG_SEND, operation->peer, operation->tag, true);
    else if (operation->kind != TG_RECEIVE && operation->kind < TG_COMM_CREATE)
        operation->sequence = comm->collectives++;
}

/* A receive is numbered only now, when its sender and tag are known and it can no longer be cancelled. */
static void resolve(struct tg_comm *comm, struct tg_operation *operation, const MPI_Status *status,
                    bool consume)
{
    if (status) {
        MPI_Count bytes = 0;
        tg_mpi.Get_elements_x(status, tg_mpi.byte, &bytes);
        operation->bytes = bytes;
        operation->peer = tg_comm_peer(comm, status->MPI_SOURCE);
        operation->tag = status->MPI_TAG;
    }
    if (operation->sequence == TG_NONE)
        operation->sequence =
            tg_comm_message_number(comm, TG_RECEIVE, operation->peer, operation->tag, consume);
}

static void add(struct tg_call *call, struct tg_comm *comm, struct tg_operation operation,
                enum tg_phase phase)
{
    operation.phase = phase;
    tg_call_add(call, comm, operation);
}

void tg_request_start(struct tg_call *call, struct tg_request *request)
{
    /* A message that MPI_Mprobe set aside has had its place since then. */
    if (request->persistent || !request->operation.request)
        number(request->comm, &request->operation);
    request->active = true;
    request->cancelled = false;
    add(call, request->comm, request->operation, TG_POSTS);
}

void tg_request_complete(struct tg_call *call, struct tg_request *request, const MPI_Status *status)
{
    struct tg_operation operation = request->operation;
    enum tg_phase phase = request->active ? TG_COMPLETES : TG_BLOCKING;
    request->active = false;
    if (operation.kind == TG_RECEIVE) {
        int cancelled = 0;
        if (status)
            tg_mpi.Test_cancelled(status, &cancelled);
        if (cancelled || (!status && (operation.peer == TG_NONE || operation.tag == TG_NONE)))
            return;
        resolve(request->comm, &operation, status, true);
    }
    add(call, request->comm, operation, phase);
}

void tg_operation_run(struct tg_call *call, struct tg_comm *comm, struct tg_operation operation,
                      const MPI_Status *status)
{
    number(comm, &operation);
    if (operation.kind == TG_RECEIVE)
        resolve(comm, &operation, status, true);
    add(call, comm, operation, TG_BLOCKING);
}

void tg_operation_post(struct tg_call *call, struct tg_comm *comm, struct tg_operation operation,
                       MPI_Request handle)
{
    number(comm, &operation);
    add(call, comm, operation, TG_POSTS);
    struct tg_request *request = tg_request_create(comm, operation);
    if (request)
        request->active = true;
    tg_request_put(handle, request);
}

void tg_operation_probe(struct tg_call *call, struct tg_comm *comm, const MPI_Status *status,
                        MPI_Message message)
{
    struct tg_operation operation = {.kind = TG_PROBE, .sequence = TG_NONE, .request = ++posted};
    resolve(comm, &operation, status, message != NULL);
    add(call, comm, operation, TG_BLOCKING);
    operation.kind = TG_RECEIVE;
    operation.request = ++posted;
    if (message)
        tg_request_put(message, tg_request_create(comm, operation));
}
