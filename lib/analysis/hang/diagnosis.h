/* From the states of all ranks to who waits for whom. */
#ifndef TG_ANALYSIS_HANG_DIAGNOSIS_H
#define TG_ANALYSIS_HANG_DIAGNOSIS_H

#include "analysis/hang/snapshot.h"

struct tg_rank_list {
    int *items;
    size_t count, capacity;
};

/* Those members that made one call where all should have. */
struct tg_variant {
    struct tg_collective collective;
    struct tg_rank_list ranks;
};

struct tg_member_state {
    int rank;
    const struct tg_comm_state *state;
};

struct tg_hung_comm {
    uint64_t id;
    bool is_nccl;
    int unknown_members;                     /* NCCL's places that no state claims */
    struct tg_rank_list members;             /* rising; listed only once something waits in it */
    TG_ARRAY(struct tg_member_state) states; /* by rank */
    int64_t mismatched_sequence;             /* the earliest, or TG_NONE */
    TG_ARRAY(struct tg_variant) variants;    /* of that sequence, the commonest first */
};

/* An operation that does not complete. */
struct tg_blockage {
    uint16_t call;
    uint8_t kind;
    struct tg_hung_comm *communicator; /* NULL if it is unknown */
    int64_t sequence;                  /* TG_NONE for a message, or if it is unknown */
    int32_t peer, tag;
    int64_t silent_for;                   /* the longest of those who wait */
    struct tg_rank_list waiting, missing; /* rising */
    bool needs_all_missing;               /* no other arrival would release them */
    bool is_mismatched, is_cause; /* the latter: it awaits a rank that waits for nobody, or is a cycle's */
};

struct tg_diagnosis {
    const struct tg_snapshot *snapshot;
    TG_ARRAY(struct tg_hung_comm *) communicators;
    TG_ARRAY(struct tg_blockage) blockages; /* the nearest to the cause first */
    TG_ARRAY(struct tg_rank_list) cycles;   /* each rank waits for the next, and the last for the first */
    struct tg_rank_list culprits;           /* awaited, and waiting for nobody */
    bool *is_waiting, *is_missing;          /* by rank */
};

/* For how long an operation must have stood still on this rank to count. */
int64_t tg_hang_threshold(const struct tg_rank_state *state);

void tg_diagnosis_free(struct tg_diagnosis *diagnosis);

#endif
