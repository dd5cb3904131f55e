/* The steps from the scheduler's counts to a mechanism and a function, on numbers whose answer is known. */
#include <string.h>

#include "agent/sampling/accounts.h"
#include "analysis/verdict/why/functions.h"
#include "analysis/verdict/why/mechanism.h"
#include "core/clock.h"
#include "support.h"

#define MS TG_MILLISECOND

static void assert_interval(struct tg_thread_time time, int start, int duration, int running, int runnable,
                            int blocked)
{
    const int64_t found[] = {time.start, time.duration, time.running, time.runnable, time.blocked};
    const int wanted[] = {start, duration, running, runnable, blocked};
    for (size_t i = 0; i < TG_COUNT(found); i++)
        assert_int_equal(found[i], wanted[i] * MS);
}

static struct tg_thread_time advance(struct tg_accounts *accounts, int running, int runnable, bool has_slept,
                                     int now)
{
    return tg_accounts_advance(accounts, (struct tg_schedstat){running * MS, runnable * MS}, has_slept,
                               now * MS);
}

static void a_count_that_lags_is_not_taken_for_blocked_time(void **unused)
{
    (void)unused;
    struct tg_accounts accounts = {0};
    /* The thread runs for 14 ms and then sleeps. At the first look the count lags by 3 ms. */
    advance(&accounts, 7, 0, false, 10);
    assert_interval(advance(&accounts, 14, 0, true, 20), 0, 7, 7, 0, 0);
    assert_interval(accounts.latest, 7, 13, 7, 0, 6);
}

static void a_long_wait_for_a_core_is_one_interval(void **unused)
{
    (void)unused;
    struct tg_accounts accounts = {0};
    for (int now = 10; now <= 50; now += 10)
        assert_int_equal(advance(&accounts, 0, 0, false, now).duration, 0);
    advance(&accounts, 5, 55, false, 60);
    assert_interval(accounts.latest, 0, 60, 5, 55, 0);
}

static void a_wait_for_a_core_after_waking_amends_the_blocked_time(void **unused)
{
    (void)unused;
    struct tg_accounts accounts = {0};
    /* The thread wakes at 4 ms, and gets a core at 18 ms. */
    advance(&accounts, 0, 0, true, 10);
    assert_interval(advance(&accounts, 2, 14, true, 20), 0, 10, 0, 6, 4);
    assert_interval(accounts.latest, 10, 10, 2, 8, 0);
}

/* In each 10 ms a thread works for 5 and waits for 5, and it sleeps in one of the two. */
static struct tg_state_times work_of_a_thread_that_sleeps(bool runs_in_work)
{
    struct tg_compared_track track = {0};
    struct tg_thread_samples thread = {0};
    struct tg_state_sums sums[TG_SIDE_COUNT] = {{.compared = 500 * MS}};
    for (int64_t start = 0; start < 1000 * MS; start += 10 * MS) {
        TG_APPEND(track.pieces, (struct tg_compared_piece){start, start + 5 * MS, 1, TG_OWN_SIDE});
        TG_APPEND(thread.times, (struct tg_thread_time){start, 10 * MS, 5 * MS, 0, 5 * MS});
        tg_add_sample(sums, runs_in_work ? TG_RUNNING : TG_BLOCKED, 5 * MS);
    }
    tg_add_thread_times(sums, &(struct tg_cut_times){.section = {0, 1000 * MS}}, 0, &track, &thread);
    free(track.pieces.items);
    free(thread.times.items);
    return tg_estimate_states(sums);
}

static void samples_tell_sleep_in_work_from_sleep_in_waits(void **unused)
{
    (void)unused;
    struct tg_state_times computes = work_of_a_thread_that_sleeps(true),
                          sleeps = work_of_a_thread_that_sleeps(false);
    assert_true(computes.running == 500 * MS && computes.blocked == 0);
    assert_true(sleeps.running == 0 && sleeps.blocked == 500 * MS);
}

static enum tg_mechanism mechanism_of(struct tg_side_evidence own, struct tg_side_evidence peers)
{
    static const struct tg_surroundings none;
    struct tg_explanation why = {0};
    for (struct tg_side_evidence *side = &own; side; side = side == &own ? &peers : NULL) {
        side->compared =
            side->threads.running + side->threads.runnable + side->threads.blocked + side->threads.in_io;
        side->surroundings = side->surroundings ? side->surroundings : &none;
    }
    tg_find_mechanism(&why, &own, &peers, (double[TG_MECHANISM_COUNT]){0});
    return why.mechanism;
}

