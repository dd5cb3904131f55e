/* The choice of capture, for every combination of settings that the options allow. */
#include <stdio.h>

#include "core/array.h"
#include "runtime/control/capture_plan.h"
#include "support.h"

static const char *describe(struct tg_capture_plan plan)
{
    static char text[128];
    snprintf(text, sizeof text, "%s%s%s%s%s%s%s", plan.is_continuous ? "continuous " : "",
             plan.follows_schedule ? "schedule " : "", plan.follows_trigger ? "trigger " : "",
             plan.selects_steps ? "selects " : "", plan.steps_open_windows ? "steps-open " : "",
             plan.api_opens_windows ? "api-opens " : "", plan.api_opens_any_time ? "any-time " : "");
    return text;
}

static void each_capture_has_its_openers(void **state)
{
    (void)state;
    static const struct {
        enum tg_capture capture;
        bool is_discrete;
        const char *expected;
    } cases[] = {
        {TG_CAPTURE_WHOLE_RUN, false, "continuous "},
        {TG_CAPTURE_SCHEDULE, false, "schedule selects steps-open "},
        {TG_CAPTURE_SCHEDULE, true, "schedule selects api-opens "},
        {TG_CAPTURE_TRIGGER, false, "trigger selects steps-open "},
        {TG_CAPTURE_TRIGGER, true, "trigger selects api-opens "},
        {TG_CAPTURE_API, false, "api-opens any-time "},
        {TG_CAPTURE_API, true, "api-opens any-time "},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        /* A rank that is not recorded opens the same windows, so that their numbers agree on all ranks. */
        for (int is_listed = 0; is_listed < 2; is_listed++) {
            struct tg_capture_facts facts = {cases[i].capture, cases[i].is_discrete, .is_listed = is_listed,
                                             .has_folder = true};
            assert_string_equal(describe(tg_capture_decide(facts)), cases[i].expected);
        }
    }
}

static void only_a_listed_rank_with_a_folder_records(void **state)
{
    (void)state;
    static const struct {
        bool is_listed, has_folder, records;
    } cases[] = {{true, true, true}, {true, false, false}, {false, true, false}, {false, false, false}};
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        struct tg_capture_facts facts = {.is_listed = cases[i].is_listed, .has_folder = cases[i].has_folder};
        assert_int_equal(tg_capture_decide(facts).records, cases[i].records);
    }
}

static void a_trigger_waits_for_named_steps(void **state)
{
    (void)state;
    struct tg_capture_facts facts = {.capture = TG_CAPTURE_TRIGGER};
    assert_true(tg_capture_decide(facts).times_triggers);
    facts.has_step_range = true;
    assert_false(tg_capture_decide(facts).times_triggers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_capture_has_its_openers),
        cmocka_unit_test(only_a_listed_rank_with_a_folder_records),
        cmocka_unit_test(a_trigger_waits_for_named_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
