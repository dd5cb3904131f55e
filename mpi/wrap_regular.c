/* Expands the tables of calls.h into the wrappers of collectives, sends, and calls that create or free
 * communicators. */
#include "calls.h"
#include "datatypes.h"
#include "requests.h"

/* `await` runs before the real call, and shows what it will wait for. `describe` runs once the call has
 * taken effect, and adds its operation. It can use `known`, the struct tg_comm of the parameter `comm`. */
#define WRAP(function, parameters, arguments, await, describe) \
    TG_WRAPPER(function, parameters, arguments) \
    { \
        (await); \
        struct tg_comm *known = tg_call_returned(call, real arguments) ? tg_call_comm(call, comm) : NULL; \
        if (known) \
            (describe); \
        return tg_call_end(call); \
    }

/* Adds up the bytes of several blocks. A `type_step` of 0 gives all blocks one type, and 1 gives each its
 * own. */
static int64_t total(int blocks, const int *counts, const MPI_Datatype *types, size_t type_step)
{
    int64_t bytes = 0;
    for (int i = 0; i < blocks; i++)
        bytes += tg_bytes_of(counts[i], types[(size_t)i * type_step]);
    return bytes;
}

static struct tg_operation collective(enum tg_operation_kind kind, int root, int64_t bytes)
{
    return (struct tg_operation){.kind = kind, .peer = root, .tag = TG_NONE, .bytes = bytes};
}

#define ROOTED_PARAMETERS int root,
#define ROOTED_ARGUMENTS root,
#define ROOTED_PEER tg_comm_peer(known, root)
#define ROOTED_RANK root
#define UNROOTED_PARAMETERS
#define UNROOTED_ARGUMENTS
#define UNROOTED_PEER TG_NONE
#define UNROOTED_RANK MPI_PROC_NULL
#define NOTHING_AWAITED ((void)0)

