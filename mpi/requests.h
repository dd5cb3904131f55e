/* Gives operations their sequence numbers, and keeps the non-blocking ones from their post to their
 * completion.
 *
 *     blocking call:      tg_operation_run
 *     non-blocking call:  tg_operation_post --> table --> tg_request_take --> tg_request_complete
 *                                                 ^             |
 *                                                 +-------------+  tg_request_put, if it is still pending
 *
 * The analysis matches operations across ranks by these numbers. The table maps MPI's handles to requests,
 * and owns those that it holds. Callers hold tg_calls_lock (call.h). The path of every message is inline. */
#ifndef TG_MPI_REQUESTS_H
#define TG_MPI_REQUESTS_H

#include "datatypes.h"
#include "waits.h"

struct tg_request {
    struct tg_request *next; /* It links the requests of a bucket, or the spare ones. */
    /* It is not unique: MPI may give one handle to all requests that complete at once. */
    uintptr_t handle;
    struct tg_comm *comm;
    struct tg_operation operation;
    int64_t live_sequence; /* These three fields describe the request in a struct tg_live_wait. */
    uint16_t live_index, call;
    int partitions, unready; /* Only a partitioned send has any. It is posted when none is unready. */
    bool persistent, active;
    bool lacks_status; /* MPI leaves the status of this request empty. */
    bool cancelled;    /* The program has called MPI_Cancel. Only the status tells whether that worked. */
};

extern struct tg_requests {
    struct tg_request **buckets, *spares;
    size_t bucket_count, allocated;
    int64_t posted;               /* It counts all operations, and gives each its `request` number. */
    struct tg_traffic of_no_rank; /* It takes the counts of peers that the live state has no entry for. */
} tg_requests;

struct tg_request *tg_request_allocate(void);

/* Returns a request that is not in the table yet, or NULL when memory runs out. */
TG_INLINE struct tg_request *tg_request_create(const struct tg_call *call, struct tg_comm *comm,
                                               const struct tg_operation *operation)
{
    struct tg_request *request = tg_requests.spares;
    if (TG_LIKELY(request))
        tg_requests.spares = request->next;
    else if (!(request = tg_request_allocate()))
        return NULL;
    request->comm = comm;
    tg_operation_copy(&request->operation, operation);
    request->live_sequence = TG_NONE;
    request->live_index = comm->live_index;
    request->call = call->name;
    request->partitions = request->unready = 0;
    request->lacks_status = request->persistent = request->active = request->cancelled = false;
    comm->references++;
    return request;
}

TG_INLINE void tg_request_destroy(struct tg_request *request)
{
    if (!request)
        return;
    tg_comm_release(request->comm);
    request->next = tg_requests.spares;
    tg_requests.spares = request;
}

TG_INLINE struct tg_request **tg_request_bucket(uintptr_t handle)
{
    return &tg_requests.buckets[(handle * 0x9e3779b97f4a7c15U >> 32) & (tg_requests.bucket_count - 1)];
}

/* Takes a request out of the table. A wrapper does so before the real call, because MPI can give the
 * handle to another thread as soon as the request completes. The handle is the TG_KEY of an
 * MPI_Request or an MPI_Message. */
TG_INLINE struct tg_request *tg_request_take(uintptr_t handle)
{
    struct tg_request **link = tg_request_bucket(handle);
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    struct tg_request *request = *link;
    if (request)
        *link = request->next;
    return request;
}

TG_INLINE void tg_request_put(uintptr_t handle, struct tg_request *request)
{
    if (!request)
        return;
    struct tg_request **bucket = tg_request_bucket(handle);
    request->handle = handle;
    request->next = *bucket;
    *bucket = request;
}

/* Describes a send or a receive from the arguments of its call. */
TG_INLINE struct tg_operation tg_message(const struct tg_comm *comm, enum tg_operation_kind direction,
                                         int rank, int tag, int64_t bytes)
{
    return (struct tg_operation){.kind = direction,
                                 .peer = tg_comm_peer(comm, rank),
                                 .tag = tag == MPI_ANY_TAG ? TG_NONE : tag,
                                 .bytes = bytes,
                                 .sequence = TG_NONE};
}

TG_INLINE struct tg_traffic *tg_traffic_of(int peer)
{
    return (unsigned)peer < TG_LIVE_PEERS ? &tg_session->live_state.peers[peer] : &tg_requests.of_no_rank;
}

TG_INLINE uint32_t tg_messages_so_far(const struct tg_operation *message)
{
    const struct tg_traffic *traffic = tg_traffic_of(message->peer);
    return message->kind == TG_SEND ? traffic->sent : traffic->received;
}

/* Numbers an operation when it is posted. A receive gets its sequence number later, in
 * tg_operation_resolve. */
