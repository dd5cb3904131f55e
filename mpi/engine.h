/* The gather inside an MPI program: it starts in MPI_Init, moves within the program's own calls, so that the
 * thread level need not rise, and ends in MPI_Finalize. */
#ifndef TG_MPI_ENGINE_H
#define TG_MPI_ENGINE_H

#include <stdatomic.h>
#include <stdint.h>

extern struct tg_turns {
    _Atomic int64_t next_at;
    _Atomic int calls_to_skip;
} tg_turns;

void tg_engine_progress_if_due(int64_t now);
void tg_engine_read_clock(void);

/* Never waits, for another rank or another thread. */
static inline void tg_engine_progress(int64_t now)
{
    if (now >= atomic_load_explicit(&tg_turns.next_at, memory_order_relaxed))
        tg_engine_progress_if_due(now);
}

/* The same for a call that has not read the clock. While calls come quickly, few of them do so. */
static inline void tg_engine_progress_untimed(void)
{
    int calls_to_skip = atomic_load_explicit(&tg_turns.calls_to_skip, memory_order_relaxed);
    if (calls_to_skip > 0)
        atomic_store_explicit(&tg_turns.calls_to_skip, calls_to_skip - 1, memory_order_relaxed);
    else
        tg_engine_read_clock();
}

/* A turn on the calling thread, outside any MPI call, if the program's thread level allows it. */
void tg_engine_lend_thread(void);

/* For a program whose profile comes after its MPI_Init, which our wrappers may not even have seen. The first
 * follows its calls from now on. The second starts the gather, and is collective if it does. */
void tg_engine_follow_late(void);
void tg_engine_start_late(void);

#endif
