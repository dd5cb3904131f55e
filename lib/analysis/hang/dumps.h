/* What PyTorch's Flight Recorder dumps say of a job. import/flight_recorder fills it, and a snapshot owns it.
 *
 *     tg_dumps
 *       ranks[]            for each rank: whether it has a dump, and its memberships
 *         memberships[]    for each of its process groups: how far the rank has come in the collectives
 *           channels[]     for each peer and direction: how far it has come in the messages
 *       groups[]           for each process group: its members, and pointers to their memberships
 *
 * Only what lies near the first unfinished operations is kept, so the size does not grow with the dumps'.
 * Sequence numbers are PyTorch's, and count from 1. */
#ifndef TG_ANALYSIS_HANG_DUMPS_H
#define TG_ANALYSIS_HANG_DUMPS_H

#include "analysis/hang/state.h"

#define TG_OTHER_COLLECTIVE TG_NEIGHBOR_EXCHANGE /* Nothing is known of this kind's pattern. */

struct tg_rank_list {
    int *items;
    size_t count, capacity;
};

enum tg_dumped_state {
    TG_DUMPED_ISSUED,
    TG_DUMPED_STARTED, /* Only a job with TORCH_NCCL_ENABLE_TIMING tells this from the first. */
    TG_DUMPED_ENDED,   /* It has finished or failed. Some backends do not say which. */
    TG_DUMPED_FINISHED,
};

struct tg_dumped_call {
    int64_t sequence;
    int64_t elements;    /* It is TG_NONE, and `type` is unused, where the members' inputs may differ. */
    uint32_t name, type; /* These are ids in the dumps' `names`. */
    uint8_t kind, state;
};

/* The collectives of a group run in turn, and so do the messages of a channel. This is the first of such a
 * queue that the rank has not finished. */
struct tg_queue_head {
    bool exists;
    int64_t record; /* This is its place among all that the rank has issued. */
    struct tg_dumped_call call;
};

struct tg_dumped_channel {
    int peer;     /* This is a rank of the job, or TG_NONE if it may be any. */
    uint8_t kind; /* This is TG_SEND or TG_RECEIVE. */
    int64_t issued, finished;
    int64_t abandoned_at; /* A message timed out then, and the rank went on. It is 0 if none did. */
    struct tg_queue_head head;
};

/* A row of `pg_status`. It counts collectives only in a group without messages. */
struct tg_group_status {
    int64_t enqueued, completed;
};

/* When a rank issued a group's collectives, by its own clock. All is 0 if its dump does not tell. */
struct tg_dumped_span {
    int64_t first_sequence, first_issued_at;
    int64_t deadline; /* The last collective had ended or timed out by then. */
};

struct tg_dumped_member {
    int rank;
    struct tg_dumped_group *group;
    int64_t issued; /* This is the last collective that the rank has issued, or TG_NONE if that is unknown. */
    int64_t finished;
    int64_t joined; /* It has finished this collective, which it could not have without every member. */
    /* The rank has gone on after a timeout of these collectives. All three are 0 if there is none. */
    int64_t first_abandoned, last_abandoned, abandoned_at;
    int64_t id; /* This is `pg_id`, which counts the groups that the process has made, or TG_NONE. */
    struct tg_dumped_span span;
    struct tg_queue_head head;
    TG_ARRAY(struct tg_dumped_call) calls;       /* They are the collectives around the head. */
    TG_ARRAY(struct tg_dumped_channel) channels; /* They are sorted by tg_compare_channels. */
    bool has_entries, has_status;
    struct tg_group_status status;
};

struct tg_dumped_group {
    char name[TG_LIVE_NAME_SIZE], description[TG_LIVE_NAME_SIZE];
    struct tg_rank_list listed;  /* This is the order of `pg_config`. It is empty if that lacks the group. */
    struct tg_rank_list members; /* They are sorted. */
    bool may_have_more_members;
    TG_ARRAY(struct tg_dumped_member *) memberships; /* They are sorted by rank. */
    int64_t most_issued, most_finished;
    int64_t joined;        /* This collective has finished, and could not have without every member. */
    int64_t status_offset; /* The counts of `pg_status` exceed the sequence numbers by this much. */
    bool is_of_gloo, has_messages;
    bool is_miscounted; /* Messages have used up sequence numbers, so the members' numbers do not compare. */
};

enum tg_dump_state {
    TG_DUMP_ABSENT, /* There is no file, or an empty one. */
    TG_DUMP_UNREADABLE,
    TG_DUMP_STALE, /* The file is left from an earlier run. */
    TG_DUMP_READ,
};

struct tg_dumped_rank {
    enum tg_dump_state state;
    TG_ARRAY(struct tg_dumped_member) memberships;
    TG_ARRAY(struct tg_group_status) loose_statuses; /* It is unknown which groups these rows are of. */
    bool has_all_entries;                            /* None was overwritten or left out. */
    bool has_statuses;
    bool has_restarted;     /* It has destroyed its groups, and made new ones with the same names. */
    int64_t last_issued_at; /* This is the time of its last entry, or 0. */
    int64_t last_active_at; /* It last issued or finished an operation then. */
    bool may_wait;          /* The rank may be in an operation that its entries do not show as unfinished. */
    int64_t last_finished;  /* This is the record of the latest operation that has finished, or TG_NONE. */

    /* The rank is shown by the operation that it waits in, or else by the last one that it issued. */
    const struct tg_dumped_group *shown_group; /* It is NULL if the dump has no entries. */
    struct tg_dumped_call shown_call;
    int shown_peer;
};

struct tg_dumps {
    TG_ARRAY(struct tg_dumped_rank) ranks;
    TG_ARRAY(struct tg_dumped_group *) groups;
    struct tg_names names;
    bool has_rejected_files; /* A file that was not used may be the dump of a rank that seems to have none. */
};

bool tg_is_dumped_message(const struct tg_dumped_call *call);

/* Whether it is the group of all ranks. */
bool tg_is_default_group(const struct tg_dumped_group *group);

/* Whether no member can finish the collective before all have started it. */
bool tg_needs_all_members(const struct tg_dumped_call *call);

/* Whether two members may make these calls in one collective. */
bool tg_calls_agree(const struct tg_dumped_call *a, const struct tg_dumped_call *b);

/* Each of these returns NULL if there is none, or if it is given NULL. */
const struct tg_dumped_call *tg_call_at(const struct tg_dumped_member *membership, int64_t sequence);
const struct tg_dumped_channel *tg_channel_to(const struct tg_dumped_member *membership, int peer,
                                              uint8_t kind);
const struct tg_dumped_member *tg_membership_of(const struct tg_dumped_group *group, int rank);

int tg_compare_channels(const void *a, const void *b);

void tg_dumped_rank_free(struct tg_dumped_rank *rank);

/* Accepts NULL. */
void tg_dumps_free(struct tg_dumps *dumps);

#endif
