/* The call ids: a number for each MPI and NCCL function, which the hot path stores in place of a name.
 *
 * The wrappers write ids into the live state and into the spool's short call records. The agent and `hang`
 * turn them back into names. Spools outlive the build that wrote them, so an id never changes: ADD NEW NAMES
 * AT THE END of the list. An id has 16 bits. The short record has only 8 for it, so a call with a larger id
 * is written as a long record, which holds the name itself.
 *
 * The list cannot be derived from the wrappers in mpi/: those may move,
 * and the readers of ids are built without mpi/. */
#ifndef TG_RUNTIME_CONTROL_CALL_NAMES_H
#define TG_RUNTIME_CONTROL_CALL_NAMES_H

#include <stdint.h>

/* clang-format off */
#define TG_CALL_NAMES(X) \
    X(MPI_Allgather) X(MPI_Allgatherv) X(MPI_Allreduce) X(MPI_Alltoall) X(MPI_Alltoallv) X(MPI_Alltoallw) \
    X(MPI_Barrier) X(MPI_Bcast) X(MPI_Bsend) X(MPI_Bsend_init) X(MPI_Cancel) X(MPI_Cart_create) \
    X(MPI_Cart_sub) X(MPI_Comm_create) X(MPI_Comm_create_from_group) X(MPI_Comm_create_group) \
    X(MPI_Comm_disconnect) X(MPI_Comm_dup) X(MPI_Comm_dup_with_info) X(MPI_Comm_free) X(MPI_Comm_idup) \
    X(MPI_Comm_idup_with_info) X(MPI_Comm_split) X(MPI_Comm_split_type) X(MPI_Dist_graph_create) \
    X(MPI_Dist_graph_create_adjacent) X(MPI_Exscan) X(MPI_File_close) X(MPI_File_open) \
    X(MPI_File_read_all) X(MPI_File_read_at_all) X(MPI_File_set_size) X(MPI_File_set_view) \
    X(MPI_File_sync) X(MPI_File_write_all) X(MPI_File_write_at_all) X(MPI_Finalize) X(MPI_Gather) \
    X(MPI_Gatherv) X(MPI_Graph_create) X(MPI_Iallgather) X(MPI_Iallgatherv) X(MPI_Iallreduce) \
    X(MPI_Ialltoall) X(MPI_Ialltoallv) X(MPI_Ialltoallw) X(MPI_Ibarrier) X(MPI_Ibcast) X(MPI_Ibsend) \
    X(MPI_Iexscan) X(MPI_Igather) X(MPI_Igatherv) X(MPI_Improbe) X(MPI_Imrecv) X(MPI_Ineighbor_allgather) \
    X(MPI_Ineighbor_allgatherv) X(MPI_Ineighbor_alltoall) X(MPI_Ineighbor_alltoallv) \
    X(MPI_Ineighbor_alltoallw) X(MPI_Init) X(MPI_Init_thread) X(MPI_Intercomm_create) \
    X(MPI_Intercomm_create_from_groups) X(MPI_Intercomm_merge) X(MPI_Iprobe) X(MPI_Irecv) X(MPI_Ireduce) \
    X(MPI_Ireduce_scatter) X(MPI_Ireduce_scatter_block) X(MPI_Irsend) X(MPI_Iscan) X(MPI_Iscatter) \
    X(MPI_Iscatterv) X(MPI_Isend) X(MPI_Isendrecv) X(MPI_Isendrecv_replace) X(MPI_Issend) X(MPI_Mprobe) \
    X(MPI_Mrecv) X(MPI_Neighbor_allgather) X(MPI_Neighbor_allgatherv) X(MPI_Neighbor_alltoall) \
    X(MPI_Neighbor_alltoallv) X(MPI_Neighbor_alltoallw) X(MPI_Probe) X(MPI_Recv) X(MPI_Recv_init) \
    X(MPI_Reduce) X(MPI_Reduce_scatter) X(MPI_Reduce_scatter_block) X(MPI_Request_free) X(MPI_Rsend) \
    X(MPI_Rsend_init) X(MPI_Scan) X(MPI_Scatter) X(MPI_Scatterv) X(MPI_Send) X(MPI_Send_init) \
    X(MPI_Sendrecv) X(MPI_Sendrecv_replace) X(MPI_Ssend) X(MPI_Ssend_init) X(MPI_Start) X(MPI_Startall) \
    X(MPI_Test) X(MPI_Testall) X(MPI_Testany) X(MPI_Testsome) X(MPI_Wait) X(MPI_Waitall) X(MPI_Waitany) \
    X(MPI_Waitsome) X(MPI_Win_allocate) X(MPI_Win_allocate_shared) X(MPI_Win_complete) X(MPI_Win_create) \
    X(MPI_Win_create_dynamic) X(MPI_Win_fence) X(MPI_Win_free) X(MPI_Win_lock) X(MPI_Win_start) \
    X(MPI_Win_wait) X(ncclAllGather) X(ncclAllReduce) X(ncclAlltoAll) X(ncclBroadcast) X(ncclGather) \
    X(ncclRecv) X(ncclReduce) X(ncclReduceScatter) X(ncclScatter) X(ncclSend) \
    X(MPI_Put) X(MPI_Get) X(MPI_Accumulate) X(MPI_Get_accumulate) X(MPI_Rput) X(MPI_Rget) \
    X(MPI_Raccumulate) X(MPI_Rget_accumulate) X(MPI_Fetch_and_op) X(MPI_Compare_and_swap) X(MPI_Win_post) \
    X(MPI_Win_test) X(MPI_Win_unlock) X(MPI_Win_lock_all) X(MPI_Win_unlock_all) X(MPI_Win_flush) \
    X(MPI_Win_flush_all) X(MPI_Win_flush_local) X(MPI_Win_flush_local_all) X(MPI_Psend_init) \
    X(MPI_Precv_init) X(MPI_Pready) X(MPI_Pready_range) X(MPI_Pready_list) X(MPI_Parrived) \
    X(MPI_Request_get_status) X(MPI_Request_get_status_all) X(MPI_Request_get_status_any) \
    X(MPI_Request_get_status_some) X(MPI_File_preallocate) X(MPI_File_set_info) X(MPI_File_set_atomicity) \
    X(MPI_File_seek_shared) X(MPI_Session_init) X(MPI_Session_finalize) X(MPI_Comm_spawn) \
    X(MPI_Comm_spawn_multiple) X(MPI_File_read) X(MPI_File_read_at) X(MPI_File_read_shared) \
    X(MPI_File_read_ordered) X(MPI_File_read_all_begin) X(MPI_File_read_at_all_begin) \
    X(MPI_File_read_ordered_begin) X(MPI_File_read_all_end) X(MPI_File_read_at_all_end) \
    X(MPI_File_read_ordered_end) X(MPI_File_iread) X(MPI_File_iread_at) X(MPI_File_iread_shared) \
    X(MPI_File_iread_all) X(MPI_File_iread_at_all) X(MPI_File_write) X(MPI_File_write_at) \
    X(MPI_File_write_shared) X(MPI_File_write_ordered) X(MPI_File_write_all_begin) \
    X(MPI_File_write_at_all_begin) X(MPI_File_write_ordered_begin) X(MPI_File_write_all_end) \
    X(MPI_File_write_at_all_end) X(MPI_File_write_ordered_end) X(MPI_File_iwrite) X(MPI_File_iwrite_at) \
    X(MPI_File_iwrite_shared) X(MPI_File_iwrite_all) X(MPI_File_iwrite_at_all) X(MPI_Barrier_init) \
    X(MPI_Bcast_init) X(MPI_Gather_init) X(MPI_Gatherv_init) X(MPI_Scatter_init) X(MPI_Scatterv_init) \
    X(MPI_Allgather_init) X(MPI_Allgatherv_init) X(MPI_Alltoall_init) X(MPI_Alltoallv_init) \
    X(MPI_Alltoallw_init) X(MPI_Reduce_init) X(MPI_Allreduce_init) X(MPI_Reduce_scatter_init) \
    X(MPI_Reduce_scatter_block_init) X(MPI_Scan_init) X(MPI_Exscan_init) X(MPI_Neighbor_allgather_init) \
    X(MPI_Neighbor_allgatherv_init) X(MPI_Neighbor_alltoall_init) X(MPI_Neighbor_alltoallv_init) \
    X(MPI_Neighbor_alltoallw_init) X(MPI_Buffer_detach) X(MPI_Buffer_flush) X(MPI_Comm_accept) \
    X(MPI_Comm_connect) X(MPI_Comm_detach_buffer) X(MPI_Comm_flush_buffer) X(MPI_Comm_join) \
    X(MPI_Comm_set_info) X(MPI_File_delete) X(MPI_File_get_position_shared) X(MPI_Lookup_name) \
    X(MPI_Publish_name) X(MPI_Session_detach_buffer) X(MPI_Session_flush_buffer) X(MPI_Unpublish_name) \
    X(MPI_Win_set_info) X(MPIX_Comm_agree) X(MPIX_Comm_shrink) X(MPIX_Stream_comm_create) \
    X(MPIX_Stream_comm_create_multiplex) X(MPIX_Stream_recv) X(MPIX_Stream_send) X(MPIX_Threadcomm_finish) \
    X(MPIX_Threadcomm_free) X(MPIX_Threadcomm_init) X(MPIX_Threadcomm_start) \
    X(MPI_Win_sync)
