#include "analysis/hang/stacks.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

/* This names a wait whose operation the stack does not show. */
#define SOME_OPERATION "wait"

/* These native functions run only during an operation, unlike the loops of gloo's idle threads. The first
 * row that fits any frame gives the name. */
static const struct {
    const char *pattern, *call;
} native_calls[] = {
    {"c10d::Reducer::finalize_backward*", "all_reduce"},
    {"gloo::allreduce*", "all_reduce"},
    {"gloo::allgather*", "all_gather"},
    {"gloo::alltoall*", "all_to_all"},
    {"gloo::barrier*", "barrier"},
    {"gloo::broadcast*", "broadcast"},
    {"gloo::gather*", "gather"},
    {"gloo::reduce*", "reduce"},
    {"gloo::scatter*", "scatter"},
    {"c10d::*RecvWork::wait*", "recv"},
    {"c10d::*SendWork::wait*", "send"},
    {"c10d::*Work*::wait*", SOME_OPERATION},
    {"gloo::transport::*::waitRecv*", SOME_OPERATION},
    {"gloo::transport::*::waitSend*", SOME_OPERATION},
};

struct tg_places tg_places_of_stack(const struct tg_rank_state *state, size_t index)
{
    if (index >= state->stacks.count || state->stacks.items[index].depth == 0)
        return (struct tg_places){0};
    const struct tg_thread_stack *stack = &state->stacks.items[index];
    return (struct tg_places){state->frames.places.items + stack->first_place, stack->depth};
}

bool tg_is_mpi_function(const char *name)
{
    return strncasecmp(name, "MPI_", strlen("MPI_")) == 0 || strncasecmp(name, "PMPI_", strlen("PMPI_")) == 0;
}

/* A binding's frames come before MPI's function, and may have no names. */
struct tg_places tg_cut_at_mpi_call(const struct tg_frames *frames, struct tg_places places)
{
    size_t first_of_mpi = places.count;
    for (size_t i = 0; i < places.count; i++) {
        if (places.items[i].owner == TG_OWN_CODE)
            first_of_mpi = places.count;
        if (places.items[i].owner != TG_MPI_CODE)
            continue;
        first_of_mpi = TG_MIN(first_of_mpi, i);
        if (tg_is_mpi_function(tg_frames_string(frames, places.items[i].function)))
            return (struct tg_places){places.items, i + 1};
    }
    return (struct tg_places){places.items, TG_MIN(first_of_mpi + 1, places.count)};
}

bool tg_shows_program(const struct tg_frames *frames, struct tg_places places)
{
    for (size_t i = 0; i < places.count; i++)
        if (places.items[i].owner == TG_OWN_CODE || tg_is_python_place(frames, &places.items[i]))
            return true;
    return false;
}

static bool fits(const struct tg_frames *frames, uint32_t text, const char *pattern)
{
    return fnmatch(pattern, tg_frames_string(frames, text), 0) == 0;
}

/* Takes a stack that ends with its innermost Python frame. The program called the outermost function of the
 * package's frames at that end, apart from decorators. */
static const char *python_call(const struct tg_frames *frames, struct tg_places places)
{
    const char *call = NULL;
    for (size_t i = places.count; i-- > 0;) {
        const struct tg_place *place = &places.items[i];
        if (!tg_is_python_place(frames, place) ||
            fits(frames, place->file, "*torch/distributed/c10d_logger.py"))
            continue;
        if (!fits(frames, place->file, "*torch/distributed/distributed_c10d.py") &&
            !fits(frames, place->file, "*torch/distributed/rendezvous.py"))
            break;
        call = tg_frames_string(frames, place->function);
    }
    return call;
}

const char *tg_distributed_call(const struct tg_frames *frames, struct tg_places places)
{
    /* Native frames that have called back into Python, as DDP does for a hook, are not waiting. */
    size_t end_of_python = places.count;
    while (end_of_python > 0 && !tg_is_python_place(frames, &places.items[end_of_python - 1]))
        end_of_python--;
    const char *call = python_call(frames, (struct tg_places){places.items, end_of_python});
    for (size_t row = 0; !call && row < TG_COUNT(native_calls); row++)
        for (size_t i = end_of_python; !call && i < places.count; i++)
            if (fits(frames, places.items[i].function, native_calls[row].pattern))
                call = native_calls[row].call;
    return call;
}

const char *tg_distributed_call_of_rank(const struct tg_rank_state *state, bool in_main_process)
{
    const char *best = NULL;
    for (size_t i = 0; i < state->stacks.count && (!best || strcmp(best, SOME_OPERATION) == 0); i++) {
        const char *call = tg_distributed_call(&state->frames, tg_places_of_stack(state, i));
        if (call && (state->stacks.items[i].is_in_main_process != 0) == in_main_process)
            best = call;
    }
    return best;
}
