/* Adds up a rank's samples by the innermost function of the program's own, for `summary` and `diff`.
 *
 * Pools of threads sleep for most of a run, and their sleep would hide all else. So a thread's blocked time
 * counts only if the thread recorded events, or ran for longer than it slept. On a rank that recorded no
 * events, the main threads count. Time that is blocked in I/O always counts. */
#ifndef TG_ANALYSIS_FUNCTION_TIMES_H
#define TG_ANALYSIS_FUNCTION_TIMES_H

#include "store/samples.h"

/* A rank spins or sleeps in MPI while it waits, so that time is neither `running` nor `blocked`. */
struct tg_function_time {
    int64_t running, blocked, mpi;
};

struct tg_function {
    uint32_t name, file; /* These are indices of the reader's names. The file is empty where unknown. */
    struct tg_function_time time;
};

/* A zeroed struct is empty. The caller shows it the rank's events, and then has it read the samples. */
struct tg_function_times {
    TG_ARRAY(struct tg_function) functions;
    struct tg_names names;
    int64_t in_libraries; /* Threads ran for this long with no function of the program's on their stacks. */
    int64_t unknown;      /* This time has no stack. */

    /* The rest is private to function_times.c. */
    struct tg_map recording_threads;
    const struct tg_batch_row *last_row; /* With `last_track` it saves hashing the track of each event. */
    uint32_t last_track;
};

static inline int64_t tg_outside_mpi(const struct tg_function_time *time)
{
    return tg_saturated_sum(time->running, time->blocked);
}

void tg_function_time_add(struct tg_function_time *sum, const struct tg_function_time *more);

void tg_function_times_see_event(struct tg_function_times *times, const struct tg_item *item);

/* Returns false, with a message, for a damaged trace. */
bool tg_function_times_read(struct tg_function_times *times, const struct tg_trace *trace,
                            const struct tg_selection *selection, int rank, bool only_in_steps);

/* Leaves the struct empty. */
void tg_function_times_free(struct tg_function_times *times);

#endif
