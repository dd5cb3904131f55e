/* The rules that infer dependency edges from times, for the verdict and the Chakra export alike. */
#include "analysis/edges/call_waits.h"
#include "analysis/edges/stream_waits.h"
#include "analysis/edges/worker_waits.h"
#include "core/clock.h"
#include "support.h"

#define US TG_MICROSECOND

enum {
    OWN_STREAM = 7,
    OTHER_STREAM = 20,
    NO_EDGE = -1
};

static uint32_t stream_index(struct tg_streams *streams, int64_t stream)
{
    return tg_stream_of_track(streams, &(struct tg_track){.id = stream});
}

static struct tg_stream_wait add_work(struct tg_streams *streams, int64_t stream, struct tg_stream_work work)
{
    return tg_streams_add_work(streams, stream_index(streams, stream), work);
}

/* Adds the own stream's next work, and returns its edge to the other stream. */
static struct tg_stream_edge edge_of(struct tg_streams *streams, struct tg_stream_work work)
{
    struct tg_stream_wait wait = add_work(streams, OWN_STREAM, work);
    assert_null(tg_infer_stream_edge(streams, &wait, wait.stream).awaited);
    return tg_infer_stream_edge(streams, &wait, stream_index(streams, OTHER_STREAM));
}

/* The own stream's previous work is launched at 100 and ends at 200. Its next is launched at 300 and starts
 * at 400. */
static void the_other_works_end_gives_the_reason(void **state)
{
    (void)state;
    static const struct {
        int64_t launched, end; /* These are the other work's. */
        bool own_communicates;
        int reason;
    } cases[] = {
        {0, 200, false, NO_EDGE},
        {0, 201, false, TG_ENDED_WHILE_IDLE},
        {0, 300, false, TG_ENDED_WHILE_IDLE},
        {0, 301, false, TG_HELD_UP},
        {0, 400, false, TG_HELD_UP},
        {0, 401, false, NO_EDGE},
        {300, 400, false, TG_HELD_UP},
        {301, 400, false, NO_EDGE},
        {TG_UNSEEN, 400, false, TG_HELD_UP},
        {0, 99, true, NO_EDGE},
        {0, 100, true, TG_FEEDS_COMMUNICATION},
        {0, 400, true, TG_FEEDS_COMMUNICATION},
        {0, 401, true, NO_EDGE},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        struct tg_streams streams = {0};
        add_work(&streams, OWN_STREAM, (struct tg_stream_work){100, 110, 200});
        add_work(&streams, OTHER_STREAM,
                 (struct tg_stream_work){cases[i].launched, cases[i].end - 1, cases[i].end, .id = 42});
        struct tg_stream_edge edge =
            edge_of(&streams, (struct tg_stream_work){300, 400, 500, cases[i].own_communicates});
        assert_int_equal(edge.awaited ? (int)edge.reason : NO_EDGE, cases[i].reason);
        if (edge.awaited) {
            assert_int_equal(edge.evidence, TG_INFERRED);
            assert_int_equal(edge.awaited->id, 42);
            assert_int_equal(edge.until, cases[i].end);
        }
        tg_streams_free(&streams);
    }
}

static void the_edge_leads_to_the_latest_work_that_was_launched_before(void **state)
{
    (void)state;
    const int64_t count = 3 * (int64_t)TG_REMEMBERED_WORK;
    struct tg_streams streams = {0};
    for (int64_t i = 0; i < count; i++)
        add_work(&streams, OTHER_STREAM,
                 (struct tg_stream_work){10 * i, 10 * i + 1, 10 * i + 5, .id = (size_t)i});
    assert_int_equal(streams.each.items->recent.count, TG_REMEMBERED_WORK);

    struct tg_stream_edge edge =
        edge_of(&streams, (struct tg_stream_work){10 * (count - 100), 10 * count, 10 * count + 5});
    assert_non_null(edge.awaited);
    assert_int_equal(edge.awaited->id, count - 100);
    tg_streams_free(&streams);
}

/* The other stream runs three subtasks at once. The own stream is idle from 200 to 400. */
static void overlapping_work_is_awaited_when_all_of_it_has_ended(void **state)
{
    (void)state;
    static const struct {
        int64_t ends[3], until;
    } cases[] = {
        {{390, 300, 50}, 390},     {{300, 400, 50}, 400},     {{300, 401, 50}, NO_EDGE},
        {{401, 300, 50}, NO_EDGE}, {{200, 100, 50}, NO_EDGE},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        struct tg_streams streams = {0};
        for (int64_t k = 0; k < 3; k++)
            add_work(&streams, OTHER_STREAM, (struct tg_stream_work){0, 10 + k, cases[i].ends[k]});
        add_work(&streams, OWN_STREAM, (struct tg_stream_work){100, 110, 200});
        struct tg_stream_edge edge = edge_of(&streams, (struct tg_stream_work){120, 400, 500});
        assert_int_equal(edge.awaited ? edge.until : NO_EDGE, cases[i].until);
        tg_streams_free(&streams);
    }
}

