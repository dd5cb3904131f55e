#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "support.h"

struct seen {
    int64_t count, last_start, checksum;
};

/* Every field of a test event follows from its correlation. */
static void add_numbered_event(struct tg_batch *batch, int64_t number, int64_t start)
{
    char name[32];
    snprintf(name, sizeof name, "name %d", (int)(number % 1000));
    struct tg_event event = {.start = start,
                             .duration = number % 977,
                             .step = number % 5 - 1,
                             .correlation = number,
                             .name = tg_names_add(&batch->strings, name),
                             .arg_count = (uint32_t)(number % 3),
                             .kind = TG_KERNEL};
    event.track = tg_batch_add_track(batch, (struct tg_track){1, number % 100, 0, event.name});
    for (uint32_t i = 0; i < event.arg_count; i++)
        TG_APPEND(batch->args, (struct tg_arg){-number - i, event.name, TG_ARG_INTEGER});
    tg_batch_add_event(batch, event);
}

static bool check_numbered_event(void *context, const struct tg_item *item)
{
    struct seen *seen = context;
    int64_t number = item->event->correlation;
    assert_true(item->event->start >= seen->last_start);
    assert_int_equal(item->event->duration, number % 977);
    assert_int_equal(item->event->step, number % 5 - 1);
    assert_int_equal(strtol(item->name + strlen("name "), NULL, 10), number % 1000);
    assert_int_equal(item->track->id, number % 100);
    assert_int_equal(item->event->arg_count, number % 3);
    for (uint32_t i = 0; i < item->event->arg_count; i++)
        assert_int_equal(item->batch->args.items[item->event->first_arg + i].value, -number - i);
    *seen =
        (struct seen){seen->count + 1, item->event->start, seen->checksum ^ (item->event->start + number)};
    return true;
}

static void encode_as(int revision, struct tg_bytes *packet, int64_t number, struct tg_batch *batch)
{
    struct tg_notes notes = {0};
    if (number == 0)
        tg_notes_add(&notes, TG_RANKS, &(struct tg_rank_note){.recorded = 1});
    tg_packet_encode_as(revision, packet, 9,
                        (struct tg_batch_row){.number = number, .shift = number * 1000003}, batch, &notes);
    tg_notes_free(&notes);
    tg_batch_free(batch);
}

static void encode(struct tg_bytes *packet, int64_t number, struct tg_batch *batch)
{
    encode_as(TG_REVISION, packet, number, batch);
}

static const struct tg_trace_header header = {.world_size = 1, .job = 9, .command = "", .settings = ""};

/* Batches overlap in time, end on and beside chunk edges, and span a reopening. Each is offered twice. */
static void write_and_read_back(int revision)
{
    static const int sizes[] = {1, 8191, 8192, 0, 8193, 20000, 5, 5, 8, 9, 33, 127, 257, 1220, 4097, 32768};
    struct tg_path path = temporary_path();
    struct tg_trace_header of_revision = header;
    of_revision.revision = revision;
    struct tg_writer *writer = tg_writer_create(path.text, &of_revision, true);
    struct tg_bytes packet = {0};
    struct seen written = {0}, read = {0};
    for (size_t i = 0; i < TG_COUNT(sizes); i++) {
        struct tg_batch batch = {0};
        for (int k = 0; k < sizes[i]; k++) {
            int64_t start = random_between(0, INT64_C(1) << 50);
            add_numbered_event(&batch, ++written.count, start);
            written.checksum ^= start + written.count;
        }
        encode_as(revision, &packet, (int64_t)i, &batch);
        assert_true(tg_writer_append(writer, &packet));
        if (i == 3) {
            assert_true(tg_writer_close(writer));
            writer = tg_writer_reopen(path.text);
        }
        assert_true(tg_writer_append(writer, &packet));
    }
    assert_true(tg_writer_close(writer));

    struct tg_trace *trace = tg_trace_open(path.text);
    assert_true(tg_for_each_event(trace, &(struct tg_selection){0}, 0, check_numbered_event, &read));
    assert_int_equal(trace->events, written.count);
    assert_int_equal(read.count, written.count);
    assert_int_equal(read.checksum, written.checksum);
    tg_trace_close(trace);
    free(packet.items);
}

