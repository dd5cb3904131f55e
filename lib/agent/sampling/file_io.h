/* Tells a thread that waits for a disk or a file server from one that is blocked for any other reason. */
#ifndef TG_AGENT_SAMPLING_FILE_IO_H
#define TG_AGENT_SAMPLING_FILE_IO_H

#include "agent/stacks/capture.h"

/* `state` is the thread's letter in /proc, and `call` is NULL if it cannot be read. */
bool tg_waits_for_a_file(pid_t process, char state, const struct tg_system_call *call);

#endif
