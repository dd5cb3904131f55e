/* The functions of MPI 3.1 that we wrap, which every MPI has. A newer one must not be listed (rebind.h). */
#ifndef TG_MPI_FRONT_EXPORTED_H
#define TG_MPI_FRONT_EXPORTED_H

/* clang-format off */
/* X(function, the number of its parameters) */
#define TG_EXPORTED_FUNCTIONS(X) \
    X(MPI_Accumulate, 9) X(MPI_Allgather, 7) X(MPI_Allgatherv, 8) X(MPI_Allreduce, 6) X(MPI_Alltoall, 7) \
    X(MPI_Alltoallv, 9) X(MPI_Alltoallw, 9) X(MPI_Barrier, 1) X(MPI_Bcast, 5) X(MPI_Bsend, 6) \
    X(MPI_Bsend_init, 7) X(MPI_Buffer_detach, 2) X(MPI_Cancel, 1) X(MPI_Cart_create, 6) X(MPI_Cart_sub, 3) \
    X(MPI_Comm_accept, 5) X(MPI_Comm_c2f, 1) X(MPI_Comm_connect, 5) X(MPI_Comm_create, 3) \
    X(MPI_Comm_create_group, 4) X(MPI_Comm_disconnect, 1) X(MPI_Comm_dup, 2) X(MPI_Comm_dup_with_info, 3) \
    X(MPI_Comm_free, 1) X(MPI_Comm_idup, 3) X(MPI_Comm_join, 2) X(MPI_Comm_set_info, 2) \
    X(MPI_Comm_spawn, 8) X(MPI_Comm_spawn_multiple, 9) X(MPI_Comm_split, 4) X(MPI_Comm_split_type, 5) \
    X(MPI_Compare_and_swap, 7) X(MPI_Dist_graph_create, 9) X(MPI_Dist_graph_create_adjacent, 10) \
    X(MPI_Exscan, 6) X(MPI_Fetch_and_op, 7) X(MPI_File_close, 1) X(MPI_File_delete, 2) \
    X(MPI_File_get_position_shared, 2) X(MPI_File_iread, 5) X(MPI_File_iread_all, 5) \
    X(MPI_File_iread_at, 6) X(MPI_File_iread_at_all, 6) X(MPI_File_iread_shared, 5) X(MPI_File_iwrite, 5) \
    X(MPI_File_iwrite_all, 5) X(MPI_File_iwrite_at, 6) X(MPI_File_iwrite_at_all, 6) \
    X(MPI_File_iwrite_shared, 5) X(MPI_File_open, 5) X(MPI_File_preallocate, 2) X(MPI_File_read, 5) \
    X(MPI_File_read_all, 5) X(MPI_File_read_all_begin, 4) X(MPI_File_read_all_end, 3) \
    X(MPI_File_read_at, 6) X(MPI_File_read_at_all, 6) X(MPI_File_read_at_all_begin, 5) \
    X(MPI_File_read_at_all_end, 3) X(MPI_File_read_ordered, 5) X(MPI_File_read_ordered_begin, 4) \
    X(MPI_File_read_ordered_end, 3) X(MPI_File_read_shared, 5) X(MPI_File_seek_shared, 3) \
    X(MPI_File_set_atomicity, 2) X(MPI_File_set_info, 2) X(MPI_File_set_size, 2) X(MPI_File_set_view, 6) \
    X(MPI_File_sync, 1) X(MPI_File_write, 5) X(MPI_File_write_all, 5) X(MPI_File_write_all_begin, 4) \
    X(MPI_File_write_all_end, 3) X(MPI_File_write_at, 6) X(MPI_File_write_at_all, 6) \
    X(MPI_File_write_at_all_begin, 5) X(MPI_File_write_at_all_end, 3) X(MPI_File_write_ordered, 5) \
    X(MPI_File_write_ordered_begin, 4) X(MPI_File_write_ordered_end, 3) X(MPI_File_write_shared, 5) \
    X(MPI_Finalize, 0) X(MPI_Gather, 8) X(MPI_Gatherv, 9) X(MPI_Get, 8) X(MPI_Get_accumulate, 12) \
    X(MPI_Graph_create, 6) X(MPI_Iallgather, 8) X(MPI_Iallgatherv, 9) X(MPI_Iallreduce, 7) \
    X(MPI_Ialltoall, 8) X(MPI_Ialltoallv, 10) X(MPI_Ialltoallw, 10) X(MPI_Ibarrier, 2) X(MPI_Ibcast, 6) \
    X(MPI_Ibsend, 7) X(MPI_Iexscan, 7) X(MPI_Igather, 9) X(MPI_Igatherv, 10) X(MPI_Improbe, 6) \
    X(MPI_Imrecv, 5) X(MPI_Ineighbor_allgather, 8) X(MPI_Ineighbor_allgatherv, 9) \
    X(MPI_Ineighbor_alltoall, 8) X(MPI_Ineighbor_alltoallv, 10) X(MPI_Ineighbor_alltoallw, 10) \
    X(MPI_Init, 2) X(MPI_Init_thread, 4) X(MPI_Initialized, 1) X(MPI_Intercomm_create, 6) \
    X(MPI_Intercomm_merge, 3) X(MPI_Iprobe, 5) X(MPI_Irecv, 7) X(MPI_Ireduce, 8) X(MPI_Ireduce_scatter, 7) \
    X(MPI_Ireduce_scatter_block, 7) X(MPI_Irsend, 7) X(MPI_Iscan, 7) X(MPI_Iscatter, 9) \
    X(MPI_Iscatterv, 10) X(MPI_Isend, 7) X(MPI_Issend, 7) X(MPI_Lookup_name, 3) X(MPI_Mprobe, 5) \
    X(MPI_Mrecv, 5) X(MPI_Neighbor_allgather, 7) X(MPI_Neighbor_allgatherv, 8) X(MPI_Neighbor_alltoall, 7) \
    X(MPI_Neighbor_alltoallv, 9) X(MPI_Neighbor_alltoallw, 9) X(MPI_Probe, 4) X(MPI_Publish_name, 3) \
    X(MPI_Put, 8) X(MPI_Raccumulate, 10) X(MPI_Recv, 7) X(MPI_Recv_init, 7) X(MPI_Reduce, 7) \
    X(MPI_Reduce_scatter, 6) X(MPI_Reduce_scatter_block, 6) X(MPI_Request_free, 1) \
    X(MPI_Request_get_status, 3) X(MPI_Rget, 9) X(MPI_Rget_accumulate, 13) X(MPI_Rput, 9) X(MPI_Rsend, 6) \
    X(MPI_Rsend_init, 7) X(MPI_Scan, 6) X(MPI_Scatter, 8) X(MPI_Scatterv, 9) X(MPI_Send, 6) \
    X(MPI_Send_init, 7) X(MPI_Sendrecv, 12) X(MPI_Sendrecv_replace, 9) X(MPI_Ssend, 6) \
    X(MPI_Ssend_init, 7) X(MPI_Start, 1) X(MPI_Startall, 2) X(MPI_Test, 3) X(MPI_Testall, 4) \
    X(MPI_Testany, 5) X(MPI_Testsome, 5) X(MPI_Unpublish_name, 3) X(MPI_Wait, 2) X(MPI_Waitall, 3) \
    X(MPI_Waitany, 4) X(MPI_Waitsome, 5) X(MPI_Win_allocate, 6) X(MPI_Win_allocate_shared, 6) \
    X(MPI_Win_complete, 1) X(MPI_Win_create, 6) X(MPI_Win_create_dynamic, 3) X(MPI_Win_fence, 2) \
    X(MPI_Win_flush, 2) X(MPI_Win_flush_all, 1) X(MPI_Win_flush_local, 2) X(MPI_Win_flush_local_all, 1) \
    X(MPI_Win_free, 1) X(MPI_Win_lock, 4) X(MPI_Win_lock_all, 2) X(MPI_Win_post, 3) X(MPI_Win_set_info, 2) \
    X(MPI_Win_start, 3) X(MPI_Win_sync, 1) \
    X(MPI_Win_test, 2) X(MPI_Win_unlock, 2) X(MPI_Win_unlock_all, 1) \
    X(MPI_Win_wait, 1)
/* clang-format on */

#endif
