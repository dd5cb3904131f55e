/* The summary's figures for MPI, on small traces whose every time is chosen. */
#include "analysis/summary/summary.h"
#include "support.h"

enum {
    LARGE = 1000000,
    SMALL = 8,
};

static struct tg_summary summary;

static void summarise(struct test_job *job, struct tg_selection selection)
{
    struct tg_trace *trace = finish_job(job);
    assert_true(tg_summarise(&summary, trace, &selection));
    tg_trace_close(trace);
    for (size_t i = 0; i < summary.ranks.count; i++) {
        const int64_t *figures = summary.ranks.items[i].mpi.figures;
        assert_int_equal(figures[TG_MPI_LATE_SENDER] + figures[TG_MPI_LATE_RECEIVER] +
                             figures[TG_MPI_COLLECTIVE_WAIT] + figures[TG_MPI_UNCLEAR] + figures[TG_MPI_IO] +
                             figures[TG_MPI_OTHER],
                         figures[TG_MPI_INSIDE]);
    }
}

static int forget(void **state)
{
    (void)state;
    tg_summary_free(&summary);
    summary = (struct tg_summary){0};
    return 0;
}

/* `index` counts the selected ranks. */
static int64_t figure(int index, enum tg_mpi_figure which)
{
    return summary.ranks.items[index].mpi.figures[which];
}

static struct tg_volume between(int from, int to)
{
    const struct tg_pair_volumes *pairs = &summary.traffic.rank_pairs;
    for (size_t i = 0; i < pairs->count; i++)
        if (pairs->items[i].from == from && pairs->items[i].to == to)
            return pairs->items[i].volume;
    return (struct tg_volume){0};
}

/* Returns a blocking operation on the communicator of all ranks. */
static struct tg_operation operation(const struct test_job *job, enum tg_operation_kind kind, int peer,
                                     int64_t bytes, int tag)
{
    return (struct tg_operation){.bytes = bytes,
                                 .communicator = (1U << job->size) - 1,
                                 .peer = peer,
                                 .tag = tag,
                                 .kind = kind,
                                 .phase = TG_BLOCKING};
}

/* Adds a blocking message with the sender's and the receiver's times. Each message needs its own tag. */
static void add_message(struct test_job *job, int from, int to, int64_t bytes, int tag,
                        struct tg_interval sending, struct tg_interval receiving)
{
    add_call(job, from, sending.first, sending.end, operation(job, TG_SEND, to, bytes, tag));
    add_call(job, to, receiving.first, receiving.end, operation(job, TG_RECEIVE, from, bytes, tag));
}

/* Posts the operations 1 ns apart from `posted` on, and completes them all in one call. */
static void add_waitall(struct test_job *job, int rank, int64_t posted, struct tg_interval wait,
                        struct tg_operation *operations, int count)
{
    for (int i = 0; i < count; i++) {
        operations[i].request = posted + i + 1;
        operations[i].phase = TG_POSTS;
        add_call(job, rank, posted + i, posted + i + 1, operations[i]);
        operations[i].phase = TG_COMPLETES;
    }
    add_call(job, rank, wait.first, wait.end, operations[0]);
    for (int i = 1; i < count; i++)
        add_to_last_call(job, rank, operations[i]);
}

static void move_to_thread(struct test_job *job, int rank, int thread)
{
    struct tg_batch *batch = &job->batches[rank];
    struct tg_track track = batch->tracks.items[0];
    track.id = thread;
    TG_LAST(batch->events).track = tg_batch_add_track(batch, track);
}

static void add_arg(struct test_job *job, int rank, const char *key, enum tg_arg_type type, int64_t value)
{
    struct tg_batch *batch = &job->batches[rank];
    TG_APPEND(batch->args, (struct tg_arg){value, tg_names_add(&batch->strings, key), type});
    TG_LAST(batch->events).arg_count++;
}

#define AT(first, end) ((struct tg_interval){first, end})

