/* Tests of the matching, the blame and the verdict. The jobs have exact times, so that waits and verdicts
 * have exact answers. */
#include <string.h>

#include "analysis/verdict/stragglers.h"
#include "core/clock.h"
#include "support.h"

#define MS TG_MILLISECOND
enum {
    RANKS = 4,
    WORLD = 15,
    STEPS = 12
};

static struct tg_stragglers result;

/* Analyses the job into `result`, and checks that all waiting is either charged to a rank or unexplained. */
static void analyse(struct test_job *job)
{
    tg_stragglers_free(&result);
    result = (struct tg_stragglers){0};
    struct tg_trace *trace = finish_job(job);
    assert_true(tg_find_stragglers(&result, trace, &(struct tg_selection){0}, (struct tg_resources){0}));
    tg_trace_close(trace);
    int64_t caused = 0;
    for (size_t rank = 0; rank < result.ranks.count; rank++)
        caused += result.table.ranks[rank].caused;
    assert_int_equal(caused + result.unexplained_wait, result.total_wait);
}

/* The times are in milliseconds, by rank. `caused` may be NULL. */
static void assert_waits(const int64_t waited[RANKS], const int64_t caused[RANKS])
{
    for (size_t rank = 0; rank < TG_MIN(result.ranks.count, RANKS); rank++) {
        assert_int_equal(result.table.ranks[rank].waited, waited[rank] * MS);
        if (caused)
            assert_int_equal(result.table.ranks[rank].caused, caused[rank] * MS);
    }
}

static struct tg_operation collective(enum tg_operation_kind kind, uint32_t members, int64_t sequence,
                                      int root)
{
    return (struct tg_operation){.kind = kind,
                                 .communicator = members,
                                 .sequence = sequence,
                                 .peer = root,
                                 .tag = TG_NONE,
                                 .bytes = 8};
}

static struct tg_operation message(enum tg_operation_kind kind, int peer, int64_t sequence)
{
    return (struct tg_operation){
        .kind = kind, .communicator = WORLD, .sequence = sequence, .peer = peer, .bytes = 8};
}

/* Builds and analyses a job. Each step has 5 ms of "load" plus what `extra` returns, 20 ms of "compute", and
 * an all-reduce of 1 ms. With TG_OVERHEAD for `extra_kind`, the extra time is the tracer's. */
static void run_steps(struct test_job *job, bool numbered, enum tg_event_kind extra_kind,
                      int64_t (*extra)(int step, int rank))
{
    for (int64_t step = 0, now = 0, latest = 0; step < STEPS; step++, now = latest + MS) {
        job->step = numbered ? step : TG_NONE;
        int64_t delays[RANKS];
        for (int rank = 0; rank < RANKS; rank++) {
            delays[rank] = extra((int)step, rank);
            latest = TG_MAX(latest, now + 25 * MS + delays[rank]);
        }
        for (int rank = 0; rank < RANKS; rank++) {
            int64_t loaded = now + 5 * MS + delays[rank];
            add_slice(job, rank, TG_RANGE, "step", now, latest + MS);
            add_slice(job, rank, TG_RANGE, "load", now, loaded);
            if (extra_kind == TG_OVERHEAD && delays[rank])
                add_slice(job, rank, TG_OVERHEAD, "tracer", now + MS, now + MS + delays[rank]);
            add_slice(job, rank, TG_RANGE, "compute", loaded, loaded + 20 * MS);
            add_call(job, rank, loaded + 20 * MS, latest + MS,
                     collective(TG_ALL_REDUCE, WORLD, step, TG_NONE));
        }
    }
    analyse(job);
}

static int64_t always_rank_2(int step, int rank)
{
    (void)step;
    return rank == 2 ? 14 * MS : 0;
}

static int64_t once_rank_1(int step, int rank)
{
    return step == 7 && rank == 1 ? 100 * MS : 0;
}

static int64_t another_rank_each_step(int step, int rank)
{
    return step % RANKS == rank ? 14 * MS : 0;
}

static int64_t every_other_step(int step, int rank)
{
    return rank == 3 && step % 2 ? 9 * MS : 0;
}

