/* Finds the nested loops in which one rank spends most of its run. The outermost is its main loop, unless
 * that only interrupts an inner one (nesting.h).
 *
 * A tg_loops owns its arrays. main_loop.h compares the loops of all ranks. */
#ifndef TG_ANALYSIS_VERDICT_LOOPS_H
#define TG_ANALYSIS_VERDICT_LOOPS_H

#include "analysis/verdict/calls.h"

/* Returns by how much a count of iterations may be off: by one at either end, and by the odd one between. */
static inline int64_t tg_count_tolerance(int64_t iterations)
{
    return TG_MIN(iterations / 4, 2 + iterations / 100);
}

struct tg_loop {
    int64_t iterations;
    size_t usual_calls; /* in an iteration */
    bool is_uniform;    /* every iteration has that many */
    /* When the marker (markers.h) of every `stride`th iteration ends, and that of the last. */
    TG_ARRAY(int64_t) marks;
    int64_t stride;
    int64_t usual_time, longest_time; /* from one marker to the next */
    /* The loop lies between the ends of two calls that are not its own. Each side is INT64_MIN or INT64_MAX
     * if there is no such call. */
    struct tg_interval bounds;
    /* Outside those bounds: the time outside MPI, and the time in which calls come as often as in a loop. */
    int64_t other_work, other_loops;
    bool more_calls_follow; /* than the loop has */
};

struct tg_loops {
    TG_ARRAY(struct tg_loop) each; /* the outermost first */
    size_t main;
    int64_t first_call; /* when the rank's first call starts */
};

/* Takes a zeroed struct. It keeps about `max_marks` marks of each loop at most. */
void tg_find_loops(struct tg_loops *loops, const struct tg_calls *calls, size_t max_marks);
void tg_loops_free(struct tg_loops *loops);

#endif