static void test_the_span_lies_between_init_and_finalize(void **state)
{
    (void)state;
    struct test_job job = {2};
    for (int rank = 0; rank < 2; rank++) {
        add_slice(&job, rank, TG_RANGE, "main", 0, 9000);
        add_slice(&job, rank, TG_MPI_CALL, "MPI_Init", 100, 1000);
        TG_LAST(job.batches[rank].events).flags = TG_EVENT_SETUP;
        add_slice(&job, rank, TG_OVERHEAD, "tracegather clock sync", 1000, 1500);
        add_call(&job, rank, 2000 + 300 * rank, 2400, operation(&job, TG_BARRIER, TG_NONE, 0, TG_NONE));
        add_call(&job, rank, 3000 + 2000 * rank, 5100, operation(&job, TG_FINALIZE, TG_NONE, 0, TG_NONE));
    }
    summarise(&job, (struct tg_selection){0});
    const int64_t expected[2][TG_MPI_FIGURE_COUNT] = {{[TG_MPI_CALLS] = 1,
                                                       [TG_MPI_SPAN] = 1500,
                                                       [TG_MPI_INSIDE] = 400,
                                                       [TG_MPI_COLLECTIVE_WAIT] = 300,
                                                       [TG_MPI_OTHER] = 100,
                                                       [TG_MPI_INIT] = 900,
                                                       [TG_MPI_FINALIZE] = 2100},
                                                      {[TG_MPI_CALLS] = 1,
                                                       [TG_MPI_SPAN] = 3500,
                                                       [TG_MPI_INSIDE] = 100,
                                                       [TG_MPI_OTHER] = 100,
                                                       [TG_MPI_INIT] = 900,
                                                       [TG_MPI_FINALIZE] = 100}};
    for (int rank = 0; rank < 2; rank++)
        for (int which = 0; which < TG_MPI_FIGURE_COUNT; which++)
            assert_int_equal(figure(rank, which), expected[rank][which]);
    assert_int_equal(summary.mpi[TG_MPI_SPAN], 5000);
}

static void test_a_late_sender_and_a_late_receiver(void **state)
{
    (void)state;
    struct test_job job = {2};
    add_message(&job, 0, 1, LARGE, 1, AT(700, 800), AT(0, 800));
    add_message(&job, 0, 1, LARGE, 2, AT(1000, 1600), AT(1300, 1600));
    /* This send is buffered, so nobody waits, and its quick receive says nothing of the link. */
    add_message(&job, 0, 1, LARGE, 3, AT(2000, 2010), AT(2500, 2501));
    summarise(&job, (struct tg_selection){0});
    assert_int_equal(figure(1, TG_MPI_LATE_SENDER), 700);
    assert_int_equal(figure(0, TG_MPI_LATE_RECEIVER), 300);
    assert_int_equal(figure(0, TG_MPI_LATE_SENDER) + figure(1, TG_MPI_LATE_RECEIVER), 0);
    struct tg_volume volume = between(0, 1);
    assert_int_equal(volume.count, 3);
    assert_int_equal(volume.bytes, 3 * LARGE);
    assert_int_equal(volume.timed_bytes, 2 * LARGE);
    assert_int_equal(volume.transfer, 100 + 300);
}

static void test_a_waitall_waits_once_and_times_only_its_last_message(void **state)
{
    (void)state;
    struct test_job job = {4};
    struct tg_operation own[] = {operation(&job, TG_RECEIVE, 1, LARGE, 0),
                                 operation(&job, TG_RECEIVE, 2, LARGE, 0),
                                 operation(&job, TG_SEND, 3, LARGE, 0)};
    add_waitall(&job, 0, 0, AT(100, 1000), own, 3);
    add_call(&job, 1, 300, 400, operation(&job, TG_SEND, 0, LARGE, 0));
    add_call(&job, 2, 800, 1000, operation(&job, TG_SEND, 0, LARGE, 0));
    add_call(&job, 3, 810, 900, operation(&job, TG_RECEIVE, 0, LARGE, 0));
    summarise(&job, (struct tg_selection){0});
    assert_int_equal(figure(0, TG_MPI_LATE_SENDER), 700);
    assert_int_equal(figure(0, TG_MPI_LATE_RECEIVER), 10);
    assert_int_equal(between(1, 0).timed_bytes, 0);
    assert_int_equal(between(2, 0).transfer, 200);
    assert_int_equal(between(0, 3).transfer, 90);
}

