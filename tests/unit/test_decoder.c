/* Fuzzes the spool's decoder: whatever a block holds, its batches must be ones that a reader accepts.
 * An argument gives the number of rounds. */
#include <string.h>
#include <unistd.h>

#include "agent/decoder.h"
#include "core/clock.h"
#include "runtime/control/control_file.h"
#include "runtime/control/windows.h"
#include "support.h"

static long rounds = 30000;
static struct tg_packer packer;
static struct tg_block seed;

static uint32_t random_below(uint32_t limit)
{
    static uint64_t count;
    return (uint32_t)(tg_hash_mix(++count, 7) % limit);
}

static void put(const void *data, size_t size)
{
    memcpy(seed.records + seed.used, data, size);
    seed.used += (uint32_t)size;
}

#define PUT(type, ...) put(&(struct type){__VA_ARGS__}, sizeof(struct type))

enum {
    SEED_EVENTS = 7
};

/* One of each kind of record. */
static void write_seed(int64_t now)
{
    static const char label[24] = "name\0\3key\0text";
    const struct tg_members_ref members = {0, 1, TG_LIBRARY_MPI};
    PUT(tg_window_step_record, {TG_RECORD_WINDOW_STEP, .size = 24}, now,
        UINT64_C(1) << TG_WINDOW_STEP_STEP_BITS | 5);
    PUT(tg_value_record, {TG_RECORD_THREAD_NAME, .size = 40}, 1), put(label, sizeof label);
    PUT(tg_value_record, {TG_RECORD_DEVICE_NAME, .size = 40}, 0), put(label, sizeof label);
    PUT(tg_short_boundary, TG_RECORD_PUSH, 16, 1, 10), put("outer\0\0", 8);
    PUT(tg_short_boundary, TG_RECORD_PUSH, 16, 2, 20), put("inner\0\0", 8);
    PUT(tg_short_boundary, TG_RECORD_POP, 8, 2, 30);
    PUT(tg_boundary_record, {TG_RECORD_BEGIN, TG_SPAN, 0, 1, 48}, now + 40, 3), put(label, sizeof label);
    PUT(tg_boundary_record, {TG_RECORD_BEGIN, TG_SPAN, 0, 1, 48}, now + 45, 5), put(label, sizeof label);
    PUT(tg_communicator_record, {TG_RECORD_COMMUNICATOR, .size = 32}, 99, members);
    PUT(tg_short_call, TG_RECORD_CALL, TG_CALL_MPI_Send, 0, 1, 50, 5);
    PUT(tg_short_operation, 8, 1, 1, 0, 2, TG_SEND, TG_BLOCKING);
    PUT(tg_event_record, {TG_RECORD_EVENT, TG_KERNEL, 0, 1, 136}, now + 60, now + 70, 1, 7, 0, 1);
    PUT(tg_spooled_operation, {8, 0, 2, 0, TG_NONE, TG_NONE, TG_ALL_REDUCE, TG_BLOCKING}, 98, members);
    put(label, sizeof label);
    PUT(tg_value_record, {TG_RECORD_FRAGMENT, .size = 64}, 0);
    PUT(tg_event_record, {TG_RECORD_EVENT, TG_MARK, 0, 1, 72}, now + 80, now + 80, 0, 0, TG_NONE, 0);
    PUT(tg_value_record, {TG_RECORD_FRAGMENT, .size = 40}, 48), put(label, sizeof label);
    PUT(tg_boundary_record, {TG_RECORD_END, TG_SPAN, .size = 24}, now + 90, 3);
    PUT(tg_short_boundary, TG_RECORD_POP, 8, 1, 100);
}

static int create_control(void **unused)
{
    (void)unused;
    static struct tg_settings settings = {.ranks = "all"};
    struct tg_control *control = tg_control_create(&settings, (struct tg_launch){.world_size = 2}, NULL);
    FILE *members = fopen(tg_control_file(control, TG_FILE_MEMBERS).text, "w");
    assert_non_null(members);
    fwrite(&(struct tg_rank_range){0, 1, 2}, sizeof(struct tg_rank_range), 1, members);
    fclose(members);
    write_seed(control->setup.started);
    return !tg_packer_open(&packer, control);
}

static int remove_control(void **unused)
{
    (void)unused;
    tg_remove_folder(packer.control->setup.folder.text);
    return 0;
}

/* Through a saved and restored decoder, as after a kill of the agent. Returns the number of events. */
static size_t decode(const struct tg_block *block, uint32_t end)
{
    struct tg_bytes saved = {0};
    struct tg_decoder *first = tg_decoder_create(&packer, 1), *second = tg_decoder_create(&packer, 1);
    tg_decoder_feed(first, block, 0, end);
    tg_decoder_save(first, &saved);
    tg_decoder_restore(second, saved.items, saved.count);
    tg_decoder_destroy(second, packer.control->setup.started + 1000);
    size_t events = 0;
    for (size_t i = 0; i < packer.batches.count; i++) {
        assert_int_equal(packer.batches.items[i].window, 0);
        assert_true(tg_batch_link(&packer.batches.items[i].batch, 2));
        events += packer.batches.items[i].batch.events.count;
    }
    tg_decoder_destroy(first, packer.control->setup.started);
    while (packer.batches.count > 0)
        tg_batch_free(&packer.batches.items[--packer.batches.count].batch);
    tg_notes_clear(&packer.notes);
    packer.devices.count = 0;
    free(saved.items);
    return events;
}

static void the_seed_is_valid(void **unused)
{
    (void)unused;
    assert_int_equal(decode(&seed, seed.used), SEED_EVENTS);
    assert_int_equal(packer.control->shared.dropped[TG_DROP_DAMAGE], 0);
}

static void a_length_beyond_the_block_is_a_counted_loss(void **unused)
{
    (void)unused;
    assert_int_equal(decode(&seed, sizeof seed.records + 8), 0);
    assert_int_equal(packer.control->shared.dropped[TG_DROP_DAMAGE], 1);
}

static void damaged_blocks_give_readable_batches(void **unused)
{
    (void)unused;
    static const uint8_t telling[] = {0, 1, 2, 7, 8, 16, 24, 127, 128, 255};
    static struct tg_block block;
    for (long round = 0; round < rounds; round++) {
        uint32_t words = seed.used / 8;
        memcpy(block.records, seed.records, seed.used);
        for (uint32_t left = 1 + random_below(4); left > 0; left--) {
            if (random_below(4) == 0)
                memcpy(block.records + 8 * random_below(words), seed.records + 8 * random_below(words), 8);
            else
                block.records[random_below(seed.used)] =
                    (char)(random_below(2) ? telling[random_below(sizeof telling)] : random_below(256));
        }
        assert_true(decode(&block, random_below(8) ? seed.used : random_below(seed.used)) <= words);
    }
}

int main(int argc, char **argv)
{
    rounds = argc > 1 ? strtol(argv[1], NULL, 10) : rounds;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_seed_is_valid),
        cmocka_unit_test(a_length_beyond_the_block_is_a_counted_loss),
        cmocka_unit_test(damaged_blocks_give_readable_batches),
    };
    return cmocka_run_group_tests(tests, create_control, remove_control);
}
