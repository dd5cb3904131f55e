/* The job's main loop: the one on which the ranks' own loops (loops.h) agree. Ranks may make different calls,
 * but they go through the same number of iterations.
 *
 *     | set-up | 0 | 1 | 2 | ... | iterations - 1 | wrap-up |
 *
 * A tg_main_loop owns the ranks' loops. */
#ifndef TG_ANALYSIS_VERDICT_MAIN_LOOP_H
#define TG_ANALYSIS_VERDICT_MAIN_LOOP_H

#include "analysis/verdict/loops.h"

struct tg_main_loop {
    int64_t iterations; /* 0 if there is no main loop */
    /* The counts of the loops just outside and inside it, or 0. One of them may be what the program calls a
     * step. */
    int64_t outer_iterations, inner_iterations;
    struct tg_interval run, times; /* the whole run, and the loop */
    int world_size;
    struct tg_rank_loops {
        bool has_calls;
        struct tg_loops loops;
        const struct tg_loop *main; /* NULL if the rank has no part in the main loop */
    } * ranks;
};

/* Takes a zeroed struct. */
void tg_main_loop_begin(struct tg_main_loop *loop, int world_size);
void tg_main_loop_add_rank(struct tg_main_loop *loop, int rank, const struct tg_calls *calls);

/* Chooses the loop once all ranks have been added. */
void tg_main_loop_choose(struct tg_main_loop *loop);

/* Sets the loop's times once those of the run are known. It gives the loop up if that is only one of several
 * parts of the run, since the rest would not be set-up and wrap-up. */
void tg_main_loop_place(struct tg_main_loop *loop, struct tg_interval run);

/* Returns how many iterations the rank has done by this time, with their fraction. The rank must have a part
 * in the loop. */
double tg_iterations_done(const struct tg_main_loop *loop, int rank, int64_t time);

void tg_main_loop_free(struct tg_main_loop *loop);

#endif