static void test_messages_under_way_together_share_their_time(void **state)
{
    (void)state;
    struct test_job job = {2};
    for (int rank = 0; rank < 2; rank++) {
        struct tg_operation own[3];
        for (int tag = 0; tag < 3; tag++)
            own[tag] = operation(&job, rank == 0 ? TG_SEND : TG_RECEIVE, 1 - rank, LARGE, tag);
        add_waitall(&job, rank, 0, AT(10, 1000), own, 3);
    }
    summarise(&job, (struct tg_selection){0});
    assert_int_equal(between(0, 1).timed_bytes, 3 * LARGE);
    assert_int_equal(between(0, 1).transfer, 1000);
}

static void test_a_message_is_not_timed_while_either_rank_computes(void **state)
{
    (void)state;
    struct test_job job = {2};
    struct tg_operation send = operation(&job, TG_SEND, 1, LARGE, 0),
                        receive = operation(&job, TG_RECEIVE, 0, LARGE, 1);
    add_waitall(&job, 0, 0, AT(90000, 100000), &send, 1);
    add_call(&job, 1, 0, 100000, operation(&job, TG_RECEIVE, 0, LARGE, 0));
    add_call(&job, 0, 200000, 300000, operation(&job, TG_SEND, 1, LARGE, 1));
    add_waitall(&job, 1, 200000, AT(290000, 300000), &receive, 1);
    summarise(&job, (struct tg_selection){0});
    assert_int_equal(between(0, 1).count, 2);
    assert_int_equal(between(0, 1).timed_bytes, 0);
}

/* Adds MPI_Irecv from the previous rank, MPI_Send to the next, and an MPI_Wait that ends 20 ns after it. */
static void add_shift(struct test_job *job, int rank, int64_t start, int64_t sent)
{
    struct tg_operation receive = operation(job, TG_RECEIVE, (rank + job->size - 1) % job->size, LARGE, 0);
    receive.request = start + 1;
    receive.phase = TG_POSTS;
    add_call(job, rank, start, start + 5, receive);
    add_call(job, rank, start + 10, sent, operation(job, TG_SEND, (rank + 1) % job->size, LARGE, 0));
    receive.phase = TG_COMPLETES;
    add_call(job, rank, sent + 10, sent + 20, receive);
}

static void test_a_receive_is_timed_through_a_send_unless_that_waits(void **state)
{
    (void)state;
    struct test_job job = {3};
    add_call(&job, 0, 0, 1000, operation(&job, TG_SEND, 1, LARGE, 0));
    add_call(&job, 0, 4000, 6000, operation(&job, TG_RECEIVE, 2, LARGE, 0));
    add_shift(&job, 1, 0, 6000);
    add_shift(&job, 2, 5000, 6000);
    summarise(&job, (struct tg_selection){0});
    assert_int_equal(between(0, 1).timed_bytes, 0);
    assert_int_equal(between(1, 2).transfer, 1020);
}

static void test_threads_and_nested_calls_count_once(void **state)
{
    (void)state;
    struct test_job job = {2};
    add_message(&job, 1, 0, SMALL, 1, AT(500, 510), AT(0, 520));
    add_message(&job, 1, 0, SMALL, 2, AT(800, 810), AT(100, 820));
    move_to_thread(&job, 0, 2);
    add_slice(&job, 0, TG_MPI_CALL, "MPI_Comm_free", 200, 300);
    summarise(&job, (struct tg_selection){0});
    assert_int_equal(figure(0, TG_MPI_CALLS), 3);
    assert_int_equal(figure(0, TG_MPI_INSIDE), 820);
    assert_int_equal(figure(0, TG_MPI_LATE_SENDER), 800);
}

static void test_the_clock_bound_limits_what_is_asserted(void **state)
{
    (void)state;
    struct test_job job = {2, .clock_error = 50};
    add_message(&job, 1, 0, LARGE, 1, AT(45, 200), AT(0, 200));
    add_message(&job, 1, 0, LARGE, 2, AT(1060, 1660), AT(1000, 1660));
    /* The clocks put this send after the end of its receive. */
    add_message(&job, 1, 0, SMALL, 3, AT(2430, 2440), AT(2000, 2400));
    summarise(&job, (struct tg_selection){0});
    assert_int_equal(figure(0, TG_MPI_UNCLEAR), 45);
    assert_int_equal(figure(0, TG_MPI_LATE_SENDER), 60 + 400);
    assert_int_equal(between(1, 0).timed_bytes, LARGE);
    assert_int_equal(between(1, 0).transfer, 600);
}