static void events_come_back_whole_and_in_order(void **state)
{
    (void)state;
    for (int revision = 1; revision <= TG_REVISION; revision++)
        write_and_read_back(revision);
}

static void padding_follows_the_rows(void **state)
{
    (void)state;
    for (const struct tg_table *table = tg_batch_tables; table < tg_batch_tables + TG_BATCH_TABLE_COUNT;
         table++) {
        for (size_t count = 1; count < 100000; count++) {
            size_t chunk_rows = tg_choose_chunk_rows(table, TG_REVISION, count);
            size_t padding = (chunk_rows - count % chunk_rows) % chunk_rows;
            assert_true(padding <= count / 4 || padding * table->row_size <= 2048);
        }
    }
}

/* The code that packs and unpacks rows has no other cases, and a packet lists its tables by their position.
 */
static void the_schema_keeps_its_rules(void **state)
{
    (void)state;
    for (int index = 0; index < TG_BATCH_TABLE_COUNT; index++) {
        const struct tg_table *table = &tg_batch_tables[index];
        assert_in_range(table->since, index == 0 ? 1 : table[-1].since, TG_REVISION);
        for (const struct tg_column *column = table->columns; column < table->columns + table->column_count;
             column++) {
            assert_true(column->size == 8 ||
                        (column->type != TG_DELTAS && (column->size == 1 || column->size == 4)));
            assert_in_range(column->since, 0, TG_REVISION);
        }
    }
    for (int index = 1; index < TG_NOTE_TABLE_COUNT; index++)
        assert_in_range(tg_plain_tables[index].since, tg_plain_tables[index - 1].since, TG_REVISION);
}

static void a_later_column_is_read_with_its_default(void **state)
{
    (void)state;
    struct row {
        int32_t first, later;
    } rows[] = {{1, 2}, {3, 4}};
    const struct tg_column columns[] = {{"first", 0, 4, TG_SIGNED}, {"later", 4, 4, TG_SIGNED, 7, -5}};
    const struct tg_table table = {"test", sizeof *rows, columns, 2, (const uint16_t[]){8, 0}, 1};
    for (int revision = 6; revision <= 7; revision++) {
        struct tg_layout layout;
        struct tg_bytes stored = {0};
        struct row read[2];
        assert_true(tg_layout_of(&layout, &table, revision, 0));
        tg_rows_store(&layout, rows, 2, &stored);
        tg_rows_restore(&layout, stored.items, 2, read);
        assert_int_equal(stored.count, revision == 7 ? 16 : 8);
        assert_int_equal(read[1].first, 3);
        assert_int_equal(read[1].later, revision == 7 ? 4 : -5);
        free(stored.items);
    }
}

/* Empty packets mostly get no row in the index, and the last of them must still count. */
static void an_empty_packet_can_end_a_rank_or_take_its_end_back(void **state)
{
    (void)state;
    static const bool finals[] = {false, false, true, false, false, true, true};
    struct tg_path path = temporary_path();
    assert_true(tg_writer_close(tg_writer_create(path.text, &header, true)));
    for (size_t i = 0; i < TG_COUNT(finals); i++) {
        struct tg_bytes packet = {0};
        encode(&packet, (int64_t)i, &(struct tg_batch){0});
        tg_packet_address(&packet, 9, (struct tg_batch_row){.number = (int64_t)i, .final = finals[i]});
        struct tg_writer *writer = tg_writer_reopen(path.text);
        assert_true(tg_writer_append(writer, &packet) && tg_writer_close(writer));
        struct tg_trace *trace = tg_trace_open(path.text);
        assert_int_equal(trace->all_ranks_ended, finals[i]);
        tg_trace_close(trace);
        free(packet.items);
    }
}

