#include "agent/children.h"

#include <spawn.h>
#include <unistd.h>

/* The child closes descriptors up to this one. It would otherwise keep the locks that show that the agent
 * lives. */
enum {
    DESCRIPTORS = 64
};

int tg_start_child(char *const *arguments, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    for (int descriptor = STDERR_FILENO + 1; descriptor < DESCRIPTORS; descriptor++)
        posix_spawn_file_actions_addclose(&actions, descriptor);
    int cause = posix_spawn(child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}
