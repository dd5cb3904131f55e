/* What the recorder keeps for each thread of the traced process. */
#ifndef TG_RUNTIME_THREAD_H
#define TG_RUNTIME_THREAD_H

#include "runtime/current.h"
#include "runtime/spool.h"
#include "runtime/stamp.h"

struct tg_open_range {
    const void *domain;
    int64_t step; /* that it started, or TG_NONE */
    int depth;    /* in its domain */
    uint16_t id;  /* 0 if it was not recorded */
};

struct tg_thread {
    struct tg_control *control; /* that holds its board and its spool */
    struct tg_live_thread *live;
    struct tg_spool_writer writer;
    uint64_t window_step;  /* as last written to the spool */
    int64_t epoch;         /* written with it */
    uint64_t communicator; /* the same, for short calls */
    TG_ARRAY(struct tg_open_range) stack;
    size_t lost_depth; /* open ranges for which there was no memory */
    uint16_t last_range_id;
    pid_t process;
    int live_index; /* TG_NONE if it has a board that nobody reads */
};

extern TG_THREAD_LOCAL struct tg_thread *tg_thread;

/* For threads that have no other. */
extern struct tg_live_thread tg_unread_live_comm;

struct tg_thread *tg_thread_attach(void);

/* NULL if memory runs out. */
static inline struct tg_thread *tg_this_thread(void)
{
    struct tg_thread *thread = tg_thread;
    return TG_LIKELY(thread && thread->control == tg_session) ? thread : tg_thread_attach();
}

/* The time at which an event at this position begins, which is never before the position did. */
static inline int64_t tg_thread_stamp(const struct tg_thread *thread, uint64_t window_step)
{
    if (!TG_LIKELY(window_step == thread->window_step))
        tg_stamp_catch_up();
    return tg_stamp();
}

/* Makes this the position of the thread's next records, and `epoch` the time that short ones count from. */
bool tg_thread_write_window_step(struct tg_thread *thread, uint64_t window_step, int64_t epoch);

/* Whether a short record can say this time. */
static inline bool tg_thread_reaches(const struct tg_thread *thread, int64_t time)
{
    return (uint64_t)(time - thread->epoch) <= UINT32_MAX;
}

/* Room for a short record of an event, or NULL after counting its loss. */
static inline void *tg_thread_reserve_short(struct tg_thread *thread, uint64_t window_step, int64_t time,
                                            size_t size)
{
    bool ready = TG_LIKELY(window_step == thread->window_step && tg_thread_reaches(thread, time)) ||
                 tg_thread_write_window_step(thread, window_step, time);
    void *record = ready ? tg_spool_reserve(thread->control, &thread->writer, size, false) : NULL;
    if (!record)
        atomic_fetch_add_explicit(&thread->control->shared.dropped[thread->writer.failure], 1,
                                  memory_order_relaxed);
    return record;
}

/* A detached thread that takes no signals. */
bool tg_start_tracer_thread(void *(*run)(void *));

void tg_thread_after_fork(void);

#endif
