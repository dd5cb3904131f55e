/* The progress engine, which carries the gather (gather.h) inside an MPI program.
 *
 * The gather starts in MPI_Init and ends in MPI_Finalize. In between, it advances within the program's own
 * MPI calls, so the thread level need not rise. It gets a thread only where the delivery plan says so. */
#ifndef TG_MPI_ENGINE_H
#define TG_MPI_ENGINE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct tg_control;

extern struct tg_engine_pace {
    _Atomic int64_t next_at; /* A progress call before this time would find nothing to do. */
    _Atomic int calls_to_skip;
} tg_engine_pace;

/* Tells the other ranks, before MPI_Init, that this one is traced (runtime/control/rendezvous.h). */
void tg_engine_announce(struct tg_control *control);

/* This must be called once MPI is initialised, and before the functions below. Returns the level. */
int tg_engine_learn_thread_level(void);

/* Starts the gather, which is collective. `follows_init` says that MPI_Init has just returned. A later call
 * can only move the gather to a thread. */
void tg_engine_start(struct tg_control *control, bool follows_init);

/* Returns when all ranks have called this, and advances the gather meanwhile. The gather must have started.
 */
void tg_engine_await_all_ranks(void);

/* Stops the recording, and ends a gather that has started. It is collective. */
void tg_engine_finish(void);

/* While the count of holds is above 0, the gather makes no MPI call, except in MPI_Finalize. Open MPI 5 can
 * hang if it does so while a partitioned send is under way. */
extern _Atomic int tg_engine_holds;

/* These are the slow paths of the two inline functions. */
void tg_engine_progress_if_due(int64_t now);
void tg_engine_read_clock(void);

/* Advances the gather if it is time to. It never waits, for another rank or for another thread. */
static inline void tg_engine_progress(int64_t now)
{
    if (now >= atomic_load_explicit(&tg_engine_pace.next_at, memory_order_relaxed))
        tg_engine_progress_if_due(now);
}

/* Does the same for a wrapper that has not read the clock. While calls come quickly, few of them read it. */
static inline void tg_engine_progress_untimed(void)
{
    int calls_to_skip = atomic_load_explicit(&tg_engine_pace.calls_to_skip, memory_order_relaxed);
    if (calls_to_skip > 0)
        atomic_store_explicit(&tg_engine_pace.calls_to_skip, calls_to_skip - 1, memory_order_relaxed);
    else
        tg_engine_read_clock();
}

/* Advances the gather outside any MPI call, if the thread level lets the calling thread do so. */
void tg_engine_lend_thread(void);

#endif
