/* Finds a rank's processes in /proc. The control block names only those that have called the tracer, and a
 * plain script under `run` never does. */
#ifndef TG_AGENT_WATCHDOG_PROCESSES_H
#define TG_AGENT_WATCHDOG_PROCESSES_H

#include "runtime/control/control.h"

/* What the kernel says of a thread, or of a process's first thread. It is all zeros for one that is gone. */
struct tg_task {
    pid_t id, parent;
    int thread_count;
    char state; /* This is the letter that ps shows, such as R for one that runs or could run. */
    char name[16];
};

struct tg_tasks {
    struct tg_task *items;
    size_t count, capacity;
};

struct tg_task tg_task_of(pid_t process, pid_t thread);

/* Lists the rank's owner and its descendants, parents first, without processes of our own. It reads the entry
 * of every process on the node. The caller frees `items`. */
struct tg_tasks tg_processes_of_rank(const struct tg_control *control);

/* Returns the process that steps, profiles or has a communicator, or 0 if none does. */
pid_t tg_known_main_process(const struct tg_control *control);

/* Guesses which of the processes is the program, and not a wrapper or a worker. Returns 0 if there is none.
 */
pid_t tg_likely_main_process(const struct tg_tasks *processes);

#endif
