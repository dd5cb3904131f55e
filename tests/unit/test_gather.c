#include "core/clock.h"
#include "gather_plan.h"
#include "support.h"

enum {
    RANKS = 7
};

/* Ranks produce at random, up to gigabytes at once, while the writer lags. */
static void every_byte_arrives_in_whole_packets(void **state)
{
    (void)state;
    struct tg_gather_plan plan = {.size = RANKS};
    struct tg_report reports[RANKS] = {0};
    struct tg_writer_view writer = {0};
    uint64_t produced = 0, watermark = 0;
    int cut_short = TG_NONE, seals = 0;
    for (int64_t round = 1; !writer.closed; round++) {
        assert_true(round < 100000);
        for (int rank = 0; rank < RANKS; rank++) {
            uint64_t fresh = round < 300 && random_between(0, 9) == 0
                                 ? (uint64_t)random_between(1, round == 150 ? INT64_C(3) << 30 : 400000)
                                 : 0;
            fresh += round == 10 && rank == 3 ? UINT64_C(3) << 30 : 0;
            produced += fresh;
            reports[rank].pending += fresh;
            reports[rank].ending = round >= 300 + 20 * rank;
            reports[rank].sealed = seals > 0;
        }
        struct tg_decision decision = tg_gather_decide(&plan, reports, writer, round * 10 * TG_MILLISECOND);
        seals += decision.seal;

        uint64_t total = 0;
        for (int rank = 0; rank < RANKS; rank++) {
            uint64_t bytes = tg_decision_bytes(&decision, rank, reports[rank].pending);
            assert_true(bytes <= reports[rank].pending);
            if (bytes == 0)
                continue;
            assert_true(cut_short == TG_NONE || cut_short == rank);
            reports[rank].pending -= bytes;
            cut_short = reports[rank].pending > 0 ? rank : TG_NONE;
            total += bytes;
        }
        assert_true(total <= (reports[RANKS - 1].ending ? TG_LARGEST_ROUND : 1 << 20));
        assert_true(!decision.watermark_committed || writer.committed >= watermark);
        writer.received += total;
        watermark = decision.watermark ? writer.received : watermark;
        assert_true(writer.received - writer.committed <= (128 << 20) + TG_LARGEST_ROUND);
        writer.committed = random_between(0, 40) ? writer.committed : writer.received;
        writer.closed = plan.wants_close;
    }
    assert_int_equal(writer.received, produced);
    assert_int_equal(seals, 1);
    assert_true(tg_gather_decide(&plan, reports, writer, 0).done);
}

static void a_flush_waits_for_every_rank_and_for_the_commit(void **state)
{
    (void)state;
    struct tg_gather_plan plan = {.size = 3};
    struct tg_report reports[] = {{.flushed = 1, .flushing = true}, {.flushed = 0}, {.ending = true}};
    assert_int_equal(tg_gather_decide(&plan, reports, (struct tg_writer_view){10, 10}, 1).flush_committed, 0);
    reports[1] = (struct tg_report){.pending = 5, .flushed = 1, .flushing = true};
    assert_int_equal(tg_gather_decide(&plan, reports, (struct tg_writer_view){10, 10}, 2).flush_committed, 0);
    reports[1].pending = 0;
    assert_int_equal(tg_gather_decide(&plan, reports, (struct tg_writer_view){15, 10}, 3).flush_committed, 0);
    assert_int_equal(tg_gather_decide(&plan, reports, (struct tg_writer_view){15, 15}, 4).flush_committed, 1);
}

static void only_proxies_measure_clocks_during_the_job(void **state)
{
    (void)state;
    struct tg_gather_plan plan = {.size = 2};
    struct tg_report reports[] = {{.recording = true, .may_block = true}, {.may_block = false}};
    assert_false(tg_gather_decide(&plan, reports, (struct tg_writer_view){0}, 5 * TG_SECOND).measure_clocks);
    reports[1].may_block = true;
    assert_true(tg_gather_decide(&plan, reports, (struct tg_writer_view){0}, 6 * TG_SECOND).measure_clocks);
    /* Once more after the window, and then not until the next. */
    reports[0].recording = false;
    assert_true(tg_gather_decide(&plan, reports, (struct tg_writer_view){0}, 7 * TG_SECOND).measure_clocks);
    assert_false(tg_gather_decide(&plan, reports, (struct tg_writer_view){0}, 9 * TG_SECOND).measure_clocks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_byte_arrives_in_whole_packets),
        cmocka_unit_test(a_flush_waits_for_every_rank_and_for_the_commit),
        cmocka_unit_test(only_proxies_measure_clocks_during_the_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
