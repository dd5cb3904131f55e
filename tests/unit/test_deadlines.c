/* Waits of the traced process that no whole job can easily be made to meet. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/control/control_file.h"
#include "runtime/control/windows.h"
#include "support.h"

static void a_stopped_holder_of_the_windows_lock_ends_the_tracing(void **state)
{
    (void)state;
    struct tg_control *control = tg_control_open(TG_NO_FOLDER);
    control->shared.failed = false;
    assert_int_equal(tg_windows_begin_step(control), 0);
    pid_t holder = fork();
    if (holder == 0) {
        pthread_mutex_lock(&control->windows.lock);
        raise(SIGSTOP);
        _exit(0);
    }
    waitpid(holder, NULL, WUNTRACED);
    int64_t step = tg_windows_begin_step(control);
    tg_windows_stop(control);
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    assert_int_equal(step, TG_NONE);
    assert_true(control->shared.failed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stopped_holder_of_the_windows_lock_ends_the_tracing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
