/* The wrappers of sends and receives. Only a status tells the sender, the tag and the size of a message,
 * so a wrapper passes its own when the program wants none. */
#include "requests.h"

#define MESSAGE(direction) tg_message(known, direction, rank, tag, tg_bytes_of(count, type))
#define UNLESS_NOBODY(action) rank == MPI_PROC_NULL ? (void)0 : (action)

#define WRAP_REQUESTS(immediate, persistent, direction, pointer) \
    TG_WRAP_ON_COMM(TG_WRAPPER, immediate, \
                    (pointer buffer, tg_count count, MPI_Datatype type, int rank, int tag, MPI_Comm comm, \
                     MPI_Request *request), \
                    (buffer, count, type, rank, tag, comm, request), TG_NOTHING_AWAITED, \
                    UNLESS_NOBODY(tg_operation_post(call, known, MESSAGE(direction), *request))) \
    TG_WRAP_ON_COMM( \
        TG_RARE_WRAPPER, persistent, \
        (pointer buffer, tg_count count, MPI_Datatype type, int rank, int tag, MPI_Comm comm, \
         MPI_Request *request), \
        (buffer, count, type, rank, tag, comm, request), TG_NOTHING_AWAITED, \
        UNLESS_NOBODY((void)tg_request_add_persistent(call, known, MESSAGE(direction), *request)))

#define WRAP_SEND(blocking, immediate, persistent) \
    TG_WRAP_ON_COMM( \
        TG_WRAPPER, blocking, \
        (const void *buffer, tg_count count, MPI_Datatype type, int rank, int tag, MPI_Comm comm), \
        (buffer, count, type, rank, tag, comm), tg_await_message(call, comm, TG_SEND, rank, tag), \
        UNLESS_NOBODY(tg_operation_run(call, known, MESSAGE(TG_SEND), NULL))) \
    WRAP_REQUESTS(immediate, persistent, TG_SEND, const void *)

WRAP_SEND(MPI_Send, MPI_Isend, MPI_Send_init)
WRAP_SEND(MPI_Bsend, MPI_Ibsend, MPI_Bsend_init)
WRAP_SEND(MPI_Ssend, MPI_Issend, MPI_Ssend_init)
WRAP_SEND(MPI_Rsend, MPI_Irsend, MPI_Rsend_init)
WRAP_REQUESTS(MPI_Irecv, MPI_Recv_init, TG_RECEIVE, void *)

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
           (void *buffer, tg_count count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
            MPI_Status *status),
           (buffer, count, type, source, tag, comm, status))
{
    tg_await_message(call, comm, TG_RECEIVE, source, tag);
    MPI_Status own, *used = TG_STATUS_OR(&own, call, status);
    if (tg_call_returned(call, real(buffer, count, type, source, tag, comm, used)))
        add_receive(call, comm, used);
    return tg_call_end(call);
}

TG_WRAPPER(MPI_Sendrecv,
           (const void *send, tg_count send_count, MPI_Datatype send_type, int target, int send_tag,
            void *receive, tg_count count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
            MPI_Status *status),
           (send, send_count, send_type, target, send_tag, receive, count, type, source, tag, comm, status))
{
    tg_await_message(call, comm, TG_RECEIVE, source, tag);
    tg_await_message(call, comm, TG_SEND, target, send_tag);
    MPI_Status own, *used = TG_STATUS_OR(&own, call, status);
    int result =
        real(send, send_count, send_type, target, send_tag, receive, count, type, source, tag, comm, used);
    if (tg_call_returned(call, result)) {
        add_send(call, comm, target, send_tag, tg_bytes_of(send_count, send_type));
        add_receive(call, comm, used);
    }
    return tg_call_end(call);
}

TG_WRAPPER(MPI_Sendrecv_replace,
           (void *buffer, tg_count count, MPI_Datatype type, int target, int send_tag, int source, int tag,
            MPI_Comm comm, MPI_Status *status),
           (buffer, count, type, target, send_tag, source, tag, comm, status))
{
    tg_await_message(call, comm, TG_RECEIVE, source, tag);
    tg_await_message(call, comm, TG_SEND, target, send_tag);
    MPI_Status own, *used = TG_STATUS_OR(&own, call, status);
    if (tg_call_returned(call, real(buffer, count, type, target, send_tag, source, tag, comm, used))) {
        add_send(call, comm, target, send_tag, tg_bytes_of(count, type));
        add_receive(call, comm, used);
    }
    return tg_call_end(call);
}

static struct tg_request *take_message(const struct tg_call *call, const MPI_Message *message)
{
    if (!call->followed || !message)
        return NULL;
    tg_calls_lock(call);
    struct tg_request *request = tg_request_take(TG_KEY(*message));
    tg_calls_unlock(call);
    return request;
}

TG_WRAPPER(MPI_Mrecv,
           (void *buffer, tg_count count, MPI_Datatype type, MPI_Message *message, MPI_Status *status),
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
           (void *buffer, tg_count count, MPI_Datatype type, MPI_Message *message, MPI_Request *handle),
           (buffer, count, type, message, handle))
{
    struct tg_request *request = take_message(call, message);
    if (tg_call_returned(call, real(buffer, count, type, message, handle)) && request) {
        tg_request_start(call, request);
        tg_request_put(TG_KEY(*handle), request);
    } else {
        tg_request_destroy(request);
    }
    return tg_call_end(call);
}

struct message_arguments {
    tg_count count;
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
        struct tg_request *request = tg_request_take(TG_KEY(*handle));
        if (request)
            request->lacks_status = true;
        tg_request_put(TG_KEY(*handle), request);
    }
    return tg_call_end(call);
}

TG_RARE_WRAPPER(MPI_Isendrecv,
                (const void *send, tg_count send_count, MPI_Datatype send_type, int target, int send_tag,
                 void *receive, tg_count count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
                 MPI_Request *handle),
                (send, send_count, send_type, target, send_tag, receive, count, type, source, tag, comm,
                 handle))
{
    int result =
        real(send, send_count, send_type, target, send_tag, receive, count, type, source, tag, comm, handle);
    return end_exchange(call, result, comm,
                        (struct message_arguments){send_count, send_type, target, send_tag},
                        (struct message_arguments){count, type, source, tag}, handle);
}

TG_RARE_WRAPPER(MPI_Isendrecv_replace,
                (void *buffer, tg_count count, MPI_Datatype type, int target, int send_tag, int source,
                 int tag, MPI_Comm comm, MPI_Request *handle),
                (buffer, count, type, target, send_tag, source, tag, comm, handle))
{
    int result = real(buffer, count, type, target, send_tag, source, tag, comm, handle);
    return end_exchange(call, result, comm, (struct message_arguments){count, type, target, send_tag},
                        (struct message_arguments){count, type, source, tag}, handle);
}
