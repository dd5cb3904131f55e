/* The wrappers of receives and probes. Only a status tells the sender, the tag and the size of a message,
 * so a wrapper passes its own when the program wants none. */
#include "datatypes.h"
#include "requests.h"

/* A call that is not followed keeps its argument, because its MPI may not be Open MPI, and may have
 * another value for MPI_STATUS_IGNORE. */
#define STATUS_OR_OWN(call, status) ((call)->followed && (status) == MPI_STATUS_IGNORE ? &own : (status))

TG_INLINE void add_receive(struct tg_call *call, MPI_Comm comm, const MPI_Status *status)
{
    struct tg_comm *known = tg_call_comm(call, comm);
    if (known && status->MPI_SOURCE != MPI_PROC_NULL)
        tg_operation_run(call, known, tg_message(known, TG_RECEIVE, MPI_ANY_SOURCE, MPI_ANY_TAG, 0), status);
}

TG_INLINE void add_send(struct tg_call *call, MPI_Comm comm, int rank, int tag, int64_t bytes)
{
    struct tg_comm *known = tg_call_comm(call, comm);
    if (known && rank != MPI_PROC_NULL)
        tg_operation_run(call, known, tg_message(known, TG_SEND, rank, tag, bytes), NULL);
}

TG_WRAPPER(MPI_Recv,
           (void *buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
            MPI_Status *status),
           (buffer, count, type, source, tag, comm, status))
{
    tg_await_message(call, comm, TG_RECEIVE, source, tag);
    MPI_Status own, *used = STATUS_OR_OWN(call, status);
    if (tg_call_returned(call, real(buffer, count, type, source, tag, comm, used)))
        add_receive(call, comm, used);
    return tg_call_end(call);
}

TG_WRAPPER(MPI_Sendrecv,
           (const void *send, int send_count, MPI_Datatype send_type, int target, int send_tag, void *receive,
            int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Status *status),
           (send, send_count, send_type, target, send_tag, receive, count, type, source, tag, comm, status))
{
    tg_await_message(call, comm, TG_RECEIVE, source, tag);
    tg_await_message(call, comm, TG_SEND, target, send_tag);
    MPI_Status own, *used = STATUS_OR_OWN(call, status);
    int result =
        real(send, send_count, send_type, target, send_tag, receive, count, type, source, tag, comm, used);
    if (tg_call_returned(call, result)) {
        add_send(call, comm, target, send_tag, tg_bytes_of(send_count, send_type));
        add_receive(call, comm, used);
    }
    return tg_call_end(call);
}

TG_WRAPPER(MPI_Sendrecv_replace,
           (void *buffer, int count, MPI_Datatype type, int target, int send_tag, int source, int tag,
            MPI_Comm comm, MPI_Status *status),
           (buffer, count, type, target, send_tag, source, tag, comm, status))
{
    tg_await_message(call, comm, TG_RECEIVE, source, tag);
    tg_await_message(call, comm, TG_SEND, target, send_tag);
    MPI_Status own, *used = STATUS_OR_OWN(call, status);
    if (tg_call_returned(call, real(buffer, count, type, target, send_tag, source, tag, comm, used))) {
        add_send(call, comm, target, send_tag, tg_bytes_of(count, type));
        add_receive(call, comm, used);
    }
    return tg_call_end(call);
}

/* Ends any of the four probes. `found` and `message` are NULL where the call has no such argument. */
static int end_probe(struct tg_call *call, int result, MPI_Comm comm, const int *found,
                     const MPI_Message *message, const MPI_Status *status)
{
    struct tg_comm *known = tg_call_returned(call, result) ? tg_call_comm(call, comm) : NULL;
    if (known && found && !*found)
        call->flags = TG_EVENT_EMPTY_POLL;
    else if (known && status->MPI_SOURCE != MPI_PROC_NULL)
        tg_operation_probe(call, known, status, message ? *message : NULL);
    return tg_call_end(call);
}

TG_WRAPPER(MPI_Probe, (int source, int tag, MPI_Comm comm, MPI_Status *status), (source, tag, comm, status))
{
    tg_await_message(call, comm, TG_PROBE, source, tag);
    MPI_Status own, *used = STATUS_OR_OWN(call, status);
    return end_probe(call, real(source, tag, comm, used), comm, NULL, NULL, used);
}

TG_WRAPPER(MPI_Iprobe, (int source, int tag, MPI_Comm comm, int *found, MPI_Status *status),
           (source, tag, comm, found, status))
{
    MPI_Status own, *used = STATUS_OR_OWN(call, status);
    return end_probe(call, real(source, tag, comm, found, used), comm, found, NULL, used);
}

