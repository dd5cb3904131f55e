/* Pairs a window's exchanges into meetings: the sides of one collective, or of one message. */
#ifndef TG_IMPORT_ALIGNMENT_PAIRING_H
#define TG_IMPORT_ALIGNMENT_PAIRING_H

#include "import/alignment/guesses.h"

struct tg_pairing {
    uint32_t match_count; /* those of a channel are numbered in its order */
    size_t pairs, max_pairs;
};

/* Sets each moment's `meeting`. Sides are paired in order, but only where their times allow it. */
struct tg_pairing tg_pair_window(struct tg_window *window, const struct tg_offset_guess *guesses);

/* Gives every exchange its sequence number. `counters` starts empty, and is passed from window to window. */
void tg_number_window(struct tg_window *window, const struct tg_offset_guess *guesses, uint32_t match_count,
                      struct tg_map *counters);

#endif
