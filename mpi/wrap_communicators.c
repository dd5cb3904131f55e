/* The wrappers of the calls that create or free communicators. */
#include "freeing.h"
#include "front/rebind.h"

/* clang-format off */
/* Each of these creates a communicator from `comm`, and returns it in `*created`.
 * X(name, parameters, arguments, whether all members of `comm` call it) */
#define CONSTRUCTORS(X) \
    X(MPI_Comm_dup, (MPI_Comm comm, MPI_Comm *created), (comm, created), true) \
    X(MPI_Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *created), (comm, info, created), true) \
    X(MPI_Comm_create, (MPI_Comm comm, MPI_Group group, MPI_Comm *created), (comm, group, created), true) \
    X(MPI_Comm_create_group, (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *created), \
      (comm, group, tag, created), false) \
    X(MPI_Comm_split, (MPI_Comm comm, int color, int key, MPI_Comm *created), (comm, color, key, created), true) \
    X(MPI_Comm_split_type, (MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *created), \
      (comm, type, key, info, created), true) \
    X(MPI_Intercomm_create, (MPI_Comm comm, int leader, MPI_Comm bridge, int remote, int tag, MPI_Comm *created), \
      (comm, leader, bridge, remote, tag, created), false) \
    X(MPI_Intercomm_merge, (MPI_Comm comm, int high, MPI_Comm *created), (comm, high, created), true) \
    X(MPI_Cart_create, \
      (MPI_Comm comm, int count, const int *sizes, const int *periods, int reorder, MPI_Comm *created), \
      (comm, count, sizes, periods, reorder, created), true) \
    X(MPI_Cart_sub, (MPI_Comm comm, const int *kept, MPI_Comm *created), (comm, kept, created), true) \
    X(MPI_Graph_create, \
      (MPI_Comm comm, int count, const int *index, const int *edges, int reorder, MPI_Comm *created), \
      (comm, count, index, edges, reorder, created), true) \
    X(MPI_Dist_graph_create, \
      (MPI_Comm comm, int count, const int *nodes, const int *degrees, const int *targets, const int *weights, \
       MPI_Info info, int reorder, MPI_Comm *created), \
      (comm, count, nodes, degrees, targets, weights, info, reorder, created), true) \
    X(MPI_Dist_graph_create_adjacent, \
      (MPI_Comm comm, int in_count, const int *sources, const int *in_weights, int out_count, const int *targets, \
       const int *out_weights, MPI_Info info, int reorder, MPI_Comm *created), \
      (comm, in_count, sources, in_weights, out_count, targets, out_weights, info, reorder, created), true)
/* clang-format on */

/* Learns a new communicator. The operation is recorded on that one and not on its parent, so that the
 * trace lists the new members. */
static void construct(struct tg_call *call, MPI_Comm handle, MPI_Comm like, struct tg_comm *parent,
                      const MPI_Request *request)
{
    /* A library that was loaded late usually makes a communicator before it sends anything. */
    tg_mpi_rebind_new_objects();
    struct tg_comm *comm = tg_comm_created(handle, like, parent);
    if (comm && request)
        tg_operation_post(call, comm, tg_collective(TG_COMM_CREATE, TG_NONE, 0), *request);
    else if (comm)
        tg_operation_run(call, comm, tg_collective(TG_COMM_CREATE, TG_NONE, 0), NULL);
}

#define AWAIT_CREATION tg_await_collective(call, TG_KEY(comm), TG_COMM_CREATE, MPI_PROC_NULL, TG_NONE)

#define WRAP_CONSTRUCTOR(function, parameters, arguments, over_all) \
    TG_WRAP_ON_COMM(TG_RARE_WRAPPER, function, parameters, arguments, \
                    (over_all) ? AWAIT_CREATION : TG_NOTHING_AWAITED, \
                    construct(call, *created, *created, (over_all) ? known : NULL, NULL))

CONSTRUCTORS(WRAP_CONSTRUCTOR)
TG_WRAP_ON_COMM(TG_RARE_WRAPPER, MPI_Comm_idup, (MPI_Comm comm, MPI_Comm *created, MPI_Request *request),
                (comm, created, request), AWAIT_CREATION, construct(call, *created, comm, known, request))

TG_WRAP_ON_COMM(TG_RARE_WRAPPER, MPI_Comm_idup_with_info,
                (MPI_Comm comm, MPI_Info info, MPI_Comm *created, MPI_Request *request),
                (comm, info, created, request), AWAIT_CREATION,
                construct(call, *created, comm, known, request))

#define WRAP_FROM_GROUPS(function, parameters, arguments) \
    TG_RARE_WRAPPER(function, parameters, arguments) \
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

#define WRAP_DESTRUCTOR(function) \
    TG_RARE_WRAPPER(function, (MPI_Comm * comm), (comm)) \
    { \
        uintptr_t key = comm ? TG_KEY(*comm) : 0; \
        struct tg_comm *freed = tg_call_detach(call, key, TG_COMM_FREE); \
        tg_call_freed(call, real(comm), key, freed, TG_COMM_FREE); \
        return tg_call_end(call); \
    }

WRAP_DESTRUCTOR(MPI_Comm_free)
WRAP_DESTRUCTOR(MPI_Comm_disconnect)
