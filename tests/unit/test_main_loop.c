/* Tests of how a run without steps is divided into set-up, iterations and wrap-up. Each test writes a small
 * MPI program with exact times. */
#include <string.h>

#include "analysis/verdict/stragglers.h"
#include "core/clock.h"
#include "support.h"

#define MS TG_MILLISECOND
#define US TG_MICROSECOND
#define CALL (10 * US) /* what a call takes once all have arrived */

enum {
    ALL = -1
};

static struct program {
    struct test_job job;
    int64_t now[MAX_TEST_RANKS];
    int64_t collectives, messages;
    uint32_t communicator;
} program;

static struct tg_stragglers result;
static const struct tg_main_loop *loop;
static const struct tg_finding *findings;

static void begin(int ranks)
{
    program = (struct program){{ranks, TG_NONE}, .communicator = (1U << ranks) - 1};
    for (int rank = 0; rank < ranks; rank++)
        add_slice(&program.job, rank, TG_RANGE, "start", 0, 0);
}

static void work(int on, int64_t time)
{
    for (int rank = 0; rank < program.job.size; rank++)
        program.now[rank] += on == ALL || on == rank ? time : 0;
}

static void collective(enum tg_operation_kind kind, int64_t bytes)
{
    int64_t end = 0;
    for (int rank = 0; rank < program.job.size; rank++)
        end = TG_MAX(end, program.now[rank] + CALL);
    for (int rank = 0; rank < program.job.size; rank++) {
        add_call(&program.job, rank, program.now[rank], end,
                 (struct tg_operation){bytes, program.collectives, .communicator = program.communicator,
                                       .peer = TG_NONE, .tag = TG_NONE, .kind = kind});
        program.now[rank] = end;
    }
    program.collectives++;
}

static void sum(int64_t bytes)
{
    collective(TG_ALL_REDUCE, bytes);
}

/* Of two ranks, one sends and returns at once. */
static void send_from(int rank, int64_t bytes, int64_t sequence)
{
    struct tg_operation operation = {bytes, sequence, .communicator = 3, .peer = 1 - rank, .kind = TG_SEND};
    add_call(&program.job, rank, program.now[rank], program.now[rank] + CALL, operation);
    program.now[rank] += CALL;
    int64_t end = TG_MAX(program.now[0], program.now[1]) + CALL;
    operation.peer = rank;
    operation.kind = TG_RECEIVE;
    add_call(&program.job, 1 - rank, program.now[1 - rank], end, operation);
    program.now[1 - rank] = end;
}

static void exchange(int64_t bytes)
{
    send_from(0, bytes, program.messages);
    send_from(1, bytes, program.messages++);
}

static void finish_from(int64_t start)
{
    collective(TG_FINALIZE, 0);
    tg_stragglers_free(&result);
    result = (struct tg_stragglers){0};
    struct tg_trace *trace = finish_job(&program.job);
    struct tg_selection selection = {.elapsed = {start, start > 0 ? 1000 * TG_SECOND : 0}};
    assert_true(tg_find_stragglers(&result, trace, &selection, (struct tg_resources){0}));
    tg_trace_close(trace);
    loop = result.table.rounds.loop;
    findings = result.verdict.findings.items;
}

static void finish(void)
{
    finish_from(0);
}

static void assert_iterations(int64_t count, int64_t outer, int64_t inner)
{
    assert_non_null(loop);
    assert_int_equal(loop->iterations, count);
    assert_int_equal(loop->outer_iterations, outer);
    assert_int_equal(loop->inner_iterations, inner);
}

static void assert_finding(size_t index, int rank, enum tg_run_part part, enum tg_shape shape, int64_t delay)
{
    assert_true(index < result.verdict.findings.count);
    assert_int_equal(findings[index].ranks.count, 1);
    assert_int_equal(findings[index].ranks.items[0], rank);
    assert_int_equal(findings[index].part, part);
    assert_int_equal(findings[index].shape, shape);
    assert_in_range(findings[index].delay, delay - 3 * CALL, delay + 3 * CALL);
}

static void assert_gain(size_t index, int64_t saved)
{
    assert_float_equal(findings[index].gain_if_removed, (double)saved / (double)program.now[0], 0.005);
}