static void a_packet_of_another_revision_is_refused(void **state)
{
    (void)state;
    struct tg_writer *writer = tg_writer_create(temporary_path().text, &header, true);
    struct tg_bytes packet = {0};
    encode_as(1, &packet, 0, &(struct tg_batch){0});
    assert_false(tg_writer_append(writer, &packet));
    assert_true(tg_writer_close(writer));
    free(packet.items);
}

static void no_damage_to_a_packet_goes_unnoticed(void **state)
{
    (void)state;
    struct tg_batch batch = {0};
    struct tg_bytes packet = {0}, copy = {0};
    add_numbered_event(&batch, 2, 1000);
    encode(&packet, 0, &batch);
    int file = open(temporary_path().text, O_RDWR | O_CREAT, 0600);
    assert_true(tg_write_at(file, packet.items, packet.count, 0));
    assert_int_equal(tg_packet_read(file, 0, packet.count, &copy), TG_PACKET_READ);
    for (size_t i = 0; i < packet.count; i++) {
        assert_int_equal(tg_packet_read(file, 0, i, &copy), TG_PACKET_PARTIAL);
        assert_true(tg_write_at(file, &(char){(char)(packet.items[i] ^ 1 << random_between(0, 7))}, 1, i));
        assert_int_not_equal(tg_packet_read(file, 0, packet.count, &copy), TG_PACKET_READ);
        assert_true(tg_write_at(file, &packet.items[i], 1, i));
    }
    close(file);
    free(packet.items);
    free(copy.items);
}

static bool count_event(void *count, const struct tg_item *item)
{
    *(size_t *)count += strlen(item->name) > 0;
    return true;
}

/* The writer leaves the checksum to tg_packet_read, so the damage reaches the parser, the writer and the
 * reader. */
static void no_packet_crashes_the_writer_or_the_reader(void **state)
{
    (void)state;
    size_t refused = 0, unreadable = 0, events = 0;
    tg_log_mute(true);
    for (int round = 0; round < 400; round++) {
        struct tg_batch batch = {0};
        struct tg_bytes packet = {0};
        for (int i = 1; i < 20; i++)
            add_numbered_event(&batch, i, INT64_C(1000) * i);
        encode(&packet, 0, &batch);
        int64_t last = (int64_t)(round % 2 ? packet.count
                                           : sizeof(struct tg_packet_header) + 16 * TG_BATCH_TABLE_COUNT) -
                       1;
        for (int64_t changes = random_between(1, 3); changes > 0; changes--)
            packet.items[random_between(offsetof(struct tg_packet_header, row), last)] =
                (char)random_between(0, 255);

        struct tg_path path = temporary_path();
        struct tg_writer *writer = tg_writer_create(path.text, &header, true);
        bool added = tg_writer_append(writer, &packet);
        assert_true(tg_writer_close(writer));
        struct tg_trace *trace = tg_trace_open(path.text);
        refused += !added;
        unreadable += !trace || !tg_for_each_event(trace, &(struct tg_selection){0}, 0, count_event, &events);
        if (trace)
            tg_trace_close(trace);
        unlink(path.text);
        free(packet.items);
    }
    tg_log_mute(false);
    assert_true(refused > 20 && unreadable > 20 && events > 20);
}

static void add_one_event(struct tg_writer *writer, int64_t number)
{
    struct tg_batch batch = {0};
    struct tg_bytes packet = {0};
    add_numbered_event(&batch, number + 1, 1000);
    encode(&packet, number, &batch);
    assert_true(tg_writer_append(writer, &packet));
    free(packet.items);
}

static void assert_events(const char *path, int64_t count)
{
    struct seen seen = {0};
    struct tg_trace *trace = tg_trace_open(path);
    assert_non_null(trace);
    assert_true(tg_for_each_event(trace, &(struct tg_selection){0}, 0, check_numbered_event, &seen));
    assert_int_equal(seen.count, count);
    tg_trace_close(trace);
}