static int64_t three_stalls(int step, int rank)
{
    return step % 4 == 1 && rank == 1 ? 400 * MS : 0;
}

static int64_t jitter(int step, int rank)
{
    return random_between(0, MS) + (rank == 3 && step % 2 ? MS : 0);
}

static void a_persistent_straggler(void **state)
{
    (void)state;
    for (int numbered = 0; numbered < 2; numbered++) {
        run_steps(&(struct test_job){RANKS}, numbered, TG_RANGE, always_rank_2);
        assert_int_equal(result.verdict.kind, TG_VERDICT_STRAGGLER);
        assert_int_equal(result.table.matched, STEPS);
        assert_int_equal(result.verdict.findings.count, 1);
        const struct tg_finding *finding = result.verdict.findings.items;
        assert_int_equal(finding->ranks.items[0], 2);
        assert_string_equal(finding->cause, "load");
        assert_int_equal(finding->shape, TG_STEADY);
        assert_int_equal(finding->periods.count, STEPS);
        assert_int_equal(finding->delay, 14 * MS);
        assert_int_equal(finding->cost, 14 * MS * 3 * STEPS);
        assert_float_equal(finding->gain_if_removed, 0.35, 1e-6);
        assert_float_equal(finding->gain_if_balanced, 0.35 * 3 / 4, 1e-6);
        assert_waits((int64_t[RANKS]){168, 168, 0, 168}, (int64_t[RANKS]){0, 0, 504, 0});
    }
}

/* A step has two collectives, and the delay comes before the first. */
static void waiting_for_a_finding_is_no_serialisation(void **state)
{
    (void)state;
    struct test_job job = {RANKS};
    for (job.step = 0; job.step < STEPS; job.step++) {
        int64_t now = job.step * 72 * MS;
        for (int rank = 0; rank < RANKS; rank++) {
            int64_t ready = now + (rank == 2 ? 50 : 10) * MS;
            add_slice(&job, rank, TG_RANGE, "setup", now, ready);
            add_call(&job, rank, ready, now + 51 * MS, collective(TG_BARRIER, WORLD, 2 * job.step, TG_NONE));
            add_slice(&job, rank, TG_RANGE, "compute", now + 51 * MS, now + 71 * MS);
            add_call(&job, rank, now + 71 * MS, now + 72 * MS,
                     collective(TG_BARRIER, WORLD, 2 * job.step + 1, TG_NONE));
        }
    }
    analyse(&job);
    assert_float_equal(result.verdict.waiting[TG_FOR_FINDINGS], 30.0 / 72, 1e-6);
    assert_int_equal(result.verdict.bottlenecks.count, 0);
}

static void a_one_off_stall(void **state)
{
    (void)state;
    run_steps(&(struct test_job){RANKS}, true, TG_RANGE, once_rank_1);
    assert_int_equal(result.verdict.kind, TG_VERDICT_STRAGGLER);
    assert_int_equal(result.verdict.findings.count, 1);
    assert_int_equal(result.verdict.findings.items->shape, TG_ONE_OFF);
    assert_int_equal(result.verdict.findings.items->periods.count, 1);
    assert_int_equal(result.table.periods.numbers.items[result.verdict.findings.items->periods.items[0]], 7);
    assert_int_equal(result.verdict.findings.items->delay, 100 * MS);
}

static void long_stalls_without_steps_are_not_steady(void **state)
{
    (void)state;
    run_steps(&(struct test_job){RANKS}, false, TG_RANGE, three_stalls);
    assert_int_equal(result.verdict.findings.count, 1);
    assert_int_equal(result.verdict.findings.items->shape, TG_RECURRING);
    assert_int_equal(result.verdict.findings.items->occasions, 3);
    assert_int_equal(result.verdict.findings.items->delay, 400 * MS);
}

static void a_recurring_delay(void **state)
{
    (void)state;
    run_steps(&(struct test_job){RANKS}, true, TG_RANGE, every_other_step);
    assert_int_equal(result.verdict.findings.count, 1);
    assert_int_equal(result.verdict.findings.items->shape, TG_RECURRING);
    assert_int_equal(result.verdict.findings.items->periods.count, STEPS / 2);
}

