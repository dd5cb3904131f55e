/* The wrappers of the calls that look for a message or at a request, and leave it as it is. */
#include "polling.h"
#include "requests.h"

/* Ends any of the four probes. `found` and `message` are NULL where the call has no such argument. */
TG_INLINE int end_probe(struct tg_call *call, int result, MPI_Comm comm, const int *found,
                        const MPI_Message *message, const MPI_Status *status)
{
    struct tg_comm *known = tg_call_returned(call, result) ? tg_call_comm(call, comm) : NULL;
    if (known && found && !*found)
        call->flags = TG_EVENT_EMPTY_POLL;
    else if (known && status->MPI_SOURCE != MPI_PROC_NULL)
        tg_operation_probe(call, known, status, message);
    return tg_call_end(call);
}

TG_WRAPPER(MPI_Probe, (int source, int tag, MPI_Comm comm, MPI_Status *status), (source, tag, comm, status))
{
    tg_await_message(call, comm, TG_PROBE, source, tag);
    MPI_Status own, *used = TG_STATUS_OR(&own, call, status);
    return end_probe(call, real(source, tag, comm, used), comm, NULL, NULL, used);
}

TG_WRAPPER(MPI_Mprobe, (int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status),
           (source, tag, comm, message, status))
{
    tg_await_message(call, comm, TG_PROBE, source, tag);
    MPI_Status own, *used = TG_STATUS_OR(&own, call, status);
    return end_probe(call, real(source, tag, comm, message, used), comm, NULL, message, used);
}

/* `probe` makes the real call, with the status `used`. */
#define WRAP_POLL(function, parameters, arguments, probe, message) \
    TG_POLL_WRAPPER(function, parameters, arguments, true) \
    { \
        MPI_Status own, *used = TG_STATUS_OR(&own, call, status); \
        return end_probe(call, probe, comm, found, message, used); \
    } \
    TG_INLINE int spin_##function(int (*real)(TG_LIST parameters), TG_LIST parameters) \
    { \
        MPI_Status own, *used = status == MPI_STATUS_IGNORE ? &own : status; \
        int result = probe; \
        if (TG_LIKELY(result == MPI_SUCCESS && !*found)) \
            return tg_spin_on(); \
        struct tg_call_event event; \
        struct tg_call call = tg_spin_end(TG_CALL_##function, &event); \
        return end_probe(&call, result, comm, found, message, used); \
    }

WRAP_POLL(MPI_Iprobe, (int source, int tag, MPI_Comm comm, int *found, MPI_Status *status),
          (source, tag, comm, found, status), real(source, tag, comm, found, used), NULL)
WRAP_POLL(MPI_Improbe,
          (int source, int tag, MPI_Comm comm, int *found, MPI_Message *message, MPI_Status *status),
          (source, tag, comm, found, message, status), real(source, tag, comm, found, message, used), message)

/* These tell whether requests are complete, and leave their completion to a later call. */
#define WRAP_PEEK(function, parameters, arguments) \
    TG_RARE_WRAPPER(function, parameters, arguments) \
    { \
        if (tg_call_returned(call, real arguments) && !*done) \
            call->flags = TG_EVENT_EMPTY_POLL; \
        return tg_call_end(call); \
    }

/* clang-format off */
WRAP_PEEK(MPI_Request_get_status, (MPI_Request request, int *done, MPI_Status *status), (request, done, status))
WRAP_PEEK(MPI_Request_get_status_all, (int count, const MPI_Request *requests, int *done, MPI_Status *statuses),
          (count, requests, done, statuses))
WRAP_PEEK(MPI_Request_get_status_any,
          (int count, const MPI_Request *requests, int *index, int *done, MPI_Status *status),
          (count, requests, index, done, status))
WRAP_PEEK(MPI_Request_get_status_some,
          (int count, const MPI_Request *requests, int *done, int *indices, MPI_Status *statuses),
          (count, requests, done, indices, statuses))
/* clang-format on */
