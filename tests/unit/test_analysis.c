/* Jobs with exact times, so that waits and verdicts have exact answers. */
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

static void analyse(struct test_job *job)
{
    tg_stragglers_free(&result);
    result = (struct tg_stragglers){0};
    struct tg_trace *trace = finish_job(job);
    assert_true(tg_find_stragglers(&result, trace, &(struct tg_selection){0}, 0));
    tg_trace_close(trace);
    int64_t caused = 0;
    for (size_t rank = 0; rank < result.ranks.count; rank++)
        caused += result.ranks.items[rank].caused;
    assert_int_equal(caused + result.unexplained_wait, result.total_wait);
}

static void assert_waits(const int64_t waited[RANKS], const int64_t caused[RANKS])
{
    for (size_t rank = 0; rank < TG_MIN(result.ranks.count, RANKS); rank++) {
        assert_int_equal(result.ranks.items[rank].waited, waited[rank] * MS);
        if (caused)
            assert_int_equal(result.ranks.items[rank].caused, caused[rank] * MS);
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

/* Each step: 5 ms of "load" and `extra` more, 20 ms of "compute", and an all-reduce of 1 ms. */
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

static int64_t each_in_turn(int step, int rank)
{
    return step % RANKS == rank ? 14 * MS : 0;
}

static int64_t every_other_step(int step, int rank)
{
    return rank == 3 && step % 2 ? 9 * MS : 0;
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
        assert_int_equal(result.verdict, TG_VERDICT_STRAGGLER);
        assert_int_equal(result.matched, STEPS);
        assert_int_equal(result.findings.count, 1);
        const struct tg_finding *finding = result.findings.items;
        assert_int_equal(finding->ranks.items[0], 2);
        assert_string_equal(finding->cause, "load");
        assert_true(finding->persistent);
        assert_int_equal(finding->steps.count, numbered ? STEPS : 0);
        assert_int_equal(finding->delay, 14 * MS);
        assert_int_equal(finding->cost, 14 * MS * 3 * STEPS);
        assert_float_equal(finding->gain, 0.35, 1e-6);
        assert_waits((int64_t[RANKS]){168, 168, 0, 168}, (int64_t[RANKS]){0, 0, 504, 0});
    }
}

static void a_one_off_stall(void **state)
{
    (void)state;
    run_steps(&(struct test_job){RANKS}, true, TG_RANGE, once_rank_1);
    assert_int_equal(result.verdict, TG_VERDICT_STRAGGLER);
    assert_int_equal(result.findings.count, 1);
    assert_false(result.findings.items->persistent);
    assert_int_equal(result.findings.items->steps.count, 1);
    assert_int_equal(result.findings.items->steps.items[0], 7);
    assert_int_equal(result.findings.items->delay, 100 * MS);
}

static void a_recurring_delay(void **state)
{
    (void)state;
    run_steps(&(struct test_job){RANKS}, true, TG_RANGE, every_other_step);
    assert_int_equal(result.findings.count, 1);
    assert_true(result.findings.items->persistent);
    assert_int_equal(result.findings.items->steps.count, STEPS / 2);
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
    assert_int_equal(result.findings.count, 1);
    assert_int_equal(result.findings.items->ranks.items[0], 1);
    assert_string_equal(result.findings.items->cause, "layer*");
    assert_int_equal(result.findings.items->delay, 40 * MS);
}

static void a_moving_delay_blames_no_rank(void **state)
{
    (void)state;
    run_steps(&(struct test_job){RANKS}, true, TG_RANGE, each_in_turn);
    assert_int_equal(result.verdict, TG_VERDICT_IMBALANCE);
    assert_int_equal(result.findings.count, 1);
    assert_int_equal(result.findings.items->ranks.count, RANKS);
}

static void noise_the_tracer_and_clock_error_accuse_nobody(void **state)
{
    (void)state;
    run_steps(&(struct test_job){RANKS}, true, TG_RANGE, jitter);
    assert_int_equal(result.verdict, TG_VERDICT_NONE);
    run_steps(&(struct test_job){RANKS}, true, TG_OVERHEAD, always_rank_2);
    assert_int_equal(result.verdict, TG_VERDICT_NONE);
    assert_waits((int64_t[RANKS]){168, 168, 0, 168}, (int64_t[RANKS]){0, 0, 0, 0});
    run_steps(&(struct test_job){RANKS, .clock_error = 15 * MS}, true, TG_RANGE, always_rank_2);
    assert_int_equal(result.verdict, TG_VERDICT_UNKNOWN);
    assert_waits((int64_t[RANKS]){168, 168, 0, 168}, (int64_t[RANKS]){0, 0, 0, 0});
}

/* Rank 0 is late for rank 1, which is therefore late for rank 2 in another group. */
static void a_rank_that_waited_is_innocent(void **state)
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
    assert_int_equal(result.matched, 4);
    assert_waits((int64_t[RANKS]){7, 0, 4, 3}, NULL);
}

/* Rank 1's window began one message and one collective later than rank 0's. */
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
    assert_int_equal(result.matched, 2);
    assert_waits((int64_t[RANKS]){0, 7}, NULL);
}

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
    assert_int_equal(result.matched, 4);
    assert_int_equal(result.unmatched, 4);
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
    assert_int_equal(result.matched, 1);
    assert_int_equal(result.unmatched, 0);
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
        cmocka_unit_test(a_one_off_stall),
        cmocka_unit_test(a_recurring_delay),
        cmocka_unit_test(a_delay_spread_over_many_names),
        cmocka_unit_test(a_moving_delay_blames_no_rank),
        cmocka_unit_test(noise_the_tracer_and_clock_error_accuse_nobody),
        cmocka_unit_test(a_rank_that_waited_is_innocent),
        cmocka_unit_test(each_kind_waits_for_whom_it_must),
        cmocka_unit_test(messages_wait_only_while_open),
        cmocka_unit_test(a_probe_finds_the_message_after_a_pending_receive),
        cmocka_unit_test(numbers_and_not_order_decide_the_pairs),
        cmocka_unit_test(a_completion_may_start_before_its_post),
    };
    return cmocka_run_group_tests(tests, NULL, free_result);
}