static void a_delay_spread_over_many_names(void **state)
{
    (void)state;
    struct test_job job = {2};
    for (int64_t now = 0; job.step < STEPS; job.step++, now += 81 * MS) {
        for (int64_t rank = 0; rank < 2; rank++) {
            int64_t length = (rank + 1) * MS;
            for (int layer = 0; layer < 40; layer++)
                add_slice(&job, (int)rank, TG_RANGE, tg_path_format("layer%d", layer).text,
                          now + layer * length, now + (layer + 1) * length);
            add_call(&job, (int)rank, now + 40 * length, now + 81 * MS,
                     collective(TG_BARRIER, 3, job.step, TG_NONE));
        }
    }
    analyse(&job);
    assert_int_equal(result.verdict.findings.count, 1);
    assert_int_equal(result.verdict.findings.items->ranks.items[0], 1);
    assert_string_equal(result.verdict.findings.items->cause, "layer*");
    assert_int_equal(result.verdict.findings.items->delay, 40 * MS);
}

static void a_moving_delay_blames_no_rank(void **state)
{
    (void)state;
    run_steps(&(struct test_job){RANKS}, true, TG_RANGE, another_rank_each_step);
    assert_int_equal(result.verdict.kind, TG_VERDICT_IMBALANCE);
    assert_int_equal(result.verdict.findings.count, 1);
    assert_int_equal(result.verdict.findings.items->ranks.count, RANKS);
}

static void noise_the_tracer_and_clock_error_blame_nobody(void **state)
{
    (void)state;
    run_steps(&(struct test_job){RANKS}, true, TG_RANGE, jitter);
    assert_int_equal(result.verdict.kind, TG_VERDICT_NONE);
    run_steps(&(struct test_job){RANKS}, true, TG_OVERHEAD, always_rank_2);
    assert_int_equal(result.verdict.kind, TG_VERDICT_UNKNOWN);
    assert_non_null(strstr(result.verdict.reason, "35% of the time is the tracer's own"));
    assert_waits((int64_t[RANKS]){168, 168, 0, 168}, (int64_t[RANKS]){0, 0, 0, 0});
    run_steps(&(struct test_job){RANKS, .clock_error = 15 * MS}, true, TG_RANGE, always_rank_2);
    assert_int_equal(result.verdict.kind, TG_VERDICT_UNKNOWN);
    assert_waits((int64_t[RANKS]){168, 168, 0, 168}, (int64_t[RANKS]){0, 0, 0, 0});
}

/* Rank 0 is late for rank 1, which is therefore late for rank 2 in another group. */
static void a_rank_that_waited_is_not_blamed(void **state)
{
    (void)state;
    struct test_job job = {3};
    add_slice(&job, 0, TG_RANGE, "work", 0, 15 * MS);
    add_call(&job, 0, 15 * MS, 16 * MS, collective(TG_BARRIER, 3, 0, TG_NONE));
    add_slice(&job, 1, TG_RANGE, "work", 0, 5 * MS);
    add_call(&job, 1, 5 * MS, 16 * MS, collective(TG_BARRIER, 3, 0, TG_NONE));
    add_call(&job, 1, 16 * MS, 17 * MS, collective(TG_BARRIER, 6, 0, TG_NONE));
    add_slice(&job, 2, TG_RANGE, "work", 0, 5 * MS);
    add_call(&job, 2, 5 * MS, 6 * MS, collective(TG_BARRIER, 4, 0, TG_NONE));
    add_call(&job, 2, 6 * MS, 17 * MS, collective(TG_BARRIER, 6, 0, TG_NONE));
    analyse(&job);
    assert_waits((int64_t[RANKS]){0, 10, 10}, (int64_t[RANKS]){20, 0, 0});
}

