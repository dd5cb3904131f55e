/* The tables of regular MPI calls: those whose wrappers differ only in what a row says. wrap_regular.c and
 * wrap_unrecorded.c expand the rows. Receives, probes and completions have wrappers written by hand.
 *
 * To add a call, add a row here, and append its name to runtime/control/call_names.h, which gives it an id
 * that never changes. A row without that name does not compile. */
#ifndef TG_MPI_CALLS_H
#define TG_MPI_CALLS_H

/* clang-format off */

/* A collective's signature NAME is three macros. NAME_PARAMETERS and NAME_ARGUMENTS list all that comes
 * before the root or the communicator. NAME_AGREED follows below. */
#define BUFFER_PARAMETERS void *buffer, int count, MPI_Datatype type,
#define BUFFER_ARGUMENTS buffer, count, type,
#define NOTHING_PARAMETERS
#define NOTHING_ARGUMENTS
#define REDUCE_PARAMETERS const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
#define REDUCE_ARGUMENTS send, receive, count, type, op,
#define REDUCE_V_PARAMETERS const void *send, void *receive, const int *counts, MPI_Datatype type, MPI_Op op,
#define REDUCE_V_ARGUMENTS send, receive, counts, type, op,

#define SEND_ONE const void *send, int send_count, MPI_Datatype send_type,
#define SEND_MANY const void *send, const int *send_counts, const int *send_displs, MPI_Datatype send_type,
#define RECEIVE_ONE void *receive, int count, MPI_Datatype type,
#define RECEIVE_MANY void *receive, const int *counts, const int *displs, MPI_Datatype type,
#define BLOCKS_PARAMETERS SEND_ONE RECEIVE_ONE
#define BLOCKS_ARGUMENTS send, send_count, send_type, receive, count, type,
#define GATHER_V_PARAMETERS SEND_ONE RECEIVE_MANY
#define GATHER_V_ARGUMENTS send, send_count, send_type, receive, counts, displs, type,
#define SCATTER_V_PARAMETERS SEND_MANY RECEIVE_ONE
#define SCATTER_V_ARGUMENTS send, send_counts, send_displs, send_type, receive, count, type,
#define EXCHANGE_V_PARAMETERS SEND_MANY RECEIVE_MANY
#define EXCHANGE_V_ARGUMENTS send, send_counts, send_displs, send_type, receive, counts, displs, type,
#define TYPED_BLOCKS(displ_type) \
    const void *send, const int *send_counts, const displ_type *send_displs, const MPI_Datatype *send_types, \
    void *receive, const int *counts, const displ_type *displs, const MPI_Datatype *types,
#define EXCHANGE_W_PARAMETERS TYPED_BLOCKS(int)
#define EXCHANGE_W_ARGUMENTS send, send_counts, send_displs, send_types, receive, counts, displs, types,
#define NEIGHBOR_W_PARAMETERS TYPED_BLOCKS(MPI_Aint)
#define NEIGHBOR_W_ARGUMENTS EXCHANGE_W_ARGUMENTS

/* NAME_AGREED is the number of bytes on which all members must agree, or TG_NONE if they need not or if it
 * cannot be known before the call. `hang` reports members that disagree. */
#define BUFFER_AGREED tg_known_bytes_of(count, type)
#define REDUCE_AGREED BUFFER_AGREED
#define BLOCKS_AGREED TG_NONE
#define NOTHING_AGREED TG_NONE
#define REDUCE_V_AGREED TG_NONE
#define GATHER_V_AGREED TG_NONE
#define SCATTER_V_AGREED TG_NONE
#define EXCHANGE_V_AGREED TG_NONE
#define EXCHANGE_W_AGREED TG_NONE
#define NEIGHBOR_W_AGREED TG_NONE

/* A collective's bytes are one rank's share: its own block in a gather or a scatter, and otherwise all
 * that it contributes. An expression may read only the arguments that MPI defines on this rank, since the
 * others can be garbage. `known` is the call's struct tg_comm. */
