/* The table of collectives, which wrap_collectives.c expands into their blocking, non-blocking and persistent
 * forms. */
#ifndef TG_MPI_COLLECTIVES_H
#define TG_MPI_COLLECTIVES_H

/* clang-format off */

/* A collective's signature NAME is three macros. NAME_PARAMETERS and NAME_ARGUMENTS list all that comes
 * before the root or the communicator. NAME_AGREED follows below. */
#define BUFFER_PARAMETERS void *buffer, tg_count count, MPI_Datatype type,
#define BUFFER_ARGUMENTS buffer, count, type,
#define NOTHING_PARAMETERS
#define NOTHING_ARGUMENTS
#define REDUCE_PARAMETERS const void *send, void *receive, tg_count count, MPI_Datatype type, MPI_Op op,
#define REDUCE_ARGUMENTS send, receive, count, type, op,
#define REDUCE_V_PARAMETERS const void *send, void *receive, const tg_count *counts, MPI_Datatype type, MPI_Op op,
#define REDUCE_V_ARGUMENTS send, receive, counts, type, op,

#define SEND_ONE const void *send, tg_count send_count, MPI_Datatype send_type,
#define SEND_MANY \
    const void *send, const tg_count *send_counts, const tg_displacement *send_displs, MPI_Datatype send_type,
#define RECEIVE_ONE void *receive, tg_count count, MPI_Datatype type,
#define RECEIVE_MANY void *receive, const tg_count *counts, const tg_displacement *displs, MPI_Datatype type,
#define BLOCKS_PARAMETERS SEND_ONE RECEIVE_ONE
#define BLOCKS_ARGUMENTS send, send_count, send_type, receive, count, type,
#define GATHER_V_PARAMETERS SEND_ONE RECEIVE_MANY
#define GATHER_V_ARGUMENTS send, send_count, send_type, receive, counts, displs, type,
#define SCATTER_V_PARAMETERS SEND_MANY RECEIVE_ONE
#define SCATTER_V_ARGUMENTS send, send_counts, send_displs, send_type, receive, count, type,
#define EXCHANGE_V_PARAMETERS SEND_MANY RECEIVE_MANY
#define EXCHANGE_V_ARGUMENTS send, send_counts, send_displs, send_type, receive, counts, displs, type,
#define TYPED_BLOCKS(displ_type) \
    const void *send, const tg_count *send_counts, const displ_type *send_displs, \
    const MPI_Datatype *send_types, \
    void *receive, const tg_count *counts, const displ_type *displs, const MPI_Datatype *types,
#define EXCHANGE_W_PARAMETERS TYPED_BLOCKS(tg_displacement)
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

/* X(blocking, non-blocking, kind, signature, ROOTED or UNROOTED, bytes). The barrier stands apart because it
 * has no large-count form. */
#define TG_BARRIERS(X) X(MPI_Barrier, MPI_Ibarrier, TG_BARRIER, NOTHING, UNROOTED, 0)
#define TG_COLLECTIVES(X) \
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

/* clang-format on */

#endif
