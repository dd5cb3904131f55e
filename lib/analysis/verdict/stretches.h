/* Divides a run without steps into stretches, in each of which all ranks do the same part of the program. A
 * stretch ends at each blocking collective of all ranks. Between two of those, it also ends wherever the
 * ranks' operations begin to repeat themselves.
 *
 *     rank 0   [ send recv ][ send recv ][ send recv  allreduce ][ send recv ] ...
 *     rank 1   [ recv send ][ recv send ][ recv send  allreduce ][ recv send ] ...
 *
 * In a long run, short stretches are merged to bound the memory. The same pass finds the main loop, by which
 * rounds.h groups the stretches. A tg_periods owns both. */
#ifndef TG_ANALYSIS_VERDICT_STRETCHES_H
#define TG_ANALYSIS_VERDICT_STRETCHES_H

#include "analysis/verdict/main_loop.h"

struct tg_stretch {
    struct tg_interval extent; /* from its first start to its last end, over all ranks */
    int64_t repeats;           /* how many of the program's repetitions were merged into it */
};

struct tg_stretches {
    TG_ARRAY(struct tg_stretch) each;
    struct tg_main_loop loop;
    int world_size;
    struct tg_stretch_ends {
        int64_t *items;
        size_t count, capacity;
    } * ends; /* by rank: when each stretch but the last ends */
};

/* Takes a zeroed struct, which needs tg_stretches_free even after a failure. */
bool tg_find_stretches(struct tg_stretches *stretches, const struct tg_trace *trace,
                       const struct tg_selection *selection);
void tg_stretches_free(struct tg_stretches *stretches);

static inline size_t tg_stretch_at(const struct tg_stretches *stretches, int rank, int64_t time)
{
    return tg_count_up_to(stretches->ends[rank].items, stretches->ends[rank].count, sizeof(int64_t), 0, time);
}

/* Whether all members wait for each other in this operation, and its sequence number identifies it on all of
 * them. */
static inline bool tg_is_numbered_collective(const struct tg_batch *batch,
                                             const struct tg_operation *operation)
{
    return tg_operation_pattern(operation->kind) == TG_PATTERN_ALL &&
           tg_operation_class(operation->kind) == TG_CLASS_COLLECTIVE && operation->sequence != TG_NONE &&
           batch->communicators.items[operation->communicator].library != TG_LIBRARY_UNKNOWN;
}

/* The key is equal on all members of a numbered collective. */
static inline uint64_t tg_collective_key(const struct tg_batch *batch, const struct tg_operation *operation)
{
    return tg_hash_mix(batch->communicators.items[operation->communicator].id, (uint64_t)operation->sequence);
}

#endif
