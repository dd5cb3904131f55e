/* Call ids: those of released spools stay, and large ones reach the diagnosis of a hang whole. */
#include <string.h>

#include "analysis/hang/diagnose.h"
#include "analysis/hang/state_file.h"
#include "core/clock.h"
#include "support.h"

static void released_ids_keep_their_numbers(void **state)
{
    (void)state;
    static const char released[] =
        "MPI_Allgather MPI_Allgatherv MPI_Allreduce MPI_Alltoall MPI_Alltoallv MPI_Alltoallw MPI_Barrier "
        "MPI_Bcast MPI_Bsend MPI_Bsend_init MPI_Cancel MPI_Cart_create MPI_Cart_sub MPI_Comm_create "
        "MPI_Comm_create_from_group MPI_Comm_create_group MPI_Comm_disconnect MPI_Comm_dup "
        "MPI_Comm_dup_with_info MPI_Comm_free MPI_Comm_idup MPI_Comm_idup_with_info MPI_Comm_split "
        "MPI_Comm_split_type MPI_Dist_graph_create MPI_Dist_graph_create_adjacent MPI_Exscan "
        "MPI_File_close MPI_File_open MPI_File_read_all MPI_File_read_at_all MPI_File_set_size "
        "MPI_File_set_view MPI_File_sync MPI_File_write_all MPI_File_write_at_all MPI_Finalize MPI_Gather "
        "MPI_Gatherv MPI_Graph_create MPI_Iallgather MPI_Iallgatherv MPI_Iallreduce MPI_Ialltoall "
        "MPI_Ialltoallv MPI_Ialltoallw MPI_Ibarrier MPI_Ibcast MPI_Ibsend MPI_Iexscan MPI_Igather "
        "MPI_Igatherv MPI_Improbe MPI_Imrecv MPI_Ineighbor_allgather MPI_Ineighbor_allgatherv "
        "MPI_Ineighbor_alltoall MPI_Ineighbor_alltoallv MPI_Ineighbor_alltoallw MPI_Init MPI_Init_thread "
        "MPI_Intercomm_create MPI_Intercomm_create_from_groups MPI_Intercomm_merge MPI_Iprobe MPI_Irecv "
        "MPI_Ireduce MPI_Ireduce_scatter MPI_Ireduce_scatter_block MPI_Irsend MPI_Iscan MPI_Iscatter "
        "MPI_Iscatterv MPI_Isend MPI_Isendrecv MPI_Isendrecv_replace MPI_Issend MPI_Mprobe MPI_Mrecv "
        "MPI_Neighbor_allgather MPI_Neighbor_allgatherv MPI_Neighbor_alltoall MPI_Neighbor_alltoallv "
        "MPI_Neighbor_alltoallw MPI_Probe MPI_Recv MPI_Recv_init MPI_Reduce MPI_Reduce_scatter "
        "MPI_Reduce_scatter_block MPI_Request_free MPI_Rsend MPI_Rsend_init MPI_Scan MPI_Scatter "
        "MPI_Scatterv MPI_Send MPI_Send_init MPI_Sendrecv MPI_Sendrecv_replace MPI_Ssend MPI_Ssend_init "
        "MPI_Start MPI_Startall MPI_Test MPI_Testall MPI_Testany MPI_Testsome MPI_Wait MPI_Waitall "
        "MPI_Waitany MPI_Waitsome MPI_Win_allocate MPI_Win_allocate_shared MPI_Win_complete "
        "MPI_Win_create MPI_Win_create_dynamic MPI_Win_fence MPI_Win_free MPI_Win_lock MPI_Win_start "
        "MPI_Win_wait ncclAllGather ncclAllReduce ncclAlltoAll ncclBroadcast ncclGather ncclRecv "
        "ncclReduce ncclReduceScatter ncclScatter ncclSend ";
    struct tg_bytes names = {0};
    for (unsigned call = 1; call <= 132; call++) {
        tg_bytes_append(&names, tg_call_name(call), strlen(tg_call_name(call)));
        tg_bytes_append(&names, " ", 1);
    }
    tg_bytes_append(&names, "", 1);
    assert_string_equal(names.items, released);
    assert_string_equal(tg_call_name(TG_NO_CALL), "");
    assert_string_equal(tg_call_name(TG_CALL_NAME_COUNT), "");
    free(names.items);
}