static void test_a_probe_waits_for_the_sender_and_is_no_message(void **state)
{
    (void)state;
    struct test_job job = {2};
    add_call(&job, 1, 0, 410, operation(&job, TG_PROBE, 0, SMALL, 1));
    add_message(&job, 0, 1, SMALL, 1, AT(400, 405), AT(420, 430));
    summarise(&job, (struct tg_selection){0});
    assert_int_equal(figure(1, TG_MPI_LATE_SENDER), 400);
    assert_int_equal(summary.traffic.total.count, 1);
}

static void test_a_rank_that_leaves_a_broadcast_early_waits_only_for_earlier_ranks(void **state)
{
    (void)state;
    struct test_job job = {3};
    const struct tg_interval times[] = {{300, 320}, {0, 330}, {900, 910}};
    for (int rank = 0; rank < 3; rank++)
        add_call(&job, rank, times[rank].first, times[rank].end,
                 operation(&job, TG_BROADCAST, 0, SMALL, TG_NONE));
    summarise(&job, (struct tg_selection){0});
    assert_int_equal(figure(1, TG_MPI_COLLECTIVE_WAIT), 300);
    assert_int_equal(summary.mpi[TG_MPI_COLLECTIVE_WAIT], 300);
}

static void test_merged_polls_count_as_their_calls_and_as_waiting(void **state)
{
    (void)state;
    struct test_job job = {2};
    struct tg_operation receive = operation(&job, TG_RECEIVE, 0, SMALL, 0);
    receive.request = 1;
    receive.phase = TG_POSTS;
    add_call(&job, 1, 0, 10, receive);
    add_empty_poll(&job, 1, 100, 900);
    add_arg(&job, 1, TG_KEY_COUNT, TG_ARG_INTEGER, 40);
    receive.phase = TG_COMPLETES;
    add_call(&job, 1, 950, 1000, receive);
    add_call(&job, 0, 960, 970, operation(&job, TG_SEND, 1, SMALL, 0));
    summarise(&job, (struct tg_selection){0});
    assert_int_equal(figure(1, TG_MPI_CALLS), 42);
    assert_int_equal(figure(1, TG_MPI_LATE_SENDER), 800 + 10);
    const struct tg_tally_row *tests = summary.totals.top[TG_TOP_MPI_CALLS].items;
    assert_string_equal(tests->name, "MPI_Test");
    assert_memory_equal(&tests->durations, (&(struct tg_durations){40, 800, 20, 20}),
                        sizeof tests->durations);
}

static void test_one_sided_bytes_flow_with_the_data_and_signals_are_none(void **state)
{
    (void)state;
    struct test_job job = {2};
    add_call(&job, 0, 0, 10, operation(&job, TG_PUT, 1, 100, TG_NONE));
    add_call(&job, 0, 10, 20, operation(&job, TG_ACCUMULATE, 1, 127, TG_NONE));
    add_call(&job, 0, 20, 30, operation(&job, TG_GET, 1, 128, TG_NONE));
    add_call(&job, 0, 30, 40, operation(&job, TG_WIN_FLUSH, 1, 0, TG_NONE));
    add_message(&job, 0, 1, 0, TG_TAG_ACCESSED, AT(500, 510), AT(100, 520));
    summarise(&job, (struct tg_selection){0});
    assert_int_equal(summary.traffic.total.count, 3);
    assert_int_equal(between(0, 1).one_sided_bytes, 227);
    assert_int_equal(between(1, 0).bytes, 128);
    assert_int_equal(summary.traffic.sizes[7].count, 2);
    assert_int_equal(summary.traffic.sizes[8].count, 1);
    assert_int_equal(figure(1, TG_MPI_COLLECTIVE_WAIT), 400);
    assert_int_equal(figure(1, TG_MPI_LATE_SENDER), 0);
    assert_int_equal(figure(0, TG_MPI_OTHER), 50);
}

