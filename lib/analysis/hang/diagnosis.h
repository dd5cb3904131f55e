/* The diagnosis of a hang, which diagnose.h makes and lib/report/hang prints. It owns its lists and
 * communicators, and points into its snapshot. */
#ifndef TG_ANALYSIS_HANG_DIAGNOSIS_H
#define TG_ANALYSIS_HANG_DIAGNOSIS_H

#include "analysis/hang/snapshot.h"

/* Where members disagree on a collective, a variant is one form of the call with the ranks that made it. */
struct tg_variant {
    struct tg_collective collective;
    struct tg_rank_list ranks;
    const struct tg_dumped_call *dumped; /* For Flight Recorder dumps, this stands in for `collective`. */
};

struct tg_member_state {
    int rank;
    const struct tg_comm_state *state;
};

/* A communicator as all its members see it. */
struct tg_hung_comm {
    uint64_t id;
    bool is_nccl;
    int unknown_members; /* This many members of an NCCL communicator could not be identified. */
    /* They are sorted. For MPI they are listed only if a rank waits in the communicator. */
    struct tg_rank_list members;
    TG_ARRAY(struct tg_member_state) states; /* They are sorted by rank. */
    int64_t mismatched_sequence;             /* This is the first collective with a mismatch, or TG_NONE. */
    TG_ARRAY(struct tg_variant) variants;    /* They are those of that collective, the commonest first. */
    const struct tg_dumped_group
        *group; /* For Flight Recorder dumps, this stands in for `id` and `states`. */
};

/* A blockage is an operation that does not complete, with the ranks that wait in it and those that are
 * missing. */
struct tg_blockage {
    uint16_t call;
    uint8_t kind;
    struct tg_hung_comm *communicator; /* It is NULL if it is unknown. */
    int64_t sequence;                  /* It is TG_NONE for a message, and if it is unknown. */
    int32_t peer, tag;
    int64_t silent_for;                   /* This is the longest time that any rank has waited. */
    struct tg_rank_list waiting, missing; /* Both are sorted. */
    struct tg_rank_list frozen;           /* These members have come to the collective, and are frozen. */
    bool needs_all_missing; /* It is certain that only the missing ranks can release the waiting ones. */
    bool is_mismatched;     /* The members disagree on this collective, or on an earlier one. */
    bool is_cause;          /* Its missing ranks wait for nobody, or it is part of a cycle. */
    /* Where the ranks' stacks show the operation, in place of their live states, this is its name. */
    const char *inferred_call;
    const char
        *dumped_call;   /* This is its name in Flight Recorder dumps, which leave `silent_for` TG_NONE. */
    bool is_queued;     /* Its waiting ranks have issued it, but an earlier operation holds them up. */
    bool may_lack_more; /* The dumps do not tell of every rank whether it has come. */
    struct tg_rank_list gone; /* The dumps show that these members came, and went on after a timeout. */
};

/* Why Flight Recorder dumps do not suffice to blame or to clear a rank. */
enum tg_doubt {
    TG_NO_DOUBT,
    TG_DOUBT_NO_DUMP,
    TG_DOUBT_UNREADABLE_DUMP,
    TG_DOUBT_STALE_DUMP,
    TG_DOUBT_OLDER_DUMP,
    TG_DOUBT_BEHIND,
    TG_DOUBT_NOT_PLACED,
    TG_DOUBT_HIDDEN_WAIT,
    TG_DOUBT_MOST_ARE_IDLE,
    TG_DOUBT_NO_WITNESS,
    TG_DOUBT_LEFT_BEHIND,
    TG_DOUBT_ASYNCHRONOUS,
    TG_DOUBT_COUNT,
};

struct tg_diagnosis {
    const struct tg_snapshot *snapshot;
    TG_ARRAY(struct tg_hung_comm *) communicators;
    TG_ARRAY(struct tg_blockage) blockages; /* The one that is nearest to the cause comes first. */
    TG_ARRAY(struct tg_rank_list) cycles;   /* Each rank waits for the next, and the last for the first. */
    struct tg_rank_list culprits;           /* These ranks are awaited, and wait for nobody. */
    struct tg_rank_list in_passing_waits;   /* Their stacks show a wait that does not count as stuck yet. */
    struct tg_rank_list undecided;          /* The stacks or the dumps do not tell whether these wait. */
    bool *is_waiting, *is_missing;          /* The index is a rank. */
    uint8_t *freezes;                       /* Each rank's enum tg_freeze. A frozen rank waits for nobody. */
    uint8_t *doubts;                        /* Each rank's enum tg_doubt. */
};

/* Returns how long an operation must have stood still on this rank to count as stuck. */
int64_t tg_hang_threshold(const struct tg_rank_state *state);

/* Whether every rank has a state, and each state has all of its rank's threads and communicators. */
bool tg_sees_all(const struct tg_snapshot *snapshot);

void tg_blockage_free(struct tg_blockage *blockage);
void tg_diagnosis_free(struct tg_diagnosis *diagnosis);

#endif