static void the_short_record_keeps_its_bytes(void **state)
{
    (void)state;
    struct tg_short_call record = {.type = TG_RECORD_CALL,
                                   .call = TG_CALL_MPI_Allreduce,
                                   .flags = 2,
                                   .operation_count = 1,
                                   .start = 4,
                                   .duration = 5};
    assert_memory_equal(&record, ((uint8_t[]){10, 3, 2, 1, 4, 0, 0, 0, 5, 0, 0, 0}), 12);
}

/* The saved state of one of two ranks, which has waited for a minute in their first collective. */
static struct tg_bytes state_in_collective(int rank, uint16_t call)
{
    struct tg_rank_state state = {.head = {.rank = rank}};
    struct tg_comm_state comm = {.number = 1, .live = {.id = 7}};
    tg_live_comm_enter(&comm.live, 0, call, 1, INT64_C(1) << 40);
    TG_APPEND(state.communicators, comm);
    TG_APPEND(state.waits, (struct tg_live_wait){0, TG_NONE, TG_NONE, 1, call, TG_BROADCAST});
    TG_APPEND(state.threads,
              (struct tg_thread_state){.silent_for = 60 * TG_SECOND, .wait_count = 1, .call = call});
    struct tg_bytes bytes = {0};
    tg_state_encode(&state, &bytes);
    tg_state_free(&state);
    return bytes;
}

static void calls_that_differ_only_above_8_bits_are_a_mismatch(void **state)
{
    (void)state;
    const uint16_t calls[] = {TG_CALL_MPI_Bcast + 0x100, TG_CALL_MPI_Bcast + 0xff00};
    struct tg_rank_state states[2];
    for (int rank = 0; rank < 2; rank++) {
        struct tg_bytes bytes = state_in_collective(rank, calls[rank]);
        assert_true(tg_state_decode(&bytes, 2, &states[rank]));
        assert_int_equal(states[rank].threads.items[0].call, calls[rank]);
        free(bytes.items);
    }
    struct tg_snapshot job = {.world_size = 2, .states = (struct tg_rank_state *[]){&states[0], &states[1]}};
    struct tg_diagnosis diagnosis;
    tg_diagnose_hang(&diagnosis, &job);
    const struct tg_hung_comm *comm = diagnosis.communicators.items[0];
    assert_int_equal(comm->variants.count, 2);
    assert_int_equal(diagnosis.blockages.count, 2);
    for (int rank = 0; rank < 2; rank++) {
        assert_int_equal(diagnosis.blockages.items[rank].call, calls[rank]);
        assert_int_equal(comm->variants.items[rank].collective.call, calls[rank]);
        assert_int_equal(comm->variants.items[rank].collective.root, 1);
        assert_int_equal(comm->variants.items[rank].collective.bytes, INT64_C(1) << 40);
    }
    tg_diagnosis_free(&diagnosis);
    tg_state_free(&states[0]);
    tg_state_free(&states[1]);
}

static void a_state_of_another_layout_is_refused(void **state)
{
    (void)state;
    struct tg_bytes bytes = state_in_collective(0, TG_CALL_MPI_Bcast);
    bytes.items[offsetof(struct tg_state_head, layout)] ^= 1;
    assert_false(tg_state_decode(&bytes, 2, &(struct tg_rank_state){0}));
    free(bytes.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(released_ids_keep_their_numbers),
        cmocka_unit_test(the_short_record_keeps_its_bytes),
        cmocka_unit_test(calls_that_differ_only_above_8_bits_are_a_mismatch),
        cmocka_unit_test(a_state_of_another_layout_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