TG_INLINE void tg_operation_number(struct tg_comm *comm, struct tg_operation *operation)
{
    operation->request = ++tg_requests.posted;
    if (operation->kind == TG_SEND) {
        operation->sequence = tg_comm_message_number(comm, TG_SEND, operation->peer, operation->tag, true);
        tg_traffic_of(operation->peer)->sent++;
    } else if (operation->kind == TG_RECEIVE) {
        tg_traffic_of(operation->peer)->received++;
    } else if (tg_operation_class(operation->kind) == TG_CLASS_COLLECTIVE) {
        operation->sequence = comm->collectives++;
    }
}

/* Numbers a receive at its completion, when its sender and tag are known and it can no longer be
 * cancelled. */
TG_INLINE void tg_operation_resolve(struct tg_comm *comm, struct tg_operation *operation,
                                    const MPI_Status *status, bool consume)
{
    if (status) {
        int sender = tg_comm_peer(comm, status->MPI_SOURCE);
        if (operation->peer == TG_NONE && consume)
            tg_traffic_of(sender)->received++;
        operation->bytes = tg_status_bytes(status);
        operation->peer = sender;
        operation->tag = status->MPI_TAG;
    }
    if (operation->sequence == TG_NONE)
        operation->sequence =
            tg_comm_message_number(comm, TG_RECEIVE, operation->peer, operation->tag, consume);
}

/* Starts a persistent request, or the receive of a probed message, and adds it to the call as posted. */
void tg_request_start(struct tg_call *call, struct tg_request *request);

/* Counts partitions of a started send as ready. The last of them posts the send. */
void tg_request_ready(struct tg_call *call, struct tg_request *request, int partitions);

/* Asks MPI, and takes a cancelled receive out of its peer's count. */
bool tg_request_was_cancelled(const struct tg_request *request, const MPI_Status *status);

/* Adds the request's operation to the call as completed. A receive is left out if it was cancelled, or if
 * it has a wildcard and no status to resolve that. */
TG_INLINE void tg_request_complete(struct tg_call *call, struct tg_request *request, const MPI_Status *status)
{
    struct tg_operation operation;
    enum tg_phase phase = request->active ? TG_COMPLETES : TG_BLOCKING;
    if (!TG_LIKELY(request->partitions == 0)) {
        tg_engine_holds--;
        /* Another thread has made partitions ready while this call had the request out of the table. */
        if (request->unready > 0) {
            tg_operation_number(request->comm, &request->operation);
            request->unready = 0;
            phase = TG_BLOCKING;
        }
    }
    tg_operation_copy(&operation, &request->operation);
    request->active = false;
    if (operation.kind == TG_RECEIVE) {
        status = request->lacks_status ? NULL : status;
        if (!status && (operation.peer == TG_NONE || operation.tag == TG_NONE))
            return;
        /* With threads, another one may have cancelled the request while it was out of the table. */
        if (status && (request->cancelled || call->locks) && tg_request_was_cancelled(request, status))
            return;
        tg_operation_resolve(request->comm, &operation, status, true);
    }
    tg_call_add(call, request->comm, &operation, phase);
}

/* Posts and completes the operation of a blocking call. A receive needs its `status`. */
TG_INLINE void tg_operation_run(struct tg_call *call, struct tg_comm *comm, struct tg_operation operation,
                                const MPI_Status *status)
{
    tg_operation_number(comm, &operation);
    if (operation.kind == TG_RECEIVE)
        tg_operation_resolve(comm, &operation, status, true);
    tg_call_add(call, comm, &operation, TG_BLOCKING);
}

/* Posts the operation of a non-blocking call, and puts its request in the table. */
TG_INLINE void tg_operation_post(struct tg_call *call, struct tg_comm *comm, struct tg_operation operation,
                                 MPI_Request handle)
{
    tg_operation_number(comm, &operation);
    tg_call_add(call, comm, &operation, TG_POSTS);
    struct tg_request *request = tg_request_create(call, comm, &operation);
    if (!request)
        return;
    request->active = true;
    if (tg_operation_class(operation.kind) == TG_CLASS_MESSAGE) {
        request->live_sequence = tg_messages_so_far(&operation);
    } else if (tg_has_counterpart(operation.kind) && call->live->wait_count > 0) {
        /* tg_await_collective has put the collective there. */
        request->live_sequence = call->live->waits[0].sequence;
        request->live_index = call->live->waits[0].communicator;
    }
    tg_request_put(TG_KEY(handle), request);
}

/* Adds a probe that found a message. With a handle, the message is set aside for MPI_Mrecv. */
void tg_operation_probe(struct tg_call *call, struct tg_comm *comm, const MPI_Status *status,
                        const MPI_Message *message);

/* Puts a persistent request in the table. Returns NULL when memory runs out. */
struct tg_request *tg_request_add_persistent(const struct tg_call *call, struct tg_comm *comm,
                                             struct tg_operation operation, MPI_Request handle);

TG_INLINE struct tg_operation tg_collective(enum tg_operation_kind kind, int root, int64_t bytes)
{
    return (struct tg_operation){.kind = kind, .peer = root, .tag = TG_NONE, .bytes = bytes};
}

#endif
