/* The rules that infer dependency edges from times, for the verdict and the Chakra export alike. */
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

static void add_work(struct tg_streams *streams, int64_t stream, struct tg_stream_work work)
{
    tg_streams_add_work(streams, tg_stream_of_track(streams, &(struct tg_track){.id = stream}), work);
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
        add_work(&streams, OWN_STREAM, (struct tg_stream_work){300, 400, 500, cases[i].own_communicates});
        assert_int_equal(streams.edges.count, cases[i].reason == NO_EDGE ? 0 : 1);
        for (size_t k = 0; k < streams.edges.count; k++) {
            assert_int_equal(streams.edges.items[k].reason, cases[i].reason);
            assert_int_equal(streams.edges.items[k].evidence, TG_INFERRED);
            assert_int_equal(streams.edges.items[k].awaited.id, 42);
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

    add_work(&streams, OWN_STREAM, (struct tg_stream_work){10 * (count - 100), 10 * count, 10 * count + 5});
    assert_int_equal(streams.edges.count, 1);
    assert_int_equal(streams.edges.items->awaited.id, count - 100);
    tg_streams_free(&streams);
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
        cmocka_unit_test(a_pause_is_a_possible_or_a_likely_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
