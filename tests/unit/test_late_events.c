/* The window and the step of an event that is reported late, as CUPTI's are. */
#include "runtime/control/control_file.h"
#include "runtime/control/late_sources.h"
#include "runtime/control/monitored_gpu.h"
#include "runtime/control/step_requests.h"
#include "runtime/control/windows.h"
#include "support.h"

static void a_window_that_is_half_open_takes_no_earlier_event(void **state)
{
    (void)state;
    struct tg_control *control = tg_control_open(TG_NO_FOLDER);
    control->shared.failed = false;
    control->capture.records = true;
    int64_t before = tg_now() - 1;
    control->windows.open = (struct tg_window_note){.window = 0, .begin = 0};
    assert_int_equal(tg_windows_window_step_at(control, before), 0);

    control->windows.open.window = TG_NONE;
    tg_windows_start_capture(control);
    assert_int_equal(tg_windows_window_step_at(control, before), 0);
    assert_int_equal(tg_window_of(tg_windows_window_step_at(control, tg_now())), 0);
}

static bool source_runs;

static void start(void)
{
    source_runs = true;
}

static void deliver(enum tg_afterwards afterwards)
{
    source_runs &= afterwards == TG_GO_ON;
}

static struct tg_control *monitored_rank(void)
{
    static const struct tg_collector collector = {start, deliver};
    struct tg_control *control = tg_control_open(TG_NO_FOLDER);
    control->shared.failed = false;
    control->settings.capture = TG_CAPTURE_MONITOR;
    control->capture = tg_capture_decide((struct tg_capture_facts){
        .capture = TG_CAPTURE_MONITOR, .has_step_range = true, .is_listed = true, .has_folder = true});
    tg_windows_add_source(control, &collector);
    tg_windows_initialise(control);
    assert_false(source_runs);
    return control;
}

static void a_monitored_rank_keeps_the_gpu_work_of_requested_steps(void **state)
{
    (void)state;
    struct tg_control *control = monitored_rank();
    assert_true(tg_windows_request(control, &(struct tg_interval){2, 4}));
    for (int64_t step = 0; step < 6; step++) {
        bool is_requested = step == 2 || step == 3;
        assert_int_equal(tg_windows_begin_step(control), step);
        assert_int_equal(source_runs, is_requested || step == 1);
        assert_int_equal(tg_windows_keep_gpu_work(control), is_requested);
        assert_int_equal(tg_windows_gpu_window_step_at(control, tg_now()),
                         is_requested ? control->windows.window_step : 0);
        assert_int_equal(tg_step_of(control->windows.window_step), step);
        tg_windows_end_step(control, step);
        assert_int_equal(source_runs, step == 1 || step == 2);
    }
    assert_int_equal(control->windows.closed_count, 0);
}

static void a_timed_trigger_runs_the_sources_until_they_have_delivered(void **state)
{
    (void)state;
    struct tg_control *control = monitored_rank();
    const struct tg_control *owed_to = NULL;
    control->windows.triggered_length = 1000 * TG_SECOND;
    control->windows.triggered = true;
    tg_windows_follow_trigger(control);
    assert_true(source_runs && tg_windows_keep_gpu_work(control));
    assert_false(tg_gpu_events_are_delivered(control));
    tg_gpu_source_report(control, &owed_to, true);
    tg_gpu_source_report(control, &owed_to, true);

    control->windows.gpu_requested_at -= 1000 * 1000;
    tg_windows_follow_trigger(control);
    assert_false(source_runs || tg_windows_keep_gpu_work(control) || control->windows.triggered);
    assert_false(tg_gpu_events_are_delivered(control));
    tg_gpu_source_report(control, &owed_to, false);
    assert_true(tg_gpu_events_are_delivered(control) && control->program.uses_gpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_that_is_half_open_takes_no_earlier_event),
        cmocka_unit_test(a_monitored_rank_keeps_the_gpu_work_of_requested_steps),
        cmocka_unit_test(a_timed_trigger_runs_the_sources_until_they_have_delivered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