/* Ranks arrive at 0, 30, 10 and 20 ms; the root is rank 2. */
static void each_kind_waits_for_whom_it_must(void **state)
{
    (void)state;
    static const int64_t arrivals[] = {0, 30, 10, 20};
    static const struct {
        enum tg_operation_kind kind;
        int64_t left[RANKS], waited[RANKS];
    } cases[] = {
        {TG_ALL_GATHER, {31, 31, 31, 31}, {30, 0, 20, 10}},
        {TG_BROADCAST, {11, 31, 11, 21}, {10, 0, 0, 0}},
        {TG_BROADCAST, {60, 60, 60, 60}, {10, 0, 0, 0}},   /* a long transfer */
        {TG_BROADCAST, {31, 31, 31, 31}, {30, 0, 20, 10}}, /* a ring */
        {TG_REDUCE, {1, 31, 31, 21}, {0, 0, 20, 0}},
        {TG_SCAN, {31, 31, 31, 31}, {0, 0, 20, 10}},
        {TG_NEIGHBOR_EXCHANGE, {21, 31, 31, 21}, {20, 0, 20, 0}},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        struct test_job job = {RANKS};
        for (int rank = 0; rank < RANKS; rank++)
            add_call(&job, rank, arrivals[rank] * MS, cases[i].left[rank] * MS,
                     collective(cases[i].kind, WORLD, 0, 2));
        analyse(&job);
        assert_waits(cases[i].waited, NULL);
    }
}

static void messages_wait_only_while_open(void **state)
{
    (void)state;
    struct test_job job = {RANKS};
    add_call(&job, 0, 0, 1 * MS, message(TG_SEND, 1, 0)); /* buffered */
    add_call(&job, 1, 8 * MS, 9 * MS, message(TG_RECEIVE, 0, 0));
    add_call(&job, 0, 10 * MS, 18 * MS, message(TG_SEND, 1, 1)); /* held for its receive */
    add_call(&job, 1, 17 * MS, 18 * MS, message(TG_RECEIVE, 0, 1));

    struct tg_operation post = message(TG_RECEIVE, TG_NONE, TG_NONE), completion = message(TG_RECEIVE, 3, 0);
    post.phase = TG_POSTS;
    completion.phase = TG_COMPLETES;
    post.request = completion.request = 7;
    add_call(&job, 2, 0, 1 * MS, post);
    add_call(&job, 2, 5 * MS, 10 * MS, completion);
    add_call(&job, 3, 9 * MS, 10 * MS, message(TG_SEND, 2, 0));
    add_call(&job, 3, 10 * MS, 14 * MS, message(TG_PROBE, 2, 0));
    add_call(&job, 3, 14 * MS, 15 * MS, message(TG_RECEIVE, 2, 0));
    add_call(&job, 2, 13 * MS, 14 * MS, message(TG_SEND, 3, 0));
    analyse(&job);
    assert_int_equal(result.table.matched, 4);
    assert_waits((int64_t[RANKS]){7, 0, 4, 3}, NULL);
}

/* The first message goes to the receive that rank 1 has posted, so its probe waits for the second. */
static void a_probe_finds_the_message_after_a_pending_receive(void **state)
{
    (void)state;
    struct test_job job = {2};
    struct tg_operation post = message(TG_RECEIVE, 0, TG_NONE), completion = message(TG_RECEIVE, 0, 1);
    post.phase = TG_POSTS;
    completion.phase = TG_COMPLETES;
    post.request = completion.request = 1;
    add_call(&job, 0, 0, 1 * MS, message(TG_SEND, 1, 0));
    add_call(&job, 0, 9 * MS, 10 * MS, message(TG_SEND, 1, 1));
    add_call(&job, 1, 0, 1 * MS, post);
    add_call(&job, 1, 2 * MS, 10 * MS, message(TG_PROBE, 0, 0));
    add_call(&job, 1, 10 * MS, 11 * MS, message(TG_RECEIVE, 0, 0));
    add_call(&job, 1, 11 * MS, 12 * MS, completion);
    analyse(&job);
    assert_int_equal(result.table.matched, 2);
    assert_waits((int64_t[RANKS]){0, 7}, NULL);
}

