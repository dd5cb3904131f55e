#include "agent/live.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/children.h"
#include "core/clock.h"
#include "core/log.h"

pid_t tg_live_start(const struct tg_control *control)
{
    struct tg_path command = tg_path_installed("bin/tracegather");
    char *arguments[] = {command.text, "stragglers", "--follow", (char *)control->settings.output, NULL};
    pid_t analysis;
    int cause = tg_start_child(arguments, STDERR_FILENO, &analysis);
    if (cause)
        tg_log("cannot start %s: %s; there are no live verdicts", command.text, strerror(cause));
    return cause ? -1 : analysis;
}

void tg_live_finish(struct tg_control *control, pid_t analysis)
{
    for (int64_t deadline = tg_now() + control->settings.timeout; waitpid(analysis, NULL, WNOHANG) == 0;
         control->agent.heartbeat++) {
        if (tg_now() > deadline)
            kill(analysis, SIGKILL);
        tg_sleep(5 * TG_MILLISECOND);
    }
}
