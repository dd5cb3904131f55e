/* Checks the code that we wrote for speed against the libraries that it replaces. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "core/map.h"
#include "export/output/json.h"
#include "import/json/numbers.h"
#include "store/inflate.h"
#include "support.h"

enum {
    LARGEST = 70000
};

static uint64_t random_below(uint64_t limit)
{
    static uint64_t draws;
    return tg_hash_mix(7, draws++) % limit;
}

/* Noise of uneven frequencies, and repeats at short and long distances. */
static void make_up(uint8_t *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t end = done + 1 + random_below(600), distance = 1 + random_below(random_below(3) ? 20 : 33000);
        bool repeats = distance <= done && random_below(2);
        for (; done < end && done < size; done++)
            data[done] = repeats ? data[done - distance]
                                 : (uint8_t)random_below(1 + random_below(1 + random_below(256)));
    }
}

/* Exactly as large as the stream, so that the sanitizer sees a read past it. */
static struct tg_bytes deflate_somehow(uint8_t *data, size_t size)
{
    static const int strategies[] = {Z_DEFAULT_STRATEGY, Z_HUFFMAN_ONLY, Z_RLE, Z_FIXED};
    static uint8_t packed[2 * LARGEST];
    z_stream stream = {
        .next_in = data, .avail_in = (uInt)size, .next_out = packed, .avail_out = sizeof packed};
    assert_int_equal(deflateInit2(&stream, (int)random_below(10), Z_DEFLATED, MAX_WBITS,
                                  1 + (int)random_below(9), strategies[random_below(TG_COUNT(strategies))]),
                     Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    struct tg_bytes result = {memcpy(tg_allocate(stream.total_out, 1), packed, stream.total_out),
                              stream.total_out};
    deflateEnd(&stream);
    return result;
}

static void test_inflate_reads_what_zlib_writes(void **state)
{
    (void)state;
    static uint8_t data[LARGEST];
    for (int round = 0; round < 150; round++) {
        size_t size = 1 + random_below(round % 3 ? 2000 : LARGEST);
        make_up(data, size);
        struct tg_bytes packed = deflate_somehow(data, size);
        uint8_t *out = tg_allocate(size + 1 + TG_INFLATE_SLACK, 1);
        assert_true(tg_inflate(packed.items, packed.count, out, size));
        assert_memory_equal(out, data, size);
        assert_false(tg_inflate(packed.items, packed.count, out, size - 1));
        assert_false(tg_inflate(packed.items, packed.count, out, size + 1));
        assert_false(tg_inflate(packed.items, random_below(packed.count), out, size));
        free(out);
        free(packed.items);
    }
}

static void test_inflate_gives_no_wrong_bytes_for_a_damaged_stream(void **state)
{
    (void)state;
    uint8_t data[900], theirs[sizeof data], *out = tg_allocate(sizeof data + TG_INFLATE_SLACK, 1);
    int refused = 0;
    for (int round = 0; round < 100; round++) {
        make_up(data, sizeof data);
        struct tg_bytes packed = deflate_somehow(data, sizeof data);
        for (int change = 0; change < 200; change++) {
            char *byte = packed.items + random_below(change % 2 ? packed.count : TG_MIN(packed.count, 40)),
                 before = *byte;
            *byte = (char)(before ^ (1 + random_below(255)));
            uLongf size = sizeof theirs;
            bool is_valid = uncompress(theirs, &size, (Bytef *)packed.items, packed.count) == Z_OK &&
                            size == sizeof theirs;
            if (tg_inflate(packed.items, packed.count, out, sizeof data)) {
                assert_memory_equal(out, is_valid ? theirs : data, sizeof data);
            } else {
                assert_false(is_valid);
                refused++;
            }
            *byte = before;
        }
        free(packed.items);
    }
    assert_true(refused > 19000);
    free(out);
}

static void check_and_clear(struct tg_json *json, const char *expected)
{
    json->output->buffer[json->output->used] = '\0';
    assert_string_equal(json->output->buffer, expected);
    json->output->used = 0;
    json->needs_comma = false;
}

static void test_numbers_are_written_as_printf_does(void **state)
{
    (void)state;
    struct tg_json json = {tg_output_open("/dev/null")};
    char text[64];
    uint64_t power = 1;
    for (int round = 0; round<20000; round++, power = power> UINT64_MAX / 10 ? 1 : power * 10) {
        uint64_t value =
            round < 60 ? power + (uint64_t)round / 20 - 1 : random_below(UINT64_MAX) >> random_below(64);
        tg_json_unsigned(&json, NULL, value);
        snprintf(text, sizeof text, "%" PRIu64, value);
        check_and_clear(&json, text);

        int64_t time = (int64_t)(value >> 4), read;
        tg_json_microseconds(&json, NULL, -time - 1);
        snprintf(text, sizeof text, "-%" PRId64 ".%03" PRId64, (time + 1) / 1000, (time + 1) % 1000);
        check_and_clear(&json, text);
        assert_true(tg_scale_decimal(text + 1, strlen(text + 1), 3, &read));
        assert_int_equal(read, time + 1);

        double real =
            (double)(time % 100000000000) / pow(10, (double)random_below(14)) * (round % 2 ? 1 : -1);
        tg_json_real(&json, NULL, real);
        snprintf(text, sizeof text, "%.15g", real);
        check_and_clear(&json, text);
    }
    tg_output_close(json.output, true);
}

static void test_every_byte_is_escaped_at_every_position(void **state)
{
    (void)state;
    struct tg_json json = {tg_output_open("/dev/null")};
    static const char letters[] = "abcdefghijklmnopqrs";
    for (int length = 1; length < (int)sizeof letters; length++) {
        for (int position = 0; position < length; position++) {
            for (int byte = 1; byte < 256; byte++) {
                char text[sizeof letters], escape[8], expected[64];
                snprintf(text, (size_t)length + 1, "%.*s", length, letters);
                text[position] = (char)byte;
                snprintf(escape, sizeof escape,
                         byte == '"' || byte == '\\'  ? "\\%c"
                         : byte < ' ' || byte >= 0x7f ? "\\u%04x"
                                                      : "%c",
                         byte > 0x7f ? 0xfffd : byte);
                snprintf(expected, sizeof expected, "\"%.*s%s%s\"", position, text, escape,
                         text + position + 1);
                tg_json_text(&json, NULL, text);
                check_and_clear(&json, expected);
            }
        }
    }
    tg_output_close(json.output, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_inflate_reads_what_zlib_writes),
        cmocka_unit_test(test_inflate_gives_no_wrong_bytes_for_a_damaged_stream),
        cmocka_unit_test(test_numbers_are_written_as_printf_does),
        cmocka_unit_test(test_every_byte_is_escaped_at_every_position),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