static void several_collectives_are_one_iteration(void **state)
{
    (void)state;
    for (int ranks = 2; ranks <= 4; ranks += 2) {
        for (int every = 1; every <= 7; every += 6) {
            begin(ranks);
            for (int step = 0; step < 49; step++) {
                work(ALL, 5 * MS);
                work(1, step % every == 0 ? 8 * MS : 0);
                sum(8);
                sum(8);
                sum(16);
                work(ALL, 6 * MS);
                collective(TG_BARRIER, 0);
            }
            finish();
            assert_iterations(49, 0, 0);
            assert_int_equal(result.table.rounds.each.count, 49);
            assert_int_equal(result.verdict.findings.count, 1);
            assert_finding(0, 1, TG_MAIN_PART, every == 1 ? TG_STEADY : TG_RECURRING, 8 * MS);
            assert_true(findings->counts_iterations);
            assert_int_equal(findings->occasions, 49 / every);
        }
    }
}

static void ranks_that_take_turns_have_no_straggler(void **state)
{
    (void)state;
    for (int ranks = 2; ranks <= 5; ranks++) {
        begin(ranks);
        for (int step = 0; step < 30; step++) {
            work(ALL, 5 * MS);
            work(0, 10 * MS);
            sum(8);
            work(ALL, 15 * MS);
            work(0, -10 * MS);
            sum(8);
        }
        finish();
        assert_iterations(30, 0, 0);
        assert_int_equal(result.verdict.kind, TG_VERDICT_IMBALANCE);
    }
}

static void plain_loop(int steps, int64_t delay_of_rank_1)
{
    for (int step = 0; step < steps; step++) {
        work(ALL, 10 * MS);
        work(1, delay_of_rank_1);
        sum(8);
    }
}

/* The set-up ends in no call, in a call of its own, or in the loop's call. */
static void a_serial_set_up(void **state)
{
    (void)state;
    for (int ending = 0; ending < 3; ending++) {
        begin(2);
        work(0, 600 * MS);
        if (ending > 0)
            collective(ending == 1 ? TG_BARRIER : TG_ALL_REDUCE, 8);
        plain_loop(60, 0);
        finish();
        assert_iterations(ending == 2 ? 61 : 60, 0, 0);
        assert_in_range(loop->times.first, ending == 2 ? 589 * MS : 599 * MS, 601 * MS);
        assert_int_equal(result.verdict.findings.count, 1);
        assert_finding(0, 0, TG_SET_UP, TG_ONE_OFF, 600 * MS);
        assert_gain(0, 600 * MS);
    }
}

static void a_serial_wrap_up(void **state)
{
    (void)state;
    for (int sums = 0; sums < 2; sums++) {
        begin(3);
        plain_loop(60, 0);
        work(2, 600 * MS);
        if (sums)
            sum(8);
        finish();
        assert_iterations(60, 0, 0);
        assert_in_range(loop->run.end - loop->times.end, 599 * MS, 601 * MS);
        assert_int_equal(result.verdict.findings.count, 1);
        assert_finding(0, 2, TG_WRAP_UP, TG_ONE_OFF, 600 * MS);
        assert_gain(0, 600 * MS);
    }
}

/* The delay in the loop is under 2% of the run. It is on the same rank as the set-up, or on another. */
static void a_long_set_up_hides_no_delay_in_the_loop(void **state)
{
    (void)state;
    for (int reader = 0; reader < 2; reader++) {
        begin(2);
        work(reader, 30 * TG_SECOND);
        collective(TG_BARRIER, 0);
        plain_loop(50, 10 * MS);
        finish();
        assert_int_equal(result.verdict.findings.count, 2);
        assert_finding(0, reader, TG_SET_UP, TG_ONE_OFF, 30 * TG_SECOND);
        assert_finding(1, 1, TG_MAIN_PART, TG_STEADY, 10 * MS);
        assert_gain(1, 500 * MS);
    }
}

static void a_set_up_with_many_calls_is_not_the_loop(void **state)
{
    (void)state;
    begin(2);
    for (int line = 0; line < 500; line++) {
        collective(TG_BARRIER, 0);
        sum(8);
    }
    plain_loop(30, 0);
    finish();
    assert_iterations(30, 0, 0);
}

