/* The wrappers of partitioned communication. MPI pairs the two requests once, in the order in which they are
 * made, so each pair has a communicator of its own. Every start is one message on that. */
#include "requests.h"

/* No rank is this large, so it keeps the count of pairs apart from that of ordinary messages. */
#define PARTITIONED (1 << 30)

static void add_request(struct tg_call *call, struct tg_comm *base, struct tg_operation message,
                        int partitions, MPI_Request handle)
{
    if (message.peer == TG_NONE)
        return;
    int self = tg_session->launch.rank;
    uint64_t route = message.kind == TG_SEND ? tg_hash_mix((uint64_t)self, (uint64_t)message.peer << 32)
                                             : tg_hash_mix((uint64_t)message.peer, (uint64_t)self << 32);
    int64_t number =
        tg_comm_message_number(base, message.kind, message.peer | PARTITIONED, message.tag, true);
    struct tg_comm *comm =
        tg_comm_derive_as(base, tg_hash_mix(route, (uint64_t)number << 32 | (uint32_t)message.tag));
    struct tg_request *request = comm ? tg_request_add_persistent(call, comm, message, handle) : NULL;
    if (request) {
        request->partitions = message.kind == TG_SEND ? partitions : 0;
        request->lacks_status = true;
    }
    tg_comm_release(comm);
}

/* Nothing tells when a send that is not followed is under way. */
static void hold_gather_unless_followed(const struct tg_call *call, enum tg_operation_kind direction)
{
    if (!call->followed && direction == TG_SEND)
        tg_engine_holds++;
}

#define WRAP_INIT(function, pointer, direction) \
    TG_WRAP_ON_COMM( \
        TG_RARE_WRAPPER, function, \
        (pointer buffer, int partitions, MPI_Count count, MPI_Datatype type, int rank, int tag, \
         MPI_Comm comm, MPI_Info info, MPI_Request *request), \
        (buffer, partitions, count, type, rank, tag, comm, info, request), \
        hold_gather_unless_followed(call, direction), \
        add_request(call, known, \
                    tg_message(known, direction, rank, tag, tg_bytes_of(partitions *count, type)), \
                    partitions, *request))

WRAP_INIT(MPI_Psend_init, const void *, TG_SEND)
WRAP_INIT(MPI_Precv_init, void *, TG_RECEIVE)

/* These calls never free their request, so it can stay in the table. */
static struct tg_request *find(MPI_Request handle)
{
    struct tg_request *request = tg_request_take(TG_KEY(handle));
    tg_request_put(TG_KEY(handle), request);
    return request;
}

#define WRAP_READY(function, parameters, arguments, partitions) \
    TG_RARE_WRAPPER(function, parameters, arguments) \
    { \
        struct tg_request *known = tg_call_returned(call, real arguments) ? find(request) : NULL; \
        if (known) \
            tg_request_ready(call, known, partitions); \
        return tg_call_end(call); \
    }

WRAP_READY(MPI_Pready, (int partition, MPI_Request request), (partition, request), 1)
WRAP_READY(MPI_Pready_range, (int low, int high, MPI_Request request), (low, high, request), high - low + 1)
WRAP_READY(MPI_Pready_list, (int count, const int *partitions, MPI_Request request),
           (count, partitions, request), count)

/* A partition that has come is a probe of the whole message. It shares the receive's `request` number, by
 * which the matching finds that receive. */
TG_RARE_WRAPPER(MPI_Parrived, (MPI_Request request, int partition, int *arrived),
                (request, partition, arrived))
{
    const struct tg_request *known = NULL;
    if (tg_call_returned(call, real(request, partition, arrived))) {
        call->flags = *arrived ? 0 : TG_EVENT_EMPTY_POLL;
        known = *arrived ? find(request) : NULL;
    }
    if (known && known->active) {
        struct tg_operation probe = known->operation;
        probe.kind = TG_PROBE;
        tg_operation_resolve(known->comm, &probe, NULL, false);
        tg_call_add(call, known->comm, &probe, TG_BLOCKING);
    }
    return tg_call_end(call);
}
