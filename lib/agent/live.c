#include "agent/live.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"

/* The child closes descriptors up to this one. It would otherwise keep the locks that show that the agent
 * lives. */
enum {
    DESCRIPTORS = 64
};

pid_t tg_live_start(const struct tg_control *control)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    for (int descriptor = STDERR_FILENO + 1; descriptor < DESCRIPTORS; descriptor++)
        posix_spawn_file_actions_addclose(&actions, descriptor);
    struct tg_path command = tg_path_installed("bin/tracegather");
    char *arguments[] = {command.text, "stragglers", "--follow", (char *)control->settings.output, NULL};
    pid_t analysis;
    int cause = posix_spawn(&analysis, command.text, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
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
