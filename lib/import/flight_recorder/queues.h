/* Reduces the entries of one dump, as they arrive, to the heads of its queues (analysis/hang/dumps.h).
 *
 * NCCL's backend records a batch, such as batch_isend_irecv's, as members that never change their state and a
 * closing entry that does. So an entry is held back until the next one of its group shows which it is. A dump
 * of only the active entries keeps the members of finished batches, and lacks their closing entries.
 *
 * An operation that has timed out stays unfinished in the dump. The rank has abandoned it if it has finished
 * another that it issued after the timeout. */
#ifndef TG_IMPORT_FLIGHT_RECORDER_QUEUES_H
#define TG_IMPORT_FLIGHT_RECORDER_QUEUES_H

#include "import/flight_recorder/entry.h"

/* An entry that outlives its dict. It holds a reference to its frames. */
struct tg_kept_entry {
    struct tg_queue_head head;
    int peer;
    struct tg_value frames;
    int64_t deadline;
};

struct tg_channel_queue {
    struct tg_dumped_channel channel; /* Its peer is still a rank of the group. */
    /* `lone` is the first message that may be all that is left of a finished batch. `first` is none such. */
    struct tg_kept_entry first, lone;
    int64_t deadline; /* All its unfinished messages have timed out by then. */
};

struct tg_group_queues {
    char name[TG_LIVE_NAME_SIZE], description[TG_LIVE_NAME_SIZE];
    struct tg_dumped_member membership;
    struct tg_kept_entry first;
    TG_ARRAY(struct tg_channel_queue) channels;
    TG_ARRAY(struct tg_kept_entry) held;
    int64_t held_p2p_sequence, last_op_id;
    int64_t first_record, last_record;
    int64_t deadline, last_unfinished; /* The collectives up to this one have timed out by then. */
    bool is_replaced;                  /* A later group has its name. */
    bool is_of_gloo, has_gap_after_held, has_batches, has_messages, is_miscounted;
};

/* The caller sets `values`, and zeroes the rest. */
struct tg_queues {
    struct tg_values *values;
    TG_ARRAY(struct tg_group_queues) groups;
    struct tg_map groups_by_name, groups_by_id, channels_by_key;
    int64_t finished_before; /* The operation before this record is the latest that has finished. */
    int64_t last_issued_at, last_finished_at;
    int64_t went_on_at;    /* The latest operation that has finished was issued then. */
    int64_t first_live_id; /* The groups with lower ids were destroyed. restarts.h sets it. */
    struct tg_kept_entry last;
    size_t last_group;
    bool has_gaps, has_finished_entries;
    bool hides_messages; /* The rank has sent or received without a record of it. */
};

/* Returns the queues of the latest group of this name, which are added if there is none. The pointer is valid
 * until the next call. */
struct tg_group_queues *tg_queues_of_group(struct tg_queues *queues, const char *name);

void tg_queues_add(struct tg_queues *queues, const struct tg_entry *entry);

/* Decides on the entries that are still held. The group's status must be set by now. Afterwards each
 * channel's head is in `first`. */
void tg_queues_finish(struct tg_queues *queues, struct tg_group_queues *group);

/* Leaves only the group's name, as if it had no entries. */
void tg_queues_forget(struct tg_queues *queues, struct tg_group_queues *group);

void tg_queues_free(struct tg_queues *queues);

#endif
