/* The window and the step of an event that is reported late, as CUPTI's are. */
#include "runtime/control/control_file.h"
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_that_is_half_open_takes_no_earlier_event),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