#define COUNTED tg_bytes_of(count, type)
#define SENT tg_bytes_of(send_count, send_type)
#define SENT_OR(in_place) (send == MPI_IN_PLACE ? (in_place) : SENT)
#define OWN_BLOCK tg_bytes_of(counts[known->rank], type)
#define IF_TAKING_PART(bytes) (root == MPI_PROC_NULL ? 0 : (bytes))
#define IF_NOT_REMOTE_ROOT(bytes) (root < 0 ? 0 : (bytes))

/* X(blocking, non-blocking, kind, signature, ROOTED or UNROOTED, bytes) */
#define TG_COLLECTIVES(X) \
    X(MPI_Barrier, MPI_Ibarrier, TG_BARRIER, NOTHING, UNROOTED, 0) \
    X(MPI_Bcast, MPI_Ibcast, TG_BROADCAST, BUFFER, ROOTED, IF_TAKING_PART(COUNTED)) \
    X(MPI_Gather, MPI_Igather, TG_GATHER, BLOCKS, ROOTED, IF_NOT_REMOTE_ROOT(SENT_OR(COUNTED))) \
    X(MPI_Gatherv, MPI_Igatherv, TG_GATHER, GATHER_V, ROOTED, IF_NOT_REMOTE_ROOT(SENT_OR(OWN_BLOCK))) \
    X(MPI_Scatter, MPI_Iscatter, TG_SCATTER, BLOCKS, ROOTED, \
      IF_NOT_REMOTE_ROOT(receive == MPI_IN_PLACE ? SENT : COUNTED)) \
    X(MPI_Scatterv, MPI_Iscatterv, TG_SCATTER, SCATTER_V, ROOTED, \
      IF_NOT_REMOTE_ROOT(receive == MPI_IN_PLACE ? tg_bytes_of(send_counts[known->rank], send_type) : COUNTED)) \
    X(MPI_Allgather, MPI_Iallgather, TG_ALL_GATHER, BLOCKS, UNROOTED, SENT_OR(COUNTED)) \
    X(MPI_Allgatherv, MPI_Iallgatherv, TG_ALL_GATHER, GATHER_V, UNROOTED, SENT_OR(OWN_BLOCK)) \
    X(MPI_Alltoall, MPI_Ialltoall, TG_ALL_TO_ALL, BLOCKS, UNROOTED, known->peer_count * SENT_OR(COUNTED)) \
    X(MPI_Alltoallv, MPI_Ialltoallv, TG_ALL_TO_ALL, EXCHANGE_V, UNROOTED, \
      send == MPI_IN_PLACE ? total(known->peer_count, counts, &type, 0) \
                           : total(known->peer_count, send_counts, &send_type, 0)) \
    X(MPI_Alltoallw, MPI_Ialltoallw, TG_ALL_TO_ALL, EXCHANGE_W, UNROOTED, \
      send == MPI_IN_PLACE ? total(known->peer_count, counts, types, 1) \
                           : total(known->peer_count, send_counts, send_types, 1)) \
    X(MPI_Reduce, MPI_Ireduce, TG_REDUCE, REDUCE, ROOTED, IF_TAKING_PART(COUNTED)) \
    X(MPI_Allreduce, MPI_Iallreduce, TG_ALL_REDUCE, REDUCE, UNROOTED, COUNTED) \
    X(MPI_Reduce_scatter, MPI_Ireduce_scatter, TG_REDUCE_SCATTER, REDUCE_V, UNROOTED, \
      total(known->size, counts, &type, 0)) \
    X(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, TG_REDUCE_SCATTER, REDUCE, UNROOTED, \
      known->size * COUNTED) \
    X(MPI_Scan, MPI_Iscan, TG_SCAN, REDUCE, UNROOTED, COUNTED) \
    X(MPI_Exscan, MPI_Iexscan, TG_SCAN, REDUCE, UNROOTED, COUNTED) \
    X(MPI_Neighbor_allgather, MPI_Ineighbor_allgather, TG_NEIGHBOR_EXCHANGE, BLOCKS, UNROOTED, SENT) \
    X(MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv, TG_NEIGHBOR_EXCHANGE, GATHER_V, UNROOTED, SENT) \
    X(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, TG_NEIGHBOR_EXCHANGE, BLOCKS, UNROOTED, \
      tg_comm_neighbors(comm) * SENT) \
    X(MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv, TG_NEIGHBOR_EXCHANGE, EXCHANGE_V, UNROOTED, \
      total(tg_comm_neighbors(comm), send_counts, &send_type, 0)) \
    X(MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw, TG_NEIGHBOR_EXCHANGE, NEIGHBOR_W, UNROOTED, \
      total(tg_comm_neighbors(comm), send_counts, send_types, 1))

