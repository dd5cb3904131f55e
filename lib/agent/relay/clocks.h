/* Bounds the clocks of a running job that has no gather or is monitored, by the communication in its latest
 * windows.
 *
 * The work is recovery's (agent/recovery/clocks.h). It runs in a process of its own, which reads the trace as
 * any reader does, so that rank 0's agent goes on storing meanwhile. */
#ifndef TG_AGENT_RELAY_CLOCKS_H
#define TG_AGENT_RELAY_CLOCKS_H

#include "runtime/control/control.h"
#include "store/writer.h"

/* The agent's mode for that process. */
#define TG_MODE_CLOCKS "clocks"

/* It must be zeroed before its first use. */
struct tg_clock_keeper {
    pid_t process; /* It is 0 while none runs. */
    int result;    /* The process writes to this file. */
    int64_t next_window;
    int64_t started_at, rest_until;
    int64_t closings; /* So many windows and ranks had ended when the latest process started. */
};

/* Appends the samples of a process that has ended. Returns false if the trace cannot be written. */
bool tg_clock_keeper_collect(struct tg_clock_keeper *keeper, struct tg_writer *writer);

/* Starts a process if there is more to learn. The writer must have committed. */
void tg_clock_keeper_start(struct tg_clock_keeper *keeper, const struct tg_writer *writer, int world_size,
                           const char *trace);

/* Whether a process runs, or will start after the keeper's rest. */
bool tg_clock_keeper_is_behind(const struct tg_clock_keeper *keeper, const struct tg_writer *writer,
                               int world_size);

void tg_clock_keeper_stop(struct tg_clock_keeper *keeper);

/* This is the process. It reads the complete windows from `first_window` on, and writes to standard output
 * the number of the next one, and then the samples. */
bool tg_clock_keeper_main(const char *trace, int64_t first_window);

#endif