static void each_kind_of_extra_time_has_its_mechanism(void **unused)
{
    (void)unused;
    static const struct tg_surroundings writes = {.system_time = 90, .io_bytes = 90},
                                        faults = {.system_time = 90};
    /* The times are running, runnable, blocked, in I/O, and the error. */
    static const struct {
        struct tg_side_evidence own, peers;
        enum tg_mechanism mechanism;
    } cases[] = {
        {{.threads = {200}}, {.threads = {100}}, TG_COMPUTING},
        {{.threads = {100, 100}}, {.threads = {100}}, TG_CPU_CONTENTION},
        /* All ranks share their cores, and one has twice the work. */
        {{.threads = {200, 200}}, {.threads = {100, 100}}, TG_COMPUTING},
        /* The work is a spin on the clock, so a crowded rank gets less CPU time. */
        {{.threads = {60, 80}}, {.threads = {100}}, TG_CPU_CONTENTION},
        {{.threads = {100, 0, 50}}, {.threads = {100}}, TG_BLOCKING_CALL},
        {{.threads = {50, 0, 100}}, {.threads = {0, 0, 100}}, TG_COMPUTING},
        {{.threads = {110, 0, 0, 50}}, {.threads = {100}}, TG_FILE_IO},
        {{.threads = {200}, .surroundings = &writes}, {.threads = {100}}, TG_FILE_IO},
        {{.threads = {200}, .surroundings = &faults}, {.threads = {100}}, TG_COMPUTING},
        {{.threads = {200}, .collecting = 95}, {.threads = {100}, .collecting = 5}, TG_COLLECTING_GARBAGE},
        {{.threads = {200}, .collecting = 50}, {.threads = {100}, .collecting = 50}, TG_COMPUTING},
        /* The main thread sleeps or spins in OpenMP's barrier, while a worker computes or sleeps. */
        {{.threads = {100, 0, 80}, .in_openmp = {0, 80}, .team = {180}},
         {.threads = {100}, .team = {100}},
         TG_COMPUTING},
        {{.threads = {180}, .in_openmp = {80}, .team = {100}, .team_in_regions = {100, 80}},
         {.threads = {100}, .team = {100}},
         TG_BLOCKING_CALL},
        {{.threads = {180}, .spun_for_locks = 80}, {.threads = {100}}, TG_BLOCKING_CALL},
        /* The peer does the same work on eight threads, on one core and then on eight. */
        {{.threads = {80, 80}},
         {.threads = {10, 30, 40}, .in_openmp = {0, 40}, .team = {70, 250}},
         TG_CPU_CONTENTION},
        {{.threads = {80}}, {.threads = {10}, .team = {70}}, TG_COMPUTING},
        /* The peers have almost no work, and every core is shared. */
        {{.threads = {100, 400}}, {.threads = {1}}, TG_COMPUTING},
        /* On a very crowded core, a small error in the CPU time is a large one in the delay. */
        {{.threads = {14, 154, 0, 0, 4}}, {.threads = {10, 110}}, TG_NO_MECHANISM},
        /* No mechanism holds half, or the samples are too few to say. */
        {{.threads = {140, 0, 35, 35}}, {.threads = {100}}, TG_NO_MECHANISM},
        {{.threads = {200, 0, 0, 0, 90}}, {.threads = {100}}, TG_NO_MECHANISM},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++)
        if (mechanism_of(cases[i].own, cases[i].peers) != cases[i].mechanism)
            fail_msg("case %zu gives %d", i, mechanism_of(cases[i].own, cases[i].peers));
}

static void a_gpu_is_throttled_only_if_it_is_held_back_and_slower_than_its_peer(void **unused)
{
    (void)unused;
    static const struct {
        int throttled, clock, peers_clock;
        enum tg_mechanism mechanism;
    } cases[] = {
        {90, 1100, 1980, TG_GPU_THROTTLED},
        {90, 1700, 1720, TG_NO_MECHANISM},
        {10, 1100, 1980, TG_NO_MECHANISM},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        struct tg_surroundings own = {
            .gpu_covered = 100, .gpu_throttled = cases[i].throttled, .gpu_clock = cases[i].clock};
        struct tg_surroundings peers = {.gpu_covered = 100, .gpu_clock = cases[i].peers_clock};
        struct tg_explanation why = {0};
        tg_find_gpu_mechanism(&why, &own, &peers);
        assert_int_equal(why.mechanism, cases[i].mechanism);
    }
}

/* A path has a letter for each function. Capitals are the program's own, and a line is its letter's code. An
 * f is a library's function with the name F. */
struct path {
    const char *functions;
    int own_samples, peers_samples;
};

