/* Follows the main thread of the rank's main process, to know for how long it has slept. A stack alone cannot
 * tell a wait that never ends from one that recurs in every step, and a program that records nothing shows no
 * other sign of progress. */
#ifndef TG_AGENT_WATCHDOG_MAIN_THREAD_H
#define TG_AGENT_WATCHDOG_MAIN_THREAD_H

#include "agent/watchdog/processes.h"

struct tg_past_sleep {
    uint64_t place;
    int64_t length, ended_at;
};

/* A zeroed struct follows no thread yet. */
struct tg_main_thread {
    pid_t process; /* It is 0 while the rank has none. */
    int64_t search_at, search_interval;

    uint64_t activity;               /* This number changes whenever the thread runs. */
    int64_t active_at;               /* It changed last before the look at this time. */
    int64_t asleep_since;            /* It is 0 unless the thread has slept from one look to the next. */
    uint64_t place;                  /* It tells where the thread sleeps, and is 0 until the sleep is long. */
    struct tg_past_sleep sleeps[16]; /* This is a ring. */
    size_t sleep_count;

    int64_t joining_since; /* Every stack since this time has been in init_process_group (stacks.c). */
};

/* It does nothing if --sources lacks stacks. */
void tg_main_thread_look(struct tg_main_thread *thread, const struct tg_control *control, int64_t now);

/* Returns the longest of the recent sleeps that were in the place of the present one, or 0. */
int64_t tg_usual_sleep(const struct tg_main_thread *thread);

#endif
