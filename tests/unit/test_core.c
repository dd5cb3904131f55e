/* Tests of lib/core: the map, text, rank ranges, schedules and settings. */
#include <string.h>

#include "core/clock.h"
#include "core/settings.h"
#include "support.h"

static void map_agrees_with_an_array(void **state)
{
    (void)state;
    struct tg_map map = {0};
    uint64_t expected[300] = {0};
    for (uint64_t repeat = 1; repeat < 50000; repeat++) {
        int64_t key = random_between(0, TG_COUNT(expected) - 1);
        const uint64_t *found = tg_map_find(&map, (uint64_t)key << 40);
        assert_int_equal(found ? *found : 0, expected[key]);
        expected[key] = random_between(0, 2) ? repeat : 0;
        if (expected[key])
            *tg_map_add(&map, (uint64_t)key << 40) = repeat;
        else
            tg_map_remove(&map, (uint64_t)key << 40);
    }
    tg_map_free(&map);
}

static void bad_utf8_is_replaced(void **state)
{
    (void)state;
#define BAD TG_REPLACEMENT_CHARACTER
    static const char *const cases[][2] = {
        {"a\xc3\xa9\xe4\xb8\x96\xf0\x9f\x98\x80", "a\xc3\xa9\xe4\xb8\x96\xf0\x9f\x98\x80"},
        {"\xc0\x80", BAD BAD},                 /* overlong */
        {"\xe0\x9f\xbf", BAD BAD BAD},         /* overlong */
        {"\xed\xa0\x80", BAD BAD BAD},         /* a surrogate */
        {"\xf4\x90\x80\x80", BAD BAD BAD BAD}, /* past U+10FFFF */
        {"x\xe4\xb8", "x" BAD BAD},            /* cut short */
    };
    struct tg_bytes storage = {0};
    for (size_t i = 0; i < TG_COUNT(cases); i++)
        assert_string_equal(tg_utf8_repair(cases[i][0], &storage), cases[i][1]);
    assert_string_equal(tg_text_for_terminal("\x1b[31m\n\xc2\x9b\xc2\xa9", &storage),
                        "\\x1b[31m\\x0a\\x9b\xc2\xa9");
    free(storage.items);
}

static void lists_are_read_and_written(void **state)
{
    (void)state;
    for (int number = 0; number < 14; number++)
        assert_int_equal(tg_list_contains("0,4-7,10:12", number), 0xcf1 >> number & 1);
    assert_true(tg_list_contains("-1", 5) && tg_list_contains("all", 5));
    static const char *const bad[] = {"", "1,", ",1", "3-1", "2:2", "a", "1-", "-2", "1 2", "99999999999"};
    for (size_t i = 0; i < TG_COUNT(bad); i++)
        assert_false(tg_list_is_valid(bad[i]));

    char text[14];
    assert_string_equal(tg_list_format(text, sizeof text, (int[]){3, 0, 1, 2}, 4), "3,0-2");
    assert_string_equal(tg_list_format(text, sizeof text, (int[]){10, 20, 30, 40, 50}, 5), "10,20,30,...");
}

static void members_survive_conversion_to_ranges(void **state)
{
    (void)state;
    for (int repeat = 0; repeat < 500; repeat++) {
        int members[12] = {0}, count = (int)random_between(1, 12), next = 0;
        struct tg_rank_range ranges[12];
        for (int i = 0; i < count; i++)
            members[i] = (i > 0 ? members[i - 1] : 50) + (int)random_between(-1, 2);
        for (uint32_t range = 0, range_count = tg_members_to_rank_ranges(members, count, ranges);
             range < range_count; range++)
            for (int i = 0; i < ranges[range].count; i++)
                assert_int_equal(ranges[range].first + i * ranges[range].stride, members[next++]);
        assert_int_equal(next, count);
    }
}

static struct tg_settings settings;

static bool read_settings(const char *line)
{
    char copy[256], *words[16], *rest = copy;
    int count = 0, used;
    tg_copy_text(copy, sizeof copy, line);
    while (rest && *rest)
        words[count++] = strsep(&rest, " ");
    return tg_settings_read(&settings, count, words, &used);
}

static void schedules_give_each_step_its_action(void **state)
{
    (void)state;
    /* Each letter is a step's action: '.' idle, 'w' warm-up, 'a' active, and 'L' the last active one of a
     * window. */
    static const char *const cases[][2] = {
        {"--wait 1 --warmup 2 --active 3", ".wwaaL.wwaaL.w"},
        {"--wait 1 --warmup 2 --active 3 --repeat 1", ".wwaaL........"},
        {"--active=2", "waLwaLwaLwaLwa"},
        {"--repeat 2", "wLwL.........."},
        {"--every 5", "...wL...wL...w"},
        {"--every 2 --warmup 0 --active 2", "aLaLaLaLaLaLaL"},
        {"--steps 4:7", "...waaL......."},
        {"--steps 0:1", "L............."},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        assert_true(read_settings(cases[i][0]));
        assert_int_equal(settings.capture, TG_CAPTURE_SCHEDULE);
        char actions[15] = "";
        for (int step = 0; step < 14; step++)
            actions[step] = ".waL"[tg_schedule_action(&settings.schedule, step)];
        assert_string_equal(actions, cases[i][1]);
    }
    assert_true(read_settings("--step-range step"));
    assert_int_equal(settings.capture, TG_CAPTURE_WHOLE_RUN);
}

static void values_are_parsed(void **state)
{
    (void)state;
    assert_true(
        read_settings("--spool-limit 1.5GiB --window-seconds .25 --sources cuda,nvtx --defer -o /a/b"));
    assert_int_equal(settings.spool_limit, 3 << 29);
    assert_int_equal(settings.window_length, 250 * TG_MILLISECOND);
    assert_int_equal(settings.sources, TG_SOURCE_NVTX | TG_SOURCE_CUDA);
    assert_true(settings.defer);
    assert_string_equal(settings.output, "/a/b");

    setenv("TRACEGATHER_ACTIVE", "junk", 1);
    assert_false(read_settings(""));
    assert_true(read_settings("--active 4"));
    unsetenv("TRACEGATHER_ACTIVE");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(bad_utf8_is_replaced),
        cmocka_unit_test(lists_are_read_and_written),
        cmocka_unit_test(members_survive_conversion_to_ranges),
        cmocka_unit_test(schedules_give_each_step_its_action),
        cmocka_unit_test(values_are_parsed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