static void work_after_the_last_call_is_in_the_loop(void **state)
{
    (void)state;
    begin(2);
    for (int step = 0; step < 10; step++) {
        sum(8);
        work(ALL, 10 * MS);
        work(1, 10 * MS);
    }
    finish();
    assert_iterations(10, 0, 0);
    assert_int_equal(result.verdict.findings.count, 1);
    assert_finding(0, 1, TG_MAIN_PART, TG_STEADY, 10 * MS);
    assert_int_equal(findings->occasions, 10);
}

static int64_t solve(int step)
{
    int64_t sweeps = 12 + step * step % 17;
    work(ALL, 8 * MS);
    work(1, 9 * MS);
    for (int sweep = 0; sweep < sweeps; sweep++) {
        exchange(800);
        work(ALL, MS);
        sum(8);
    }
    sum(16);
    return sweeps;
}

static void a_solver_of_varying_length_is_within_an_iteration(void **state)
{
    (void)state;
    for (int writes = 0; writes < 2; writes++) {
        begin(2);
        int64_t sweeps = 0;
        for (int step = 0; step < 50; step++) {
            sweeps += solve(step);
            if (writes && step % 10 == 9)
                collective(TG_BARRIER, 0);
        }
        finish();
        assert_iterations(50, writes ? 5 : 0, sweeps);
        assert_finding(0, 1, TG_MAIN_PART, TG_STEADY, 9 * MS);
    }
}

static void a_few_stages_are_within_an_iteration(void **state)
{
    (void)state;
    begin(2);
    for (int step = 0; step < 20; step++) {
        for (int stage = 0; stage < 4; stage++) {
            exchange(800);
            work(ALL, MS);
        }
        sum(8);
    }
    finish();
    assert_iterations(20, 0, 80);
}

/* A step exchanges twice, and one with a new neighbour list does so once more and takes far longer. */
static void move_atoms(int steps, bool on_schedule, int stalls_every)
{
    int64_t size = 1000;
    begin(2);
    for (int step = 1, next = 20; step <= steps; step++) {
        work(ALL, 50 * US);
        if (step == next) {
            next += on_schedule ? 20 : 7 + step % 5;
            size += on_schedule ? 0 : 24;
            collective(TG_ALL_TO_ALL, 8);
            exchange(64);
        }
        exchange(size);
        work(ALL, step + 20 == next ? 20 * MS : 4 * MS);
        work(0, stalls_every && step % stalls_every == 0 ? 9 * MS : 0);
        exchange(size + 8);
    }
    finish();
}

static void new_neighbour_lists_do_not_end_the_iteration(void **state)
{
    (void)state;
    for (int on_schedule = 0; on_schedule < 2; on_schedule++) {
        move_atoms(210, on_schedule, 0);
        assert_non_null(loop);
        assert_int_equal(loop->iterations, 210);
        assert_int_equal(result.verdict.findings.count + result.verdict.minor.count, 0);
    }
}

static void stalls_are_counted_between_collectives(void **state)
{
    (void)state;
    move_atoms(210, true, 13);
    assert_finding(0, 0, TG_MAIN_PART, TG_RECURRING, 9 * MS);
    assert_true(findings->counts_iterations);
    assert_int_equal(findings->occasions, 210 / 13);
}

/* Rank 0 only sends, and so has finished its loop when rank 1 is a quarter through. */
static void the_loop_lasts_until_the_last_rank_leaves_it(void **state)
{
    (void)state;
    begin(2);
    for (int step = 0; step < 20; step++) {
        work(ALL, 10 * MS);
        work(1, 30 * MS);
        send_from(0, 8, step);
    }
    finish();
    assert_iterations(20, 0, 0);
    assert_in_range(loop->run.end - loop->times.end, 0, CALL);
    assert_int_equal(result.table.rounds.each.count, 20);
}

static void each_iteration_may_have_a_new_communicator(void **state)
{
    (void)state;
    begin(2);
    for (uint32_t step = 0; step < 25; step++) {
        work(ALL, 10 * MS);
        program.communicator = 3 | (step + 1) << 8;
        collective(TG_IO_OPEN, 0);
        collective(TG_IO_WRITE_ALL, 8 + step);
        collective(TG_IO_CLOSE, 0);
    }
    finish();
    assert_iterations(25, 0, 0);
}

