/* Divides a run without steps into rounds, in each of which all ranks do the same part of the program. A
 * round ends at each blocking collective of all ranks. Between two of those, it also ends wherever the ranks'
 * operations begin to repeat themselves.
 *
 *     rank 0   [ send recv ][ send recv ][ send recv  allreduce ][ send recv ] ...
 *     rank 1   [ recv send ][ recv send ][ recv send  allreduce ][ recv send ] ...
 *
 * In a long run, short rounds are merged to bound the memory. A tg_periods owns the rounds. */
#ifndef TG_ANALYSIS_VERDICT_ROUNDS_H
#define TG_ANALYSIS_VERDICT_ROUNDS_H

#include "store/cursor.h"

struct tg_round {
    struct tg_interval extent; /* from its first start to its last end, over all ranks */
    int64_t repeats;           /* how many of the program's repetitions were merged into it */
};

struct tg_rounds {
    TG_ARRAY(struct tg_round) each;
    int world_size;
    struct tg_round_ends {
        int64_t *items;
        size_t count, capacity;
    } * ends; /* by rank: when each round but the last ends */
};

/* Takes a zeroed struct, which needs tg_rounds_free even after a failure. */
bool tg_find_rounds(struct tg_rounds *rounds, const struct tg_trace *trace,
                    const struct tg_selection *selection);
void tg_rounds_free(struct tg_rounds *rounds);

static inline size_t tg_round_at(const struct tg_rounds *rounds, int rank, int64_t time)
{
    return tg_count_up_to(rounds->ends[rank].items, rounds->ends[rank].count, sizeof(int64_t), 0, time);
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