/* Rank 1's window began one message and one collective later than rank 0's. */
static void numbers_and_not_order_decide_the_pairs(void **state)
{
    (void)state;
    struct test_job job = {2};
    for (int64_t i = 0; i < 3; i++) {
        add_call(&job, 0, (10 * i) * MS, (10 * i + 1) * MS, message(TG_SEND, 1, i));
        add_call(&job, 0, (10 * i + 2) * MS, (10 * i + 5) * MS, collective(TG_BARRIER, 3, i, TG_NONE));
        add_call(&job, 1, (10 * i + 10) * MS, (10 * i + 11) * MS, message(TG_RECEIVE, 0, i + 1));
        add_call(&job, 1, (10 * i + 14) * MS, (10 * i + 15) * MS, collective(TG_BARRIER, 3, i + 1, TG_NONE));
    }
    analyse(&job);
    assert_int_equal(result.table.matched, 4);
    assert_int_equal(result.table.unmatched, 4);
    assert_waits((int64_t[RANKS]){4, 0}, NULL);
}

static void a_completion_may_start_before_its_post(void **state)
{
    (void)state;
    struct test_job job = {2};
    struct tg_operation post = message(TG_SEND, 1, 0), completion = post;
    post.phase = TG_POSTS;
    completion.phase = TG_COMPLETES;
    post.request = completion.request = 7;
    add_call(&job, 0, 0, 5 * MS, completion);
    add_call(&job, 0, 1 * MS, 2 * MS, post);
    add_call(&job, 1, 0, 3 * MS, message(TG_RECEIVE, 0, 0));
    analyse(&job);
    assert_int_equal(result.table.matched, 1);
    assert_int_equal(result.table.unmatched, 0);
}

/* Rank 0 calls MPI_Test at this interval for a message that is sent at 10 ms. It makes no call from 4 to 6
 * ms. */
static void poll_for_a_message(int64_t interval)
{
    struct test_job job = {2};
    struct tg_operation post = message(TG_RECEIVE, 1, TG_NONE), completion = message(TG_RECEIVE, 1, 0);
    post.phase = TG_POSTS;
    completion.phase = TG_COMPLETES;
    post.request = completion.request = 7;
    add_call(&job, 0, 0, 1 * MS, post);
    for (int64_t time = 1 * MS; time < 10 * MS; time += interval)
        if (time < 4 * MS || time >= 6 * MS)
            add_empty_poll(&job, 0, time, time + TG_MICROSECOND);
    add_call(&job, 0, 10 * MS, 11 * MS, completion);
    add_slice(&job, 1, TG_RANGE, "work", 0, 10 * MS);
    add_call(&job, 1, 10 * MS, 11 * MS, message(TG_SEND, 0, 0));
    analyse(&job);
}

static void spinning_is_waiting_and_testing_now_and_then_is_unknown(void **state)
{
    (void)state;
    poll_for_a_message(4 * TG_MICROSECOND);
    assert_waits((int64_t[RANKS]){9, 0}, (int64_t[RANKS]){0, 9});
    poll_for_a_message(200 * TG_MICROSECOND);
    assert_waits((int64_t[RANKS]){0, 0}, NULL);
    assert_int_equal(result.verdict.kind, TG_VERDICT_UNKNOWN);
    assert_non_null(strstr(result.verdict.reason, "41% of the time lies between tests"));
}

static void one_slow_test_amid_work_begins_no_spin(void **state)
{
    (void)state;
    struct test_job job = {2};
    add_empty_poll(&job, 0, 0, 1 * MS);
    for (int64_t time = 1 * MS + 200 * TG_MICROSECOND; time < 10 * MS; time += 200 * TG_MICROSECOND)
        add_empty_poll(&job, 0, time, time + TG_MICROSECOND);
    add_call(&job, 0, 10 * MS, 11 * MS, message(TG_RECEIVE, 1, 0));
    add_slice(&job, 1, TG_RANGE, "work", 0, 10 * MS);
    add_call(&job, 1, 10 * MS, 11 * MS, message(TG_SEND, 0, 0));
    analyse(&job);
    assert_waits((int64_t[RANKS]){0, 0}, NULL);
}

/* Both ranks post at once and then compute, rank 1 for longer. The message moves only when rank 1 is back in
 * MPI. */