static void a_run_of_several_loops_has_no_main_one(void **state)
{
    (void)state;
    static const enum tg_operation_kind kinds[] = {TG_ALL_REDUCE, TG_ALL_TO_ALL, TG_ALL_GATHER};
    begin(2);
    for (size_t phase = 0; phase < TG_COUNT(kinds); phase++) {
        for (int step = 0; step < 40; step++) {
            work(ALL, phase == 1 ? 3 * MS : 2 * MS);
            collective(kinds[phase], 8);
        }
    }
    finish();
    assert_null(loop);
}

static void a_call_that_unlike_parts_share_marks_no_loop(void **state)
{
    (void)state;
    static const int checks[] = {3, 90, 17, 140, 41, 8}, milliseconds[] = {2400, 300, 1100, 150, 3000, 700};
    begin(2);
    for (size_t part = 0; part < TG_COUNT(checks); part++) {
        for (int check = 0; check < checks[part]; check++) {
            work(ALL, check == 0 ? milliseconds[part] * MS : 200 * US);
            sum(4);
        }
    }
    finish();
    assert_true(!loop || loop->iterations <= (int64_t)TG_COUNT(checks));
}

static void a_slow_loop_before_a_busy_one_is_not_the_main_one(void **state)
{
    (void)state;
    begin(2);
    plain_loop(40, 0);
    for (int step = 0; step < 1000; step++) {
        work(ALL, 90 * US);
        collective(TG_ALL_TO_ALL, 8);
    }
    finish();
    assert_null(loop);
}

/* The calls with which it reads its input repeat, but its work lies after them. */
static void a_run_without_a_loop_has_one_delay(void **state)
{
    (void)state;
    for (int lines = 1; lines <= 40; lines += 39) {
        begin(2);
        for (int line = 0; line < lines; line++) {
            work(ALL, MS);
            work(1, line == 0 ? 500 * US : 0);
            collective(TG_BARRIER, 0);
        }
        work(ALL, 600 * MS);
        work(1, 600 * MS);
        finish();
        assert_null(loop);
        assert_int_equal(result.verdict.findings.count, 1);
        assert_finding(0, 1, TG_MAIN_PART, TG_ONE_OFF, 600 * MS);
        assert_gain(0, 600 * MS);
    }
}

/* Rank 0 has no event between the start of the selected time and the barrier. */
static void the_selected_time_may_begin_between_events(void **state)
{
    (void)state;
    begin(2);
    work(0, 600 * MS);
    collective(TG_BARRIER, 0);
    plain_loop(20, 0);
    finish_from(500 * MS);
    assert_finding(0, 0, TG_SET_UP, TG_ONE_OFF, 100 * MS);
    assert_int_equal(result.unexplained_wait, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(several_collectives_are_one_iteration),
        cmocka_unit_test(ranks_that_take_turns_have_no_straggler),
        cmocka_unit_test(a_serial_set_up),
        cmocka_unit_test(a_serial_wrap_up),
        cmocka_unit_test(a_long_set_up_hides_no_delay_in_the_loop),
        cmocka_unit_test(a_set_up_with_many_calls_is_not_the_loop),
        cmocka_unit_test(work_after_the_last_call_is_in_the_loop),
        cmocka_unit_test(a_solver_of_varying_length_is_within_an_iteration),
        cmocka_unit_test(a_few_stages_are_within_an_iteration),
        cmocka_unit_test(new_neighbour_lists_do_not_end_the_iteration),
        cmocka_unit_test(stalls_are_counted_between_collectives),
        cmocka_unit_test(the_loop_lasts_until_the_last_rank_leaves_it),
        cmocka_unit_test(each_iteration_may_have_a_new_communicator),
        cmocka_unit_test(a_run_of_several_loops_has_no_main_one),
        cmocka_unit_test(a_call_that_unlike_parts_share_marks_no_loop),
        cmocka_unit_test(a_slow_loop_before_a_busy_one_is_not_the_main_one),
        cmocka_unit_test(a_run_without_a_loop_has_one_delay),
        cmocka_unit_test(the_selected_time_may_begin_between_events),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    tg_stragglers_free(&result);
    return failed;
}
