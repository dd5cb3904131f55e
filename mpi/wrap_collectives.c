/* Expands the table of collectives.h into wrappers. */
#include "collectives.h"
#include "requests.h"

/* Adds up the bytes of several blocks. A `type_step` of 0 gives all blocks one type, and 1 gives each its
 * own. */
static int64_t total(int blocks, const tg_count *counts, const MPI_Datatype *types, size_t type_step)
{
    int64_t bytes = 0;
    for (int i = 0; i < blocks; i++)
        bytes += tg_bytes_of(counts[i], types[(size_t)i * type_step]);
    return bytes;
}

/* Ranks may start their persistent collectives in different orders, so each has a communicator of its own. */
static void add_persistent(struct tg_call *call, struct tg_comm *base, struct tg_operation operation,
                           MPI_Request handle)
{
    struct tg_comm *comm = tg_comm_derive(base);
    if (!comm)
        return;
    tg_operation_run(call, comm, tg_collective(TG_COMM_CREATE, TG_NONE, 0), NULL);
    tg_request_add_persistent(call, comm, operation, handle);
    tg_comm_release(comm);
}

#define ROOTED_PARAMETERS int root,
#define ROOTED_ARGUMENTS root,
#define ROOTED_PEER tg_comm_peer(known, root)
#define ROOTED_RANK root
#define UNROOTED_PARAMETERS
#define UNROOTED_ARGUMENTS
#define UNROOTED_PEER TG_NONE
#define UNROOTED_RANK MPI_PROC_NULL

#define WRAP_COLLECTIVE(blocking, immediate, kind, signature, rooting, bytes) \
    TG_WRAP_ON_COMM( \
        TG_WRAPPER, blocking, (signature##_PARAMETERS rooting##_PARAMETERS MPI_Comm comm), \
        (signature##_ARGUMENTS rooting##_ARGUMENTS comm), \
        tg_await_collective(call, TG_KEY(comm), kind, rooting##_RANK, signature##_AGREED), \
        tg_operation_run(call, known, tg_collective(kind, rooting##_PEER, call->event ? (bytes) : 0), NULL)) \
    TG_WRAP_ON_COMM(TG_WRAPPER, immediate, \
                    (signature##_PARAMETERS rooting##_PARAMETERS MPI_Comm comm, MPI_Request * request), \
                    (signature##_ARGUMENTS rooting##_ARGUMENTS comm, request), \
                    tg_await_collective(call, TG_KEY(comm), kind, rooting##_RANK, signature##_AGREED), \
                    tg_operation_post(call, known, tg_collective(kind, rooting##_PEER, bytes), *request)) \
    TG_WRAP_ON_COMM( \
        TG_RARE_WRAPPER, blocking##_init, \
        (signature##_PARAMETERS rooting##_PARAMETERS MPI_Comm comm, MPI_Info info, MPI_Request * request), \
        (signature##_ARGUMENTS rooting##_ARGUMENTS comm, info, request), \
        tg_await_collective(call, TG_KEY(comm), TG_COMM_CREATE, MPI_PROC_NULL, TG_NONE), \
        add_persistent(call, known, tg_collective(kind, rooting##_PEER, bytes), *request))

TG_COLLECTIVES(WRAP_COLLECTIVE)
#ifndef TG_LARGE_COUNTS
TG_BARRIERS(WRAP_COLLECTIVE)
#endif
