/* Reads the stacks of a saved state (state.h): which frames tell ranks apart, and whether a thread waits in
 * PyTorch's distributed package. */
#ifndef TG_ANALYSIS_HANG_STACKS_H
#define TG_ANALYSIS_HANG_STACKS_H

#include "analysis/hang/state.h"

/* The frames of one stack, outermost first. They belong to the state. */
struct tg_places {
    const struct tg_place *items;
    size_t count;
};

/* It has no frames if the state has no stack with this index. */
struct tg_places tg_places_of_stack(const struct tg_rank_state *state, size_t index);

/* Leaves out what lies inside the MPI call that the stack ends in, since that changes while MPI spins. */
struct tg_places tg_cut_at_mpi_call(const struct tg_frames *frames, struct tg_places places);

/* Whether the name is that of one of MPI's functions, in C or Fortran, with or without the prefix P. */
bool tg_is_mpi_function(const char *name);

/* Whether any frame is the program's own, or is in Python. The stack of an idle pool's thread has none. */
bool tg_shows_program(const struct tg_frames *frames, struct tg_places places);

/* Returns the operation of torch.distributed that the thread is in, such as "all_reduce", or else NULL. The
 * name lives as long as the frames. */
const char *tg_distributed_call(const struct tg_frames *frames, struct tg_places places);

/* Does the same for all threads of the rank's main process, or else of its other processes. */
const char *tg_distributed_call_of_rank(const struct tg_rank_state *state, bool in_main_process);

#endif
