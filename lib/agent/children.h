/* Starts and stops the processes to which rank 0's agent leaves the reading of its trace. */
#ifndef TG_AGENT_CHILDREN_H
#define TG_AGENT_CHILDREN_H

#include <sys/types.h>

/* The first argument is the program's path, and `output` becomes its standard output. Returns 0 or an errno
 * value. */
int tg_start_child(char *const *arguments, int output, pid_t *child);

/* Does the same for a user's command, which the shell runs in a process group of its own. Both its standard
 * output and error go to `output`. */
int tg_start_command(const char *command, int input, int output, pid_t *child);

/* Kills the child, closes its output and sets its id to 0. Does nothing if that is 0 already. */
void tg_stop_child(pid_t *child, int output);

#endif
