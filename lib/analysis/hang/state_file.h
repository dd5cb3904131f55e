/* A rank's watchdog encodes its state into a file, and `hang` and `trigger` decode it.
 *
 *     head | unseen | threads | waits | communicators | rank_ranges | peers | names |
 *     stacks_head | stacks | places | strings
 *
 * Each array follows its count. The states of earlier builds end after `names`. */
#ifndef TG_ANALYSIS_HANG_STATE_FILE_H
#define TG_ANALYSIS_HANG_STATE_FILE_H

#include "analysis/hang/state.h"

enum {
    TG_LARGEST_STATE = 16 << 20
};

void tg_state_encode(const struct tg_rank_state *state, struct tg_bytes *bytes);

/* Returns false if the bytes are damaged, or were written by an unknown version. Otherwise every index in the
 * state is within bounds. */
bool tg_state_decode(const struct tg_bytes *bytes, int world_size, struct tg_rank_state *state);

#endif
