#include "analysis/hang/state.h"

void tg_state_free(struct tg_rank_state *state)
{
    free(state->threads.items);
    free(state->waits.items);
    free(state->communicators.items);
    free(state->rank_ranges.items);
    free(state->peers.items);
    free(state->names.items);
    free(state->stacks.items);
    tg_frames_free(&state->frames);
    *state = (struct tg_rank_state){0};
}
