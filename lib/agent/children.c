#include "agent/children.h"

#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/control/control.h"

/* The child closes descriptors up to this one. It would otherwise keep the locks that show that the agent
 * lives. */
enum {
    DESCRIPTORS = 64
};

/* `streams` has a descriptor for each of the three standard ones. */
static int start(char *const *arguments, const int streams[3], bool is_users, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        posix_spawn_file_actions_adddup2(&actions, streams[stream], stream);
    for (int descriptor = STDERR_FILENO + 1; descriptor < DESCRIPTORS; descriptor++)
        posix_spawn_file_actions_addclose(&actions, descriptor);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    /* The agent blocks all signals, which a user's command does not expect. */
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, is_users ? POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK : 0);
    int cause = posix_spawn(child, arguments[0], &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

int tg_start_child(char *const *arguments, int output, pid_t *child)
{
    return start(arguments, (int[]){STDIN_FILENO, output, STDERR_FILENO}, false, child);
}

int tg_start_command(const char *command, int input, int output, pid_t *child)
{
    /* A Python or an MPI program in the command would otherwise be traced as a part of the rank. */
    char *arguments[] = {"/usr/bin/env", "-u", TG_CONTROL_VARIABLE, "-u", "LD_PRELOAD",
                         "/bin/sh",      "-c", (char *)command,     NULL};
    return start(arguments, (int[]){input, output, output}, true, child);
}

void tg_stop_child(pid_t *child, int output)
{
    if (!*child)
        return;
    kill(*child, SIGKILL);
    waitpid(*child, NULL, 0);
    close(output);
    *child = 0;
}