static void add_path(struct tg_explanation *why, struct tg_stack_sums *sums, struct path path)
{
    struct tg_frames frames = {0};
    struct tg_place places[8];
    const struct tg_place *stack[8];
    size_t depth = strlen(path.functions);
    for (size_t i = 0; i < depth; i++) {
        char name[] = {path.functions[i], '\0'};
        places[i] = (struct tg_place){.line = (uint32_t)name[0],
                                      .owner = name[0] < 'a' ? TG_OWN_CODE : TG_LIBRARY_CODE};
        places[i].function = tg_names_add(&frames.strings, name[0] == 'f' ? "F" : name);
        places[i].file = places[i].module = tg_names_add(&frames.strings, "/src/f.c");
        stack[i] = &places[i];
    }
    for (int i = 0; i < path.own_samples + path.peers_samples; i++) {
        enum tg_side side = i < path.own_samples ? TG_OWN_SIDE : TG_PEERS_SIDE;
        uint32_t node = tg_call_tree_add(&why->tree, &frames, stack, depth, side, 10 * MS);
        tg_add_stack(sums, node, stack, depth, TG_RUNNING, side, 10 * MS);
    }
    tg_frames_free(&frames);
}

static void assert_function(const struct path paths[3], const char *function, const char *innermost)
{
    struct tg_explanation why = {.mechanism = TG_COMPUTING};
    struct tg_stack_sums sums = {0};
    double extra = 0;
    for (int i = 0; i < 3 && paths[i].functions; i++) {
        add_path(&why, &sums, paths[i]);
        extra += (paths[i].own_samples - paths[i].peers_samples) * 10.0 * MS;
    }
    tg_find_function(&why, &sums, extra);
    assert_string_equal(tg_function_at(&why, why.function), function);
    assert_string_equal(tg_function_at(&why, why.innermost), innermost);
    char *location = function[0] ? tg_format("f.c:%d", function[0]) : NULL;
    assert_string_equal(why.location ? why.location : "", location ? location : "");
    free(location);
    tg_stack_sums_free(&sums);
    tg_explanation_free(&why);
}

static void the_innermost_own_function_with_most_of_the_extra_time_is_named(void **unused)
{
    (void)unused;
    /* A function that all ranks spend long in is not the cause, and a library's is named by its caller. */
    assert_function((struct path[3]){{"MSW", 500, 490}, {"MSXm", 40, 0}}, "X", "m");
    /* More of everything names the largest part, or else the caller of the parts. */
    assert_function((struct path[3]){{"MSP", 400, 200}, {"MSN", 100, 50}}, "P", "P");
    assert_function((struct path[3]){{"MSA", 200, 100}, {"MSB", 200, 100}, {"MSC", 200, 100}}, "S", "S");
    /* A function counts over all its callers, and once however often it recurs. */
    assert_function((struct path[3]){{"MAK", 30, 0}, {"MBK", 20, 0}, {"MCK", 20, 0}}, "K", "K");
    assert_function((struct path[3]){{"MSRRR", 30, 0}, {"MSX", 50, 0}}, "X", "X");
    /* A library's function of the same name is not the program's, and hides none within the program's. */
    assert_function((struct path[3]){{"MFcf", 40, 0}}, "F", "F");
    assert_function((struct path[3]){{"MFXcf", 40, 0}, {"MF", 10, 0}}, "X", "F");
    /* The entry point is named for its own lines only. */
    assert_function((struct path[3]){{"sM", 40, 0}, {"sMW", 100, 100}}, "M", "M");
    assert_function((struct path[3]){{"sMA", 30, 0}, {"sMB", 30, 0}, {"sMC", 30, 0}}, "", "");
}

static void too_few_samples_name_no_function(void **unused)
{
    (void)unused;
    assert_function((struct path[3]){{"MSX", 3, 0}}, "", "");
    assert_function((struct path[3]){{"MSX", 4, 0}}, "X", "X");
    assert_function((struct path[3]){{"MSW", 105, 95}}, "", "");
    /* No sample lies elsewhere, where 20 would be expected. */
    assert_function((struct path[3]){{"MSW", 160, 120}}, "W", "W");
    assert_function((struct path[3]){{"MSW", 160, 130}, {"MSV", 60, 50}}, "S", "S");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_count_that_lags_is_not_taken_for_blocked_time),
        cmocka_unit_test(a_long_wait_for_a_core_is_one_interval),
        cmocka_unit_test(a_wait_for_a_core_after_waking_amends_the_blocked_time),
        cmocka_unit_test(samples_tell_sleep_in_work_from_sleep_in_waits),
        cmocka_unit_test(each_kind_of_extra_time_has_its_mechanism),
        cmocka_unit_test(a_gpu_is_throttled_only_if_it_is_held_back_and_slower_than_its_peer),
        cmocka_unit_test(the_innermost_own_function_with_most_of_the_extra_time_is_named),
        cmocka_unit_test(too_few_samples_name_no_function),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
