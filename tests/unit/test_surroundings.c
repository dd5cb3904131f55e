/* From readings in a trace to the clauses of a verdict, and to notices. */
#include "agent/sampling/counters/rows.h"
#include "core/clock.h"
#include "report/notices.h"
#include "report/surroundings.h"
#include "support.h"

#define MS TG_MILLISECOND

static const struct tg_selection everything;
static struct test_job job;

static void add_at(int second, int rank, enum tg_reading_name name, struct tg_value value)
{
    tg_add_reading((struct tg_rows_out){&job.batches[rank], second * TG_SECOND, (second + 1) * TG_SECOND},
                   name, value);
}

static void add(int rank, enum tg_reading_name name, int64_t value)
{
    add_at(1, rank, name, (struct tg_value){value, TG_NONE});
}

/* Adds a rank whose busy threads never sleep, and wait for `runnable` in all. Its process is 100 + rank. */
static void place(const char *core_list, int cores, int busy_threads, int64_t runnable)
{
    int rank = job.size++;
    add(rank, TG_LOAD, (int64_t)100 * busy_threads);
    add(rank, TG_BUSY_THREADS, busy_threads);
    add(rank, TG_RUNNABLE_TIME, runnable);
    add(rank, TG_NEIGHBOUR_SCAN, runnable);
    add_at(1, rank, TG_ALLOWED_CORES, (struct tg_value){cores, TG_NONE, .detail = core_list});
    add_at(1, rank, TG_OWN_PROCESS, (struct tg_value){rank < 3 ? 1 : 2, TG_NONE, 100 + rank});
}

static void add_neighbour(int process, const char *name, int core, int64_t time)
{
    add_at(1, 0, TG_NEIGHBOUR_TIME, (struct tg_value){time, core, process, name});
}

static struct tg_trace *finish(void)
{
    job.host = "node";
    struct tg_trace *trace = finish_job(&job);
    job = (struct test_job){0};
    return trace;
}

static void expect_clause(char *(*say)(const struct tg_surroundings *), const char *expected)
{
    struct tg_trace *trace = finish();
    struct tg_surroundings found;
    assert_true(
        tg_read_surroundings(&found, trace, &everything, 0, &(struct tg_interval){0, 9 * TG_SECOND}, 1));
    char *clause = say(&found);
    assert_string_equal(clause ? clause : "NULL", expected);
    free(clause);
    tg_surroundings_free(&found);
    tg_trace_close(trace);
}

static void only_overlapping_readings_count(void **state)
{
    (void)state;
    job.size = 1;
    for (int second = 1; second <= 5; second++) {
        add_at(second, 0, TG_LOAD, (struct tg_value){50, TG_NONE});
        add_at(second, 0, TG_IO_BYTES, (struct tg_value){1 << second, TG_NONE});
        add_at(second, 0, TG_ALL_THREADS, (struct tg_value){second < 5 ? 2 : 8, TG_NONE});
    }
    struct tg_trace *trace = finish();
    struct tg_interval times[] = {{2000 * MS, 2001 * MS}, {2999 * MS, 3000 * MS}, {5100 * MS, 5200 * MS}};
    struct tg_surroundings found;
    assert_true(tg_read_surroundings(&found, trace, &everything, 0, times, TG_COUNT(times)));
    assert_int_equal(found.covered, 2 * TG_SECOND);
    assert_int_equal(found.running_or_runnable, TG_SECOND);
    assert_int_equal(found.io_bytes, 4 + 32);
    assert_int_equal(found.threads, 8);
    tg_surroundings_free(&found);
    tg_trace_close(trace);
}

static void neighbours_are_named(void **state)
{
    (void)state;
    place("3", 1, 1, 500 * MS);
    add_neighbour(7, "kworker", 3, 30 * MS);
    add_neighbour(4711, "rsync", 3, 470 * MS);
    expect_clause(tg_say_contention, "it shares core 3 with process 4711 (rsync)");

    /* Rank 3 is in another container, so its process 103 is not the one that rank 0 sees. */
    for (int rank = 0; rank < 4; rank++)
        place("0-1", 2, 1, 700 * MS);
    add_neighbour(102, "app", 0, 400 * MS);
    add_neighbour(103, "cc1", 1, 300 * MS);
    add_neighbour(104, "cc1", 1, 200 * MS);
    expect_clause(tg_say_contention, "it shares its cores with rank 2, process 103 (cc1) and 1 more");

    place("3", 1, 1, 500 * MS);
    add_neighbour(7, "kworker", 3, 30 * MS);
    expect_clause(tg_say_contention, "NULL");
}

