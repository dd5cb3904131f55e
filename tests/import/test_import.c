/* The importer's parts that need no trace: numbers, the repair of JSON, the sorter and lists of members. */
#include <stdio.h>
#include <string.h>

#include "import/chrome/record.h"
#include "import/groups.h"
#include "import/json/numbers.h"
#include "import/json/scanner.h"
#include "import/sorter.h"
#include "support.h"

static void test_times_are_exact(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t nanoseconds;
    } times[] = {{"1712195495519689.047", 1712195495519689047},
                 {"1.712195495519689047e15", 1712195495519689047},
                 {"1712195495519689047E-3", 1712195495519689047},
                 {"1712195495519689.0469999999999999999", 1712195495519689047},
                 {"0.0005", 1},
                 {"0.00049", 0},
                 {"-2.5", -2500},
                 {"1e+3", 1000000},
                 {"0e999999999999999999999", 0},
                 {"7e-999999999999999999999", 0}};
    int64_t value;
    for (size_t i = 0; i < TG_COUNT(times); i++) {
        assert_true(tg_scale_decimal(times[i].text, strlen(times[i].text), 3, &value));
        assert_int_equal(value, times[i].nanoseconds);
    }
    static const char *const refused[] = {
        "", "-", ".", "1e", "1e+", "1x", "nan", "1e16", "18446744073709551.615"};
    for (size_t i = 0; i < TG_COUNT(refused); i++)
        assert_false(tg_scale_decimal(refused[i], strlen(refused[i]), 3, &value));
}

static void test_numbers_keep_their_type_and_value(void **state)
{
    (void)state;
    struct tg_arg arg;
    tg_number_to_arg("18446744073709551615", 20, &arg);
    assert_true(arg.type == TG_ARG_UNSIGNED && arg.value == -1);
    tg_number_to_arg("-9223372036854775808", 20, &arg);
    assert_true(arg.type == TG_ARG_INTEGER && arg.value == INT64_MIN);
    for (int i = 0; i < 20000; i++) {
        char text[64];
        snprintf(text, sizeof text, "%ld.%0*ld", random_between(-99999999, 99999999),
                 (int)random_between(1, 12), random_between(0, 999999));
        tg_number_to_arg(text, strlen(text), &arg);
        assert_int_equal(arg.type, TG_ARG_REAL);
        assert_int_equal(arg.value, tg_real_to_bits(strtod(text, NULL)));
    }
}

static void test_broken_json_is_repaired_or_located(void **state)
{
    (void)state;
    static const struct {
        const char *text, *repaired; /* NULL where scanning stops */
        enum tg_scan_state state;
        uint64_t at;
    } cases[] = {
        {"{\"a\": \"x\\\", \\\"y\\\": \\u00e9\\ud83d\\ude00\"}",
         "{\"a\":\"x\\\", \\\"y\\\": \xc3\xa9\xf0\x9f\x98\x80\"}"},
        {"{\"a\": \"f(\"x\", \"y\")\", \"b\": 1}", "{\"a\":\"f(\\\"x\\\", \\\"y\\\")\",\"b\":1}"},
        {"{\"a\": \"5\" disk\", \"b\": \"c\"}", "{\"a\":\"5\\\" disk\",\"b\":\"c\"}"},
        {"{\"a\": \"{\"k\": \"v\", \"ts\": \"w\"}\", \"b\": 1}",
         "{\"a\":\"{\\\"k\\\": \\\"v\\\", \\\"ts\\\": \\\"w\\\"}\",\"b\":1}"},
        {"{\"a\": \"C:\\new\\dir\\\", \"b\": 1}", "{\"a\":\"C:\\\\new\\\\dir\\\\\",\"b\":1}"},
        {"[\"\\ud800\\u0000\xc3\"]", "[\"\xef\xbf\xbd\xef\xbf\xbd\xef\xbf\xbd\"]"},
        {"[,{\"a\": ,\"b\": -nan,} {\"c\": 0x1f},,]", "[{\"a\":null,\"b\":\"-nan\"},{\"c\":\"0x1f\"}]"},
        {"{\"name\": \"a\" \"pid\": 1, \"cat\": \"c\"}", NULL, TG_SCAN_FAILED, 13},
        {"{\"a\": \"x\" \"b\": \"y\"}", NULL, TG_SCAN_FAILED, 10},
        {"{\"a\" 1}", NULL, TG_SCAN_FAILED, 5},
        {"[1, @]", NULL, TG_SCAN_FAILED, 4},
        {"[1}", NULL, TG_SCAN_FAILED, 2},
        {"{} {}", NULL, TG_SCAN_FAILED, 3},
        {"{\"a\": \"b", NULL, TG_SCAN_TRUNCATED, 8},
        {"{\"a\": 12", NULL, TG_SCAN_TRUNCATED, 8},
    };
    struct tg_bytes copy = {0};
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        struct tg_scanner scanner;
        tg_scanner_open_text(&scanner, cases[i].text);
        const char *json = tg_scan_text(&scanner, &copy);
        tg_scan_finish(&scanner);
        assert_int_equal(scanner.state, cases[i].state);
        if (cases[i].repaired)
            assert_string_equal(json, cases[i].repaired);
        else
            assert_int_equal(scanner.stopped_at, cases[i].at);
        tg_scanner_close(&scanner);
    }
    free(copy.items);
}

