/* Pairs the endpoints of a window into matches, and gives the matches their sequence numbers. A match is all
 * endpoints of one collective, or the two of one message.
 *
 * On each channel, every endpoint of the first series starts a candidate match. Each further series is paired
 * with the candidates, by the files' own sequence numbers or else by time, and always in order. An endpoint
 * that finds no partner starts a new candidate:
 *
 *   candidates    A   B       D
 *   next series       b   c   d        gives A, B+b, c, D+d */
#ifndef TG_IMPORT_ALIGNMENT_PAIRING_H
#define TG_IMPORT_ALIGNMENT_PAIRING_H

#include "import/alignment/guesses.h"

struct tg_pairing {
    uint32_t match_count; /* The matches of one channel are numbered in its order. */
    size_t pairs;         /* This many endpoints found a candidate, */
    size_t max_pairs;     /* and at best this many could. */
};

/* Sets each endpoint's `match`. There is one guess for each rank trace. */
struct tg_pairing tg_pair_window(struct tg_window *window, const struct tg_offset_guess *guesses);

/* Gives each operation its sequence number. `counters` starts empty, and is passed from window to window. */
void tg_number_window(struct tg_window *window, const struct tg_offset_guess *guesses, uint32_t match_count,
                      struct tg_map *counters);

#endif