TG_WRAPPER(MPI_Mprobe, (int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status),
           (source, tag, comm, message, status))
{
    tg_await_message(call, comm, TG_PROBE, source, tag);
    MPI_Status own, *used = STATUS_OR_OWN(call, status);
    return end_probe(call, real(source, tag, comm, message, used), comm, NULL, message, used);
}

TG_WRAPPER(MPI_Improbe,
           (int source, int tag, MPI_Comm comm, int *found, MPI_Message *message, MPI_Status *status),
           (source, tag, comm, found, message, status))
{
    MPI_Status own, *used = STATUS_OR_OWN(call, status);
    return end_probe(call, real(source, tag, comm, found, message, used), comm, found, message, used);
}

static struct tg_request *take_message(const struct tg_call *call, const MPI_Message *message)
{
    if (!call->followed || !message)
        return NULL;
    tg_calls_lock(call);
    struct tg_request *request = tg_request_take(*message);
    tg_calls_unlock(call);
    return request;
}

TG_WRAPPER(MPI_Mrecv, (void *buffer, int count, MPI_Datatype type, MPI_Message *message, MPI_Status *status),
           (buffer, count, type, message, status))
{
    struct tg_request *request = take_message(call, message);
    /* No status is needed, since the probe has told the sender and the tag. */
    if (tg_call_returned(call, real(buffer, count, type, message, status)) && request)
        tg_request_complete(call, request, NULL);
    tg_request_destroy(request);
    return tg_call_end(call);
}

TG_WRAPPER(MPI_Imrecv,
           (void *buffer, int count, MPI_Datatype type, MPI_Message *message, MPI_Request *handle),
           (buffer, count, type, message, handle))
{
    struct tg_request *request = take_message(call, message);
    if (tg_call_returned(call, real(buffer, count, type, message, handle)) && request) {
        tg_request_start(call, request);
        tg_request_put(*handle, request);
    } else {
        tg_request_destroy(request);
    }
    return tg_call_end(call);
}

#if OMPI_MAJOR_VERSION >= 5
struct message_arguments {
    int count;
    MPI_Datatype type;
    int rank, tag;
};

/* MPI returns one request for both messages, and ours stands for the receive. Open MPI does not fill that
 * request's status. */
static int end_exchange(struct tg_call *call, int result, MPI_Comm comm, struct message_arguments send,
                        struct message_arguments receive, const MPI_Request *handle)
{
    struct tg_comm *known = tg_call_returned(call, result) ? tg_call_comm(call, comm) : NULL;
    if (known && send.rank != MPI_PROC_NULL) {
        struct tg_operation sent =
            tg_message(known, TG_SEND, send.rank, send.tag, tg_bytes_of(send.count, send.type));
        tg_operation_number(known, &sent);
        tg_call_add(call, known, &sent, TG_POSTS);
    }
    if (known && receive.rank != MPI_PROC_NULL) {
        tg_operation_post(call, known,
                          tg_message(known, TG_RECEIVE, receive.rank, receive.tag,
                                     tg_bytes_of(receive.count, receive.type)),
                          *handle);
        struct tg_request *request = tg_request_take(*handle);
        if (request)
            request->lacks_status = true;
        tg_request_put(*handle, request);
    }
    return tg_call_end(call);
}

TG_WRAPPER(MPI_Isendrecv,
           (const void *send, int send_count, MPI_Datatype send_type, int target, int send_tag, void *receive,
            int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Request *handle),
           (send, send_count, send_type, target, send_tag, receive, count, type, source, tag, comm, handle))
{
    int result =
        real(send, send_count, send_type, target, send_tag, receive, count, type, source, tag, comm, handle);
    return end_exchange(call, result, comm,
                        (struct message_arguments){send_count, send_type, target, send_tag},
                        (struct message_arguments){count, type, source, tag}, handle);
}

TG_WRAPPER(MPI_Isendrecv_replace,
           (void *buffer, int count, MPI_Datatype type, int target, int send_tag, int source, int tag,
            MPI_Comm comm, MPI_Request *handle),
           (buffer, count, type, target, send_tag, source, tag, comm, handle))
{
    int result = real(buffer, count, type, target, send_tag, source, tag, comm, handle);
    return end_exchange(call, result, comm, (struct message_arguments){count, type, target, send_tag},
                        (struct message_arguments){count, type, source, tag}, handle);
}
#endif