static void test_a_files_bandwidth_leaves_out_the_waiting(void **state)
{
    (void)state;
    struct test_job job = {2};
    for (int rank = 0; rank < 2; rank++) {
        uint32_t name = tg_names_add(&job.batches[rank].strings, "out.dat");
        add_call(&job, rank, rank == 0 ? 0 : 600, 1000,
                 operation(&job, TG_IO_WRITE_ALL, TG_NONE, LARGE, TG_NONE));
        add_arg(&job, rank, TG_KEY_FILE, TG_ARG_TEXT, name);
        add_call(&job, rank, 2000 + 50 * rank, 2100 + 50 * rank,
                 operation(&job, TG_IO_READ, TG_NONE, 500, TG_NONE));
        add_arg(&job, rank, TG_KEY_FILE, TG_ARG_TEXT, name);
    }
    summarise(&job, (struct tg_selection){0});
    assert_int_equal(summary.io.files.count, 1);
    const struct tg_file_row *file = summary.io.files.items;
    assert_string_equal(tg_names_get(&summary.io.names, file->name), "out.dat");
    assert_int_equal(file->ranks, 2);
    const struct tg_access_sums expected[TG_ACCESS_COUNT] = {
        [TG_ACCESS_READ] = {2, 1000, 200, 150}, [TG_ACCESS_WRITE] = {2, 2 * (int64_t)LARGE, 1400, 400}};
    assert_memory_equal(file->sums.of, expected, sizeof expected);
    assert_int_equal(figure(0, TG_MPI_COLLECTIVE_WAIT), 600);
    assert_int_equal(figure(0, TG_MPI_IO), 400 + 100);
    assert_int_equal(summary.totals.collectives.count, 0);
}

static void test_a_selected_rank_keeps_its_messages_and_its_waits_become_unclear(void **state)
{
    (void)state;
    struct test_job job = {3};
    add_message(&job, 0, 1, 10, 0, AT(500, 510), AT(0, 520));
    add_message(&job, 1, 2, 20, 0, AT(600, 610), AT(0, 620));
    add_message(&job, 2, 0, 30, 0, AT(700, 710), AT(600, 720));
    summarise(&job, (struct tg_selection){.ranks = "1"});
    assert_int_equal(summary.traffic.rank_pairs.count, 2);
    assert_int_equal(between(0, 1).bytes, 10);
    assert_int_equal(between(1, 2).bytes, 20);
    assert_int_equal(figure(0, TG_MPI_UNCLEAR), 530);
}

static void test_a_selection_of_times_cuts_calls(void **state)
{
    (void)state;
    struct test_job job = {2};
    add_message(&job, 0, 1, SMALL, 0, AT(700, 800), AT(0, 1000));
    summarise(&job, (struct tg_selection){.times = {200, 900}});
    assert_int_equal(figure(1, TG_MPI_SPAN), 700);
    assert_int_equal(figure(1, TG_MPI_INSIDE), 700);
    assert_int_equal(figure(1, TG_MPI_LATE_SENDER), 500);
}

#define TEST(name) cmocka_unit_test_teardown(name, forget)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_the_span_lies_between_init_and_finalize),
        TEST(test_a_late_sender_and_a_late_receiver),
        TEST(test_a_waitall_waits_once_and_times_only_its_last_message),
        TEST(test_messages_under_way_together_share_their_time),
        TEST(test_a_message_is_not_timed_while_either_rank_computes),
        TEST(test_a_receive_is_timed_through_a_send_unless_that_waits),
        TEST(test_threads_and_nested_calls_count_once),
        TEST(test_the_clock_bound_limits_what_is_asserted),
        TEST(test_a_probe_waits_for_the_sender_and_is_no_message),
        TEST(test_a_rank_that_leaves_a_broadcast_early_waits_only_for_earlier_ranks),
        TEST(test_merged_polls_count_as_their_calls_and_as_waiting),
        TEST(test_one_sided_bytes_flow_with_the_data_and_signals_are_none),
        TEST(test_a_files_bandwidth_leaves_out_the_waiting),
        TEST(test_a_selected_rank_keeps_its_messages_and_its_waits_become_unclear),
        TEST(test_a_selection_of_times_cuts_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