static void other_causes_of_waiting(void **state)
{
    (void)state;
    place("0", 1, 8, 7000 * MS);
    expect_clause(tg_say_contention, "it runs 8 busy threads on 1 core");

    place("0", 1, 1, 400 * MS);
    add(0, TG_THROTTLED_TIME, 400 * MS);
    add_neighbour(4711, "rsync", 0, 400 * MS);
    expect_clause(tg_say_contention, "its cgroup's CPU limit held it back 40% of the time");

    place("0", 1, 1, 0);
    add(0, TG_STEAL_TIME, 300 * MS);
    expect_clause(tg_say_contention, "the hypervisor took its core away 30% of the time");
}

static void files_gpus_and_ports(void **state)
{
    (void)state;
    place("0", 1, 1, 0);
    add(0, TG_IO_BYTES, 3 << 20);
    add(0, TG_MAJOR_FAULTS, 1200);
    expect_clause(tg_say_io,
                  "it reads or writes 3.0 MiB a second, and it has 1,200 major page faults a second");

    place("0", 1, 1, 0);
    add_at(1, 0, TG_GPU_CLOCK, (struct tg_value){1980, 0});
    add_at(1, 0, TG_GPU_CLOCK, (struct tg_value){1000, 1});
    add_at(2, 0, TG_GPU_CLOCK, (struct tg_value){1200, 1});
    add_at(1, 0, TG_GPU_MAX_CLOCK, (struct tg_value){1980, 1});
    add_at(1, 0, TG_GPU_THROTTLED_TIME, (struct tg_value){900 * MS, 1, .detail = "power_cap,temperature"});
    expect_clause(tg_say_gpu_throttling,
                  "GPU 1 runs at 1,100 of 1,980 MHz, held back by its power cap and its temperature");

    place("0", 1, 1, 0);
    add(0, TG_INFINIBAND_WAITS, 5000);
    add_at(1, 0, TG_INFINIBAND_ERRORS, (struct tg_value){1, TG_NONE, .detail = "mlx5_0/1 link_downed"});
    add_at(1, 0, TG_INFINIBAND_ERRORS, (struct tg_value){3, TG_NONE, .detail = "mlx5_0/1 symbol_error"});
    expect_clause(tg_say_infiniband, "its node's InfiniBand ports counted 4 errors (most in mlx5_0/1 "
                                     "symbol_error) and 5,000 ticks of waiting to send");
}

static void expect_notices(const char *of_cores, const char *of_threads)
{
    struct tg_trace *trace = finish();
    struct tg_notices notices = {0};
    assert_true(tg_find_notices(&notices, trace, &everything));
    for (int kind = 0; kind < TG_NOTICE_KIND_COUNT; kind++) {
        char *text = tg_say_notice(trace, &notices, kind);
        assert_string_equal(text, kind == TG_SHARED_CORES ? of_cores : of_threads);
        free(text);
    }
    tg_notices_free(&notices);
    tg_trace_close(trace);
}

/* Somebody else may crowd them, which is no fault of the placement. */
static void ranks_with_cores_enough_get_no_notice(void **state)
{
    (void)state;
    place("0", 1, 1, 500 * MS);
    place("1-2", 2, 2, 0);
    place("4-7", 4, 2, 900 * MS);
    place("4-7", 4, 2, 900 * MS);
    expect_notices("", "");
}

static void ranks_that_share_cores(void **state)
{
    (void)state;
    place("0-7", 8, 1, 0);
    place("1", 1, 1, 100 * MS);
    place("2", 1, 1, 500 * MS);
    place("1", 1, 1, 100 * MS);
    place("2", 1, 1, 500 * MS);
    expect_notices(
        "Notice: Ranks 2,4 on node share core 2, and wait for a core 50% of the time; 2 more ranks "
        "share cores too. Give each rank a core of its own.",
        "");

    place("0-1", 2, 2, 500 * MS);
    place("1-2", 2, 2, 500 * MS);
    place("3", 1, 1, 0);
    expect_notices(
        "Notice: Ranks 0-1 on node share 3 cores (0-2) among 4 busy threads, and wait for a core 25% "
        "of the time. Give each rank cores of its own, and no more threads than those.",
        "");
}

static void ranks_with_too_many_threads(void **state)
{
    (void)state;
    place("0", 1, 2, 1000 * MS);
    place("1", 1, 4, 3000 * MS);
    place("2", 1, 1, 0);
    expect_notices("",
                   "Notice: Rank 1 runs 4 busy threads on 1 core, and they wait for a core 75% of the time; "
                   "1 more rank has too many threads. Bind it to more cores, or start fewer threads "
                   "(OMP_NUM_THREADS).");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_overlapping_readings_count),
        cmocka_unit_test(neighbours_are_named),
        cmocka_unit_test(other_causes_of_waiting),
        cmocka_unit_test(files_gpus_and_ports),
        cmocka_unit_test(ranks_with_cores_enough_get_no_notice),
        cmocka_unit_test(ranks_that_share_cores),
        cmocka_unit_test(ranks_with_too_many_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