#define WRAP_COLLECTIVE(blocking, immediate, kind, signature, rooting, bytes) \
    WRAP(blocking, (signature##_PARAMETERS rooting##_PARAMETERS MPI_Comm comm), \
         (signature##_ARGUMENTS rooting##_ARGUMENTS comm), \
         tg_await_collective(call, comm, kind, rooting##_RANK, signature##_AGREED), \
         tg_operation_run(call, known, collective(kind, rooting##_PEER, call->event ? (bytes) : 0), NULL)) \
    WRAP(immediate, (signature##_PARAMETERS rooting##_PARAMETERS MPI_Comm comm, MPI_Request * request), \
         (signature##_ARGUMENTS rooting##_ARGUMENTS comm, request), \
         tg_await_collective(call, comm, kind, rooting##_RANK, signature##_AGREED), \
         tg_operation_post(call, known, collective(kind, rooting##_PEER, bytes), *request))

TG_COLLECTIVES(WRAP_COLLECTIVE)

static void add_persistent_request(const struct tg_call *call, struct tg_comm *comm,
                                   struct tg_operation operation, MPI_Request handle)
{
    struct tg_request *request = tg_request_create(call, comm, &operation);
    if (request)
        request->persistent = true;
    tg_request_put(handle, request);
}

#define MESSAGE(direction) tg_message(known, direction, rank, tag, COUNTED)
#define UNLESS_NOBODY(action) rank == MPI_PROC_NULL ? (void)0 : (action)

#define WRAP_REQUESTS(immediate, persistent, direction, pointer) \
    WRAP(immediate, \
         (pointer buffer, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm, \
          MPI_Request *request), \
         (buffer, count, type, rank, tag, comm, request), NOTHING_AWAITED, \
         UNLESS_NOBODY(tg_operation_post(call, known, MESSAGE(direction), *request))) \
    WRAP(persistent, \
         (pointer buffer, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm, \
          MPI_Request *request), \
         (buffer, count, type, rank, tag, comm, request), NOTHING_AWAITED, \
         UNLESS_NOBODY(add_persistent_request(call, known, MESSAGE(direction), *request)))

#define WRAP_SEND(blocking, immediate, persistent) \
    WRAP(blocking, (const void *buffer, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm), \
         (buffer, count, type, rank, tag, comm), tg_await_message(call, comm, TG_SEND, rank, tag), \
         UNLESS_NOBODY(tg_operation_run(call, known, MESSAGE(TG_SEND), NULL))) \
    WRAP_REQUESTS(immediate, persistent, TG_SEND, const void *)

TG_SENDS(WRAP_SEND)
WRAP_REQUESTS(MPI_Irecv, MPI_Recv_init, TG_RECEIVE, void *)

/* Learns a new communicator. The operation is recorded on that one and not on its parent, so that the
 * trace lists the new members. */
static void construct(struct tg_call *call, MPI_Comm handle, MPI_Comm like, struct tg_comm *parent,
                      const MPI_Request *request)
{
    struct tg_comm *comm = tg_comm_created(handle, like, parent);
    if (comm && request)
        tg_operation_post(call, comm, collective(TG_COMM_CREATE, TG_NONE, 0), *request);
    else if (comm)
        tg_operation_run(call, comm, collective(TG_COMM_CREATE, TG_NONE, 0), NULL);
}

#define AWAIT_CREATION tg_await_collective(call, comm, TG_COMM_CREATE, MPI_PROC_NULL, TG_NONE)

#define WRAP_CONSTRUCTOR(function, parameters, arguments, over_all) \
    WRAP(function, parameters, arguments, (over_all) ? AWAIT_CREATION : NOTHING_AWAITED, \
         construct(call, *created, *created, (over_all) ? known : NULL, NULL))

TG_CONSTRUCTORS(WRAP_CONSTRUCTOR)
WRAP(MPI_Comm_idup, (MPI_Comm comm, MPI_Comm *created, MPI_Request *request), (comm, created, request),
     AWAIT_CREATION, construct(call, *created, comm, known, request))

/* A build for an older MPI must not export these names: libraries such as mpi4py look them up to learn
 * whether MPI has them. */
#if OMPI_MAJOR_VERSION >= 5
WRAP(MPI_Comm_idup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *created, MPI_Request *request),
     (comm, info, created, request), AWAIT_CREATION, construct(call, *created, comm, known, request))

#define WRAP_FROM_GROUPS(function, parameters, arguments) \
    TG_WRAPPER(function, parameters, arguments) \
    { \
        if (tg_call_returned(call, real arguments)) \
            construct(call, *created, *created, NULL, NULL); \
        return tg_call_end(call); \
    }

WRAP_FROM_GROUPS(MPI_Comm_create_from_group,
                 (MPI_Group group, const char *tag, MPI_Info info, MPI_Errhandler handler, MPI_Comm *created),
                 (group, tag, info, handler, created))
WRAP_FROM_GROUPS(MPI_Intercomm_create_from_groups,
                 (MPI_Group own, int leader, MPI_Group remote, int remote_leader, const char *tag,
                  MPI_Info info, MPI_Errhandler handler, MPI_Comm *created),
                 (own, leader, remote, remote_leader, tag, info, handler, created))
#endif

/* The communicator leaves the table before the real call, because MPI can give its handle to another
 * thread as soon as it is free. */
static int destruct(struct tg_call *call, int (*real)(MPI_Comm *), MPI_Comm *handle)
{
    struct tg_comm *comm = NULL;
    if (call->followed && handle) {
        tg_calls_lock(call);
        comm = tg_comm_detach(*handle);
        tg_calls_unlock(call);
    }
    bool freed = tg_call_returned(call, real(handle));
    if (comm && freed) {
        tg_operation_run(call, comm, collective(TG_COMM_FREE, TG_NONE, 0), NULL);
        tg_comm_release(comm);
    } else if (comm) {
        tg_comm_attach(*handle, comm);
    }
    return tg_call_end(call);
}

#define WRAP_DESTRUCTOR(function) \
    TG_WRAPPER(function, (MPI_Comm * comm), (comm)) \
    { \
        return destruct(call, real, comm); \
    }

TG_DESTRUCTORS(WRAP_DESTRUCTOR)