static void a_pending_message_waits_for_its_peer_to_return(void **state)
{
    (void)state;
    static const struct {
        int64_t bytes, left, waited;
    } cases[] = {{1 << 20, 31, 20}, {1 << 20, 60, 0} /* a long transfer */, {8, 31, 0} /* an eager send */};
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        struct test_job job = {2};
        for (int rank = 0; rank < 2; rank++) {
            struct tg_operation post = message(rank ? TG_SEND : TG_RECEIVE, 1 - rank, 0), completion = post;
            int64_t computed = (rank ? 30 : 10) * MS;
            post.phase = TG_POSTS;
            completion.phase = TG_COMPLETES;
            post.request = completion.request = 7;
            post.bytes = completion.bytes = cases[i].bytes;
            add_call(&job, rank, 0, MS, post);
            add_slice(&job, rank, TG_RANGE, "interior", MS, computed);
            add_call(&job, rank, computed, cases[i].left * MS, completion);
        }
        analyse(&job);
        assert_waits((int64_t[RANKS]){cases[i].waited, 0}, (int64_t[RANKS]){0, cases[i].waited});
    }
}

/* Rank 0 waits for two messages until 41 ms. Rank 1 is outside MPI until 30 ms, but rank 2's post at 39 ms
 * explains the whole wait. */
static void a_later_post_outweighs_a_peers_absence(void **state)
{
    (void)state;
    struct test_job job = {3};
    struct tg_operation receives[3];
    for (int rank = 1; rank < 3; rank++) {
        struct tg_operation send = message(TG_SEND, 0, 0), *receive = &receives[rank];
        int64_t posted = (rank == 1 ? 0 : 39) * MS, returned = (rank == 1 ? 30 : 40) * MS;
        *receive = message(TG_RECEIVE, rank, 0);
        send.bytes = receive->bytes = 1 << 20;
        send.request = receive->request = rank;
        send.phase = receive->phase = TG_POSTS;
        add_call(&job, 0, rank * MS, (rank + 1) * MS, *receive);
        add_call(&job, rank, posted, posted + MS, send);
        send.phase = receive->phase = TG_COMPLETES;
        add_call(&job, rank, returned, returned + 1, send);
    }
    add_call(&job, 0, 3 * MS, 41 * MS, receives[1]);
    add_to_last_call(&job, 0, receives[2]);
    analyse(&job);
    assert_waits((int64_t[RANKS]){36, 0, 0}, (int64_t[RANKS]){0, 0, 36});
    /* The edges lead to the two posts, and none to rank 1's return. */
    assert_int_equal(TG_LAST(result.sections.graph.locations.items[0].waits).edge_count, 2);
}

static int free_result(void **state)
{
    (void)state;
    tg_stragglers_free(&result);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_persistent_straggler),
        cmocka_unit_test(waiting_for_a_finding_is_no_serialisation),
        cmocka_unit_test(a_one_off_stall),
        cmocka_unit_test(long_stalls_without_steps_are_not_steady),
        cmocka_unit_test(a_recurring_delay),
        cmocka_unit_test(a_delay_spread_over_many_names),
        cmocka_unit_test(a_moving_delay_blames_no_rank),
        cmocka_unit_test(noise_the_tracer_and_clock_error_blame_nobody),
        cmocka_unit_test(a_rank_that_waited_is_not_blamed),
        cmocka_unit_test(each_kind_waits_for_whom_it_must),
        cmocka_unit_test(messages_wait_only_while_open),
        cmocka_unit_test(a_probe_finds_the_message_after_a_pending_receive),
        cmocka_unit_test(numbers_and_not_order_decide_the_pairs),
        cmocka_unit_test(a_completion_may_start_before_its_post),
        cmocka_unit_test(a_pending_message_waits_for_its_peer_to_return),
        cmocka_unit_test(a_later_post_outweighs_a_peers_absence),
        cmocka_unit_test(one_slow_test_amid_work_begins_no_spin),
        cmocka_unit_test(spinning_is_waiting_and_testing_now_and_then_is_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, free_result);
}
