/* An operation's id finds its endpoint, whatever else the reader has visited. */
#include "analysis/matching.h"
#include "support.h"

enum {
    RANKS = 2,
    BOTH_RANKS = 3,
    BATCHES = 3,
    STEPS = 12,
    STEP_LENGTH = 1000,
};

/* In each step rank 0 sends to rank 1, and the same call also has a barrier. The steps are dealt out to the
 * batches, so that a cursor alternates between them. */
static struct tg_trace *write_trace(void)
{
    struct tg_path path = temporary_path();
    struct tg_trace_header header = {.world_size = RANKS, .job = 1, .command = "test", .settings = ""};
    struct tg_writer *writer = tg_writer_create(path.text, &header, true);
    assert_non_null(writer);
    struct tg_bytes packet = {0};
    for (int number = 0; number < BATCHES; number++) {
        for (int rank = 0; rank < RANKS; rank++) {
            struct test_job job = {RANKS};
            for (job.step = number; job.step < STEPS; job.step += BATCHES) {
                int64_t start = job.step * STEP_LENGTH;
                add_slice(&job, rank, TG_RANGE, "work", start, start + 100);
                add_call(&job, rank, start + 100, start + 200,
                         (struct tg_operation){.kind = rank == 0 ? TG_SEND : TG_RECEIVE,
                                               .communicator = BOTH_RANKS,
                                               .sequence = job.step,
                                               .peer = 1 - rank});
                add_to_last_call(
                    &job, rank,
                    (struct tg_operation){
                        .kind = TG_BARRIER, .phase = TG_BLOCKING, .sequence = job.step, .peer = TG_NONE});
            }
            struct tg_notes notes = {0};
            if (number == 0)
                tg_notes_add(&notes, TG_RANKS, &(struct tg_rank_note){.rank = rank, .recorded = 1});
            struct tg_batch_row row = {.rank = rank, .number = number, .final = number == BATCHES - 1};
            tg_packet_encode(&packet, 1, row, &job.batches[rank], &notes);
            assert_true(tg_writer_append(writer, &packet));
            tg_batch_free(&job.batches[rank]);
            tg_notes_free(&notes);
        }
    }
    free(packet.items);
    assert_true(tg_writer_close(writer));
    struct tg_trace *trace = tg_trace_open(path.text);
    assert_non_null(trace);
    return trace;
}

struct reader {
    const struct tg_matching *matching;
    int paired, unselected;
};

static bool check_odd_steps(void *context, const struct tg_item *item)
{
    struct reader *reader = context;
    const struct tg_matching *matching = reader->matching;
    if (item->event->step % 2 == 0)
        return true;
    const uint32_t *endpoints = tg_endpoints_of_event(matching, item);
    for (uint32_t i = 0; i < item->event->operation_count; i++) {
        const struct tg_endpoint *own = &matching->endpoints.items[endpoints[i]];
        assert_int_equal(own->rank, item->row->rank);
        assert_int_equal(own->kind, item->batch->operations.items[item->event->first_operation + i].kind);
        assert_int_equal(own->posted, item->event->start);
        const struct tg_endpoint *other =
            tg_match_endpoint_of(matching, &matching->matches.items[own->match], 1 - own->rank);
        assert_int_equal(other->sequence, item->event->step);
        assert_int_equal(other->left, tg_event_end(item->event));
        reader->paired++;
    }
    return true;
}

static void a_reader_that_skips_events_still_pairs_rightly(void **state)
{
    (void)state;
    struct tg_trace *trace = write_trace();
    struct tg_matching matching = {0};
    assert_true(tg_match_trace(&matching, trace, &(struct tg_selection){0}));
    assert_int_equal(matching.matched, 2 * STEPS);

    /* The reader takes only steps 5, 7, 9 and 11, and the last rank first. */
    struct reader reader = {&matching};
    for (int rank = RANKS - 1; rank >= 0; rank--)
        assert_true(tg_for_each_event(trace, &(struct tg_selection){.steps = {4, STEPS}}, rank,
                                      check_odd_steps, &reader));
    assert_int_equal(reader.paired, RANKS * 4 * 2);
    tg_matching_free(&matching);
    tg_trace_close(trace);
}

static bool check_only_step_4_is_known(void *context, const struct tg_item *item)
{
    struct reader *reader = context;
    for (uint32_t i = 0; i < item->event->operation_count; i++) {
        uint32_t index = tg_endpoint_index(reader->matching, tg_operation_id_of(item, i));
        if (item->event->step == 4) {
            assert_int_equal(reader->matching->endpoints.items[index].sequence, 4);
            reader->paired++;
        } else {
            assert_int_equal(index, TG_NO_ENDPOINT);
            reader->unselected++;
        }
    }
    return true;
}

static void an_operation_outside_the_selection_has_no_endpoint(void **state)
{
    (void)state;
    struct tg_trace *trace = write_trace();
    struct tg_matching matching = {0};
    assert_true(tg_match_trace(&matching, trace, &(struct tg_selection){.steps = {4, 5}}));
    struct reader reader = {&matching};
    assert_true(tg_for_each_event(trace, &(struct tg_selection){0}, 1, check_only_step_4_is_known, &reader));
    assert_int_equal(reader.paired, 2);
    assert_int_equal(reader.unselected, 2 * (STEPS - 1));
    tg_matching_free(&matching);
    tg_trace_close(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reader_that_skips_events_still_pairs_rightly),
        cmocka_unit_test(an_operation_outside_the_selection_has_no_endpoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
