/* The clock solver and its driver, on made-up jobs whose true offsets are known. */
#include "analysis/clocks/driver.h"
#include "analysis/clocks/solver.h"
#include "core/clock.h"
#include "support.h"

/* Each clock shares constraints only with its neighbours, and the last clock has none. */
static struct tg_constraints chain_of_constraints(const int64_t *truth, uint32_t clocks, int64_t longest_wait)
{
    struct tg_constraints constraints = {clocks};
    for (uint32_t i = 0; i < 20 * clocks; i++) {
        uint32_t first = i % (clocks - 2);
        for (uint32_t clock = first; clock < first + 2; clock++) {
            int64_t time = 10000 * (int64_t)i + truth[clock];
            TG_APPEND(constraints.participants,
                      (struct tg_participant){time - random_between(0, longest_wait),
                                              time + random_between(0, longest_wait), clock});
        }
        tg_constraints_close(&constraints);
    }
    return constraints;
}

static void test_bounds_hold_the_true_offsets(void **state)
{
    (void)state;
    enum {
        CLOCKS = 9
    };
    for (int64_t longest_wait = 0; longest_wait < 200; longest_wait++) {
        int64_t truth[CLOCKS] = {0}, offsets[CLOCKS] = {0};
        for (int clock = 1; clock < CLOCKS; clock++)
            truth[clock] = random_between(-1000000000, 1000000000);
        struct tg_constraints constraints = chain_of_constraints(truth, CLOCKS, longest_wait);
        struct tg_offset_range ranges[CLOCKS];
        assert_int_equal(tg_solver_min_slack(&constraints, offsets), 0);
        tg_solver_bound(&constraints, 0, ranges);
        for (int clock = 0; clock < CLOCKS - 1; clock++) {
            assert_true(ranges[clock].lowest <= truth[clock] && truth[clock] <= ranges[clock].highest);
            assert_true(ranges[clock].highest - ranges[clock].lowest <= 4 * longest_wait * clock);
            offsets[clock] = clock % 2 ? ranges[clock].lowest : ranges[clock].highest;
        }
        assert_true(ranges[CLOCKS - 1].lowest == INT64_MIN && ranges[CLOCKS - 1].highest == INT64_MAX);
        tg_solver_fit(&constraints, offsets);
        assert_in_range(tg_solver_violation(&constraints, offsets), 0, 1);
        assert_true(offsets[0] == 0 && offsets[CLOCKS - 1] == 0);
        tg_constraints_free(&constraints);
    }
}

static void test_constraints_that_disagree_need_slack(void **state)
{
    (void)state;
    struct tg_constraints constraints = {2};
    for (int64_t offset = 0; offset <= 1000; offset += 1000) {
        TG_APPEND(constraints.participants, (struct tg_participant){0, 0, 0});
        TG_APPEND(constraints.participants, (struct tg_participant){offset, offset, 1});
        tg_constraints_close(&constraints);
    }
    assert_in_range(tg_solver_min_slack(&constraints, (int64_t[]){0, 70000}), 500, 540);
    tg_constraints_free(&constraints);
}

static void test_which_operations_constrain_the_clocks(void **state)
{
    (void)state;
    static const struct {
        struct tg_participation participation;
        bool when_recorded, when_imported, when_imported_and_overlapping;
    } cases[] = {
        {{TG_SEND, TG_LIBRARY_MPI, 0}, true, true, true},
        {{TG_BARRIER, TG_LIBRARY_MPI, 0}, true, true, true},
        {{TG_ALL_REDUCE, TG_LIBRARY_MPI, 8}, true, true, true},
        {{TG_ALL_REDUCE, TG_LIBRARY_MPI, 0}, false, false, true},
        {{TG_ALL_REDUCE, TG_LIBRARY_NCCL, 0}, true, true, true},
        {{TG_ALL_GATHER, TG_LIBRARY_MPI, 8}, false, false, true},
        {{TG_ALL_GATHER, TG_LIBRARY_PROCESS_GROUP, 8}, true, true, true},
        {{TG_REDUCE_SCATTER, TG_LIBRARY_MPI, 8}, false, false, true},
        {{TG_REDUCE_SCATTER, TG_LIBRARY_NCCL, 8}, true, true, true},
        {{TG_BROADCAST, TG_LIBRARY_NCCL, 8}, false, true, true},
        {{TG_ALL_TO_ALL, TG_LIBRARY_NCCL, 8}, false, false, true},
        {{TG_NEIGHBOR_EXCHANGE, TG_LIBRARY_MPI, 8}, false, false, true},
        {{TG_SCAN, TG_LIBRARY_MPI, 8}, false, false, false},
        {{TG_PROBE, TG_LIBRARY_MPI, 8}, false, false, false},
        {{TG_COMM_FREE, TG_LIBRARY_MPI, 0}, false, false, false},
    };
    struct tg_clock_parameters recorded = tg_recorded_clock_parameters(500);
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        const struct tg_participation *participation = &cases[i].participation;
        assert_int_equal(tg_constrains_clocks(&recorded, participation, true), cases[i].when_recorded);
        assert_int_equal(tg_constrains_clocks(&tg_imported_clock_parameters, participation, false),
                         cases[i].when_imported);
        assert_int_equal(tg_constrains_clocks(&tg_imported_clock_parameters, participation, true),
                         cases[i].when_imported_and_overlapping);
    }
}