/* X(blocking, non-blocking, persistent) */
#define TG_SENDS(X) \
    X(MPI_Send, MPI_Isend, MPI_Send_init) \
    X(MPI_Bsend, MPI_Ibsend, MPI_Bsend_init) \
    X(MPI_Ssend, MPI_Issend, MPI_Ssend_init) \
    X(MPI_Rsend, MPI_Irsend, MPI_Rsend_init)

/* Each of these creates a communicator from `comm`, and returns it in `*created`.
 * X(name, parameters, arguments, whether all members of `comm` call it) */
#define TG_CONSTRUCTORS(X) \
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

/* Each of these frees the communicator that its one argument points to. */
#define TG_DESTRUCTORS(X) \
    X(MPI_Comm_free) \
    X(MPI_Comm_disconnect)

/* These calls may wait for other ranks. They make no event, but `hang` shows who is in them.
 * X(name, parameters, arguments) */
#define TG_UNRECORDED(X) \
    X(MPI_Win_create, (void *base, MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, MPI_Win *win), \
      (base, size, unit, info, comm, win)) \
    X(MPI_Win_allocate, (MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *win), \
      (size, unit, info, comm, base, win)) \
    X(MPI_Win_allocate_shared, \
      (MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *win), \
      (size, unit, info, comm, base, win)) \
    X(MPI_Win_create_dynamic, (MPI_Info info, MPI_Comm comm, MPI_Win *win), (info, comm, win)) \
    X(MPI_Win_free, (MPI_Win *win), (win)) \
    X(MPI_Win_fence, (int mode, MPI_Win win), (mode, win)) \
    X(MPI_Win_start, (MPI_Group group, int mode, MPI_Win win), (group, mode, win)) \
    X(MPI_Win_complete, (MPI_Win win), (win)) \
    X(MPI_Win_wait, (MPI_Win win), (win)) \
    X(MPI_Win_lock, (int type, int rank, int mode, MPI_Win win), (type, rank, mode, win)) \
    X(MPI_File_open, (MPI_Comm comm, const char *name, int mode, MPI_Info info, MPI_File *file), \
      (comm, name, mode, info, file)) \
    X(MPI_File_close, (MPI_File *file), (file)) \
    X(MPI_File_sync, (MPI_File file), (file)) \
    X(MPI_File_set_size, (MPI_File file, MPI_Offset size), (file, size)) \
    X(MPI_File_set_view, \
      (MPI_File file, MPI_Offset at, MPI_Datatype element, MPI_Datatype type, const char *form, MPI_Info info), \
      (file, at, element, type, form, info)) \
    X(MPI_File_read_all, (MPI_File file, void *data, int count, MPI_Datatype type, MPI_Status *status), \
      (file, data, count, type, status)) \
    X(MPI_File_read_at_all, \
      (MPI_File file, MPI_Offset at, void *data, int count, MPI_Datatype type, MPI_Status *status), \
      (file, at, data, count, type, status)) \
    X(MPI_File_write_all, \
      (MPI_File file, const void *data, int count, MPI_Datatype type, MPI_Status *status), \
      (file, data, count, type, status)) \
    X(MPI_File_write_at_all, \
      (MPI_File file, MPI_Offset at, const void *data, int count, MPI_Datatype type, MPI_Status *status), \
      (file, at, data, count, type, status))

/* clang-format on */

#endif