/* clang-format on */

#define TG_CALL_ENUMERATOR(name) TG_CALL_##name,
enum tg_call_name {
    TG_NO_CALL,
    TG_CALL_NAMES(TG_CALL_ENUMERATOR) TG_CALL_NAME_COUNT
};

_Static_assert(TG_CALL_NAME_COUNT - 1 <= UINT16_MAX, "call ids are held in 16 bits");
_Static_assert(TG_CALL_ncclSend == 132, "released spools hold these ids: add new names at the end");

/* Each wrapper asserts this of its function. If the name is missing above, the compiler's first error
 * points here: "struct tg_list_in_call_names_h has no member named MPI_X". */
#define TG_ASSERT_CALL_IS_NAMED(function) \
    _Static_assert(sizeof(((struct tg_list_in_call_names_h *)0)->function), "")

#define TG_CALL_MEMBER(name) char name;
struct tg_list_in_call_names_h {
    TG_CALL_NAMES(TG_CALL_MEMBER)
};

/* Returns an empty text for TG_NO_CALL, and for an id that this build does not know. */
const char *tg_call_name(unsigned call);

/* Returns TG_NO_CALL unless the text names an MPI call. Case does not matter, as in Fortran. */
enum tg_call_name tg_mpi_call_named(const char *name);

#endif