static void test_a_role_decides_which_times_bind(void **state)
{
    (void)state;
    static const struct {
        struct tg_participation participation;
        bool is_awaited, waits;
    } cases[] = {
        {{TG_SEND, TG_LIBRARY_MPI, 8}, true, false},
        {{TG_RECEIVE, TG_LIBRARY_MPI, 0}, false, true},
        {{TG_BARRIER, TG_LIBRARY_MPI, 0}, true, true},
        {{TG_ALL_REDUCE, TG_LIBRARY_MPI, 0}, true, false},
        {{TG_BROADCAST, TG_LIBRARY_MPI, 8, false}, false, true},
        {{TG_REDUCE, TG_LIBRARY_MPI, 8, false}, true, false},
        {{TG_REDUCE, TG_LIBRARY_MPI, 8, true}, true, true},
    };
    struct tg_constraints constraints = {1};
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        tg_constraints_add(&constraints, &cases[i].participation, (struct tg_participant){1, 2, 0});
        assert_int_equal(TG_LAST(constraints.participants).entered,
                         cases[i].is_awaited ? 1 : TG_AWAITED_BY_NOBODY);
        assert_int_equal(TG_LAST(constraints.participants).left, cases[i].waits ? 2 : TG_AWAITS_NOBODY);
    }
    tg_constraints_free(&constraints);
}

#define PERIOD (10 * TG_MILLISECOND)
#define WAIT (20 * TG_MICROSECOND)
#define START_OFFSET (7 * TG_MILLISECOND)

/* Two ranks pass a barrier in every period. Clock 1 starts ahead, drifts, and may jump once. */
struct barriers {
    int64_t duration, drift_ppm, jump_at, jump;
};

static int64_t true_offset(const struct barriers *job, int64_t time)
{
    return START_OFFSET + tg_drift(time, job->drift_ppm) + (time >= job->jump_at ? job->jump : 0);
}

static void collect_barriers(const void *context, int64_t begin, int64_t end,
                             struct tg_constraints *constraints)
{
    const struct barriers *job = context;
    const struct tg_participation participation = {TG_BARRIER, TG_LIBRARY_MPI};
    for (int64_t time = (begin + PERIOD - 1) / PERIOD * PERIOD; time < end && time <= job->duration;
         time += PERIOD) {
        int64_t own = time + true_offset(job, time);
        tg_constraints_add(constraints, &participation, (struct tg_participant){time - WAIT, time + WAIT, 0});
        tg_constraints_add(constraints, &participation, (struct tg_participant){own - WAIT, own + WAIT, 1});
        tg_constraints_close(constraints);
    }
}

static struct tg_clock_fit fit_barriers(const struct barriers *job, struct tg_clock_parameters parameters,
                                        const struct tg_offset_guess *guesses)
{
    struct tg_clock_problem problem = {2, 0, job->duration, collect_barriers, job, guesses};
    return tg_fit_clocks(&problem, &parameters);
}

static void test_every_estimate_bounds_a_drifting_clock(void **state)
{
    (void)state;
    static const struct tg_offset_guess guesses[] = {{0}, {START_OFFSET, 0, 100}};
    for (int64_t ppm = -400; ppm <= 400; ppm += 100) {
        struct barriers job = {20 * TG_SECOND, ppm};
        struct tg_clock_fit fits[] = {fit_barriers(&job, tg_recorded_clock_parameters(500), NULL),
                                      fit_barriers(&job, tg_imported_clock_parameters, guesses)};
        assert_int_equal(fits[0].interval_count, 32);
        assert_int_equal(fits[1].interval_count, 8);
        for (size_t i = 0; i < TG_COUNT(fits); i++) {
            for (size_t interval = 0; interval < fits[i].interval_count; interval++) {
                struct tg_offset_estimate found = tg_interval_estimate(&fits[i], interval, 1, job.duration);
                int64_t miss = llabs(found.offset - true_offset(&job, found.time - found.offset));
                assert_in_range(found.error, miss, TG_MILLISECOND);
            }
            tg_clock_fit_free(&fits[i]);
        }
    }
}

static void test_a_recorded_interval_that_contradicts_itself_has_no_bound(void **state)
{
    (void)state;
    struct barriers job = {TG_SECOND, .jump_at = 600 * TG_MILLISECOND, .jump = 5 * TG_MILLISECOND};
    struct tg_clock_fit fit = fit_barriers(&job, tg_recorded_clock_parameters(500), NULL);
    const int64_t bound = 2 * WAIT + tg_drift(2 * WAIT, 500), errors[] = {bound, bound, TG_NONE, bound};
    assert_int_equal(fit.interval_count, TG_COUNT(errors));
    for (size_t interval = 0; interval < TG_COUNT(errors); interval++)
        assert_int_equal(tg_interval_estimate(&fit, interval, 1, 0).error, errors[interval]);
    assert_int_equal(tg_interval_estimate(&fit, 3, 1, 0).offset, START_OFFSET + job.jump);
    tg_clock_fit_free(&fit);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bounds_hold_the_true_offsets),
        cmocka_unit_test(test_constraints_that_disagree_need_slack),
        cmocka_unit_test(test_which_operations_constrain_the_clocks),
        cmocka_unit_test(test_a_role_decides_which_times_bind),
        cmocka_unit_test(test_every_estimate_bounds_a_drifting_clock),
        cmocka_unit_test(test_a_recorded_interval_that_contradicts_itself_has_no_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