/* The call returns at 1,000 us. */
static void a_call_waits_if_it_synchronises_or_blocks(void **state)
{
    (void)state;
    static const struct {
        int64_t start, launched, ended;
        bool synchronises;
        enum tg_call_reason reason;
    } cases[] = {
        {990, 0, 989, true, TG_ENDED_BEFORE_CALL}, {990, 0, 990, true, TG_ENDED_IN_CALL},
        {990, 995, 1000, true, TG_ENDED_IN_CALL}, /* A copy waits for the work that it launched itself. */
        {990, 0, 1001, true, TG_NOT_AWAITED},      {900, 899, 950, false, TG_QUEUE_WAS_FULL},
        {901, 899, 950, false, TG_NOT_AWAITED}, /* The call is too short to have blocked. */
        {900, 900, 950, false, TG_NOT_AWAITED}, /* The work was not in the queue before the call. */
        {900, 899, 949, false, TG_NOT_AWAITED}, /* The call went on long after the work. */
        {900, 899, 1001, false, TG_NOT_AWAITED},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        struct tg_cuda_call call = {cases[i].start * US, 1000 * US, cases[i].synchronises};
        struct tg_call_edge edge = tg_infer_call_edge(call, cases[i].launched * US, cases[i].ended * US);
        assert_int_equal(edge.reason, cases[i].reason);
        if (edge.reason != TG_NOT_AWAITED)
            assert_int_equal(edge.evidence, cases[i].synchronises ? TG_RECORDED : TG_INFERRED);
    }
}

/* The call lasts from 100 to 200. */
static void a_busy_stream_was_awaited_only_if_work_ended_in_the_call(void **state)
{
    (void)state;
    static const struct {
        int64_t ends[2];
        int awaited;
    } cases[] = {
        {{50, 60}, 1},
        {{50, 200}, 1},
        {{99, 201}, NO_EDGE},
        {{100, 201}, 0},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        struct tg_streams streams = {0};
        add_work(&streams, OTHER_STREAM, (struct tg_stream_work){0, 10, cases[i].ends[0], .id = 0});
        add_work(&streams, OTHER_STREAM,
                 (struct tg_stream_work){1, cases[i].ends[0], cases[i].ends[1], .id = 1});
        const struct tg_stream_work *work =
            tg_call_awaited_work((struct tg_cuda_call){100, 200, true}, streams.each.items);
        assert_int_equal(work ? (int)work->id : NO_EDGE, cases[i].awaited);
        tg_streams_free(&streams);
    }
}

/* The worker's operation lasts from 1,000 to 5,000 us. */
static void a_pause_is_a_possible_or_a_likely_wait(void **state)
{
    (void)state;
    static const struct {
        int64_t begin, end;
        bool is_possible, is_likely;
        int64_t until;
    } cases[] = {
        {1000, 5100, true, true, 5000},   /* The thread goes on just after the operation. */
        {1000, 4900, true, true, 4900},   /* The worker woke it, and ended its own range later. */
        {1000, 50000, true, false, 5000}, /* It stays away long after the operation. */
        {4900, 5100, true, false, 5000},  /* It pauses only as the operation ends. */
        {4980, 5020, false, false, 5000}, /* This is the usual gap between operators. */
        {1000, 2000, false, false, 2000}, /* It goes on long before the operation ends. */
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        struct tg_worker_edge edge =
            tg_infer_worker_edge((struct tg_interval){cases[i].begin * US, cases[i].end * US},
                                 (struct tg_interval){1000 * US, 5000 * US});
        assert_int_equal(edge.is_possible, cases[i].is_possible);
        assert_int_equal(edge.is_likely, cases[i].is_likely);
        assert_int_equal(edge.until, cases[i].until * US);
        assert_int_equal(edge.evidence, TG_INFERRED);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_other_works_end_gives_the_reason),
        cmocka_unit_test(the_edge_leads_to_the_latest_work_that_was_launched_before),
        cmocka_unit_test(overlapping_work_is_awaited_when_all_of_it_has_ended),
        cmocka_unit_test(a_call_waits_if_it_synchronises_or_blocks),
        cmocka_unit_test(a_busy_stream_was_awaited_only_if_work_ended_in_the_call),
        cmocka_unit_test(a_pause_is_a_possible_or_a_likely_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
