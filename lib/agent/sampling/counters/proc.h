/* Parses the short files of /proc and /sys that hold counters. */
#ifndef TG_AGENT_SAMPLING_COUNTERS_PROC_H
#define TG_AGENT_SAMPLING_COUNTERS_PROC_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What the file "stat" of a process or a thread says. Times are nanoseconds, counted in the kernel's ticks.
 */
struct tg_stat {
    char name[16];
    bool is_runnable; /* It runs, or waits for a core. */
    int64_t minor_faults, major_faults, user_time, system_time;
    int last_core;
};

bool tg_read_stat(int file, struct tg_stat *stat);
bool tg_read_thread_stat(pid_t process, pid_t thread, struct tg_stat *stat);

/* Returns the number after the key that begins a line, as in "rchar: 12" or "nr_throttled 3". The key
 * includes its separator. Returns 0 if there is none. */
int64_t tg_counter_in(const char *text, const char *key);

int64_t tg_ticks_to_nanoseconds(int64_t ticks);

#endif
