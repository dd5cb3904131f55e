/* Follows which processes and threads the rank has. A process is sampled once it has called the tracer, and
 * then with all its threads. A zeroed struct has none, but its view needs the control block. */
#ifndef TG_AGENT_SAMPLING_PROCESSES_H
#define TG_AGENT_SAMPLING_PROCESSES_H

#include "agent/sampling/thread.h"
#include "runtime/control/live_threads.h"

struct tg_sampled_process {
    pid_t id;
    int task_folder;
    size_t thread_count; /* It had this many when they were last listed, sampled or not. */
    struct tg_sampled_code code;
    TG_ARRAY(struct tg_sampled_thread) threads;
};

struct tg_sampled_processes {
    struct tg_live_view view;
    TG_ARRAY(struct tg_sampled_process) each;
    size_t sampled_threads;
};

/* Returns how many threads the agent's limit on descriptors leaves room for. */
size_t tg_max_sampled_threads(void);

/* Opens the processes and threads that are new, and closes those that have ended. */
void tg_follow_processes(struct tg_sampled_processes *processes, struct tg_sampling *sampling);

void tg_close_processes(struct tg_sampled_processes *processes, struct tg_sampling *sampling);

#endif