static void a_trace_that_was_never_closed_is_read_and_continued(void **state)
{
    (void)state;
    struct tg_path path = temporary_path();
    pid_t child = fork();
    if (child == 0) {
        struct tg_writer *writer = tg_writer_create(path.text, &header, true);
        add_one_event(writer, 0);
        tg_writer_commit(writer);
        add_one_event(writer, 1);
        _exit(0);
    }
    waitpid(child, NULL, 0);
    assert_events(path.text, 1);
    struct tg_writer *writer = tg_writer_reopen(path.text);
    add_one_event(writer, 1);
    assert_true(tg_writer_close(writer));
    assert_events(path.text, 2);
}

static void a_gap_in_the_packets_is_refused(void **state)
{
    (void)state;
    struct tg_writer *writer = tg_writer_create(temporary_path().text, &header, true);
    struct tg_bytes packet = {0};
    encode(&packet, 1, &(struct tg_batch){0});
    assert_false(tg_writer_append(writer, &packet));
    assert_true(tg_writer_close(writer));
    free(packet.items);
}

/* The true offset drifts by up to 100 ppm and wanders by as much as is allowed; samples err by up to their
 * bound. */
static void clock_bound_holds(void **state)
{
    (void)state;
    enum {
        TICKS = 400
    };
    const int64_t tick = 50 * TG_MILLISECOND;
    for (int round = 0; round < 300; round++) {
        double truth[TICKS] = {5e9}, drift = (double)random_between(-100, 100) * 1e-6, wander = 0;
        for (int i = 1; i < TICKS; i++) {
            wander = random_between(0, 40) ? wander : (double)random_between(-1, 1) * 1e-6;
            truth[i] = truth[i - 1] + (drift + wander) * (double)tick;
        }
        struct tg_clock_note samples[6];
        struct tg_clock_model model = {samples, (size_t)random_between(1, 6), 101e-6, 2e-6};
        for (size_t i = 0, at = 0; i < model.count; i++) {
            at += (size_t)random_between(1, 60);
            int64_t error = random_between(2, 3000);
            samples[i] = (struct tg_clock_note){
                1, 0, (int64_t)at * tick, llround(truth[at]) + random_between(-1, 1) * (error - 1), error};
        }
        int64_t widest = tg_clock_widest_error(&model, 0, (TICKS - 1) * tick);
        for (int i = 0; i < TICKS; i++) {
            struct tg_clock_estimate estimate = tg_clock_estimate(&model, i * tick);
            assert_true(fabs((double)estimate.offset - truth[i]) <= (double)estimate.error);
            assert_true(estimate.error <= widest);
        }
    }
}

static void clock_is_interpolated_exactly(void **state)
{
    (void)state;
    struct tg_clock_note samples[] = {{1, 0, TG_SECOND, 1000, 100}, {1, 0, 3 * TG_SECOND, 201000, 300}};
    struct tg_clock_model model = {samples, 2, 500e-6, 0};
    assert_int_equal(tg_clock_estimate(&model, 2 * TG_SECOND).offset, 101000);
    assert_int_equal(tg_clock_estimate(&model, 2 * TG_SECOND).error, 301);
    assert_int_equal(tg_clock_estimate(&model, 0).offset, -99000);
    assert_int_equal(tg_clock_estimate(&model, 4 * TG_SECOND).offset, 301000);
    model.count = 1;
    assert_int_equal(tg_clock_estimate(&model, 2 * TG_SECOND).error, 500101);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_come_back_whole_and_in_order),
        cmocka_unit_test(padding_follows_the_rows),
        cmocka_unit_test(the_schema_keeps_its_rules),
        cmocka_unit_test(a_later_column_is_read_with_its_default),
        cmocka_unit_test(an_empty_packet_can_end_a_rank_or_take_its_end_back),
        cmocka_unit_test(a_packet_of_another_revision_is_refused),
        cmocka_unit_test(no_damage_to_a_packet_goes_unnoticed),
        cmocka_unit_test(no_packet_crashes_the_writer_or_the_reader),
        cmocka_unit_test(a_trace_that_was_never_closed_is_read_and_continued),
        cmocka_unit_test(a_gap_in_the_packets_is_refused),
        cmocka_unit_test(clock_bound_holds),
        cmocka_unit_test(clock_is_interpolated_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