static void test_the_sorter_is_stable_across_runs(void **state)
{
    (void)state;
    enum {
        RECORDS = 200000
    };
    struct tg_path folder = tg_path_folder(temporary_path().text);
    struct tg_sorter sorter = {.scratch.folder = folder.text};
    struct tg_draft draft = {0};
    for (uint64_t i = 0; i < RECORDS; i++) {
        tg_draft_clear(&draft);
        draft.start = random_between(0, 999);
        draft.duration = random_between(0, 9);
        draft.thread = (uint32_t)random_between(0, 1);
        draft.id = i;
        for (uint32_t key = 0; key < (i == 7 ? 20000 : i % 3); key++)
            tg_draft_set(&draft, (struct tg_arg){(int64_t)i, key});
        tg_draft_pack(&draft, tg_sorter_add(&sorter, draft.thread, draft.start, draft.duration));
    }
    int64_t count = 0, last = -1;
    for (const struct tg_file_record *record; (record = tg_sorter_next(&sorter)); count++) {
        int64_t key = ((record->thread * 1000 + record->start) * 10 + 9 - record->duration) * RECORDS +
                      (int64_t)record->id;
        assert_true(key > last);
        assert_int_equal(record->arg_count, record->id == 7 ? 20000 : record->id % 3);
        assert_true(record->arg_count == 0 ||
                    record->args[record->arg_count - 1].value == (int64_t)record->id);
        last = key;
    }
    assert_int_equal(count, RECORDS);
    assert_true(sorter.runs.count > 2);
    tg_sorter_free(&sorter);
    tg_draft_free(&draft);
}

static void test_lists_of_members(void **state)
{
    (void)state;
    static const struct {
        const char *list;
        int64_t size, count;
    } lists[] = {{"[0, 1, 2]", 3, 3},
                 {"[4, 12, ..., 124]", 16, 16},
                 {"[4, 12, ..., 124]", 9, 0},
                 {"[0, 1, 8, ..., 127]", 0, 0},
                 {"0-3,8,10-11", TG_NONE, 7},
                 {"0-3,...", TG_NONE, 0},
                 {"[]", 2, 0},
                 {"[-1, 0]", 2, 0}};
    struct tg_group group = {0};
    for (size_t i = 0; i < TG_COUNT(lists); i++) {
        group.size = lists[i].size;
        tg_group_parse_members(&group, lists[i].list);
        assert_int_equal(tg_group_count(&group), lists[i].count);
    }
    free(group.rank_ranges.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_times_are_exact),
        cmocka_unit_test(test_numbers_keep_their_type_and_value),
        cmocka_unit_test(test_broken_json_is_repaired_or_located),
        cmocka_unit_test(test_the_sorter_is_stable_across_runs),
        cmocka_unit_test(test_lists_of_members),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
