/* What stays in memory of one rank in one window, once its events are packed: enough to place it in the job,
 * and its communication. */
#ifndef TG_IMPORT_RECORDING_H
#define TG_IMPORT_RECORDING_H

#include "analysis/clocks/driver.h"
#include "core/notes.h"
#include "import/chrome/document.h"
#include "work/team.h"

/* A process group. With no runs, its members are not known yet. */
struct tg_group {
    uint64_t id;
    int64_t size; /* or TG_NONE */
    TG_ARRAY(struct tg_rank_range) ranges;
    uint8_t library;
    bool may_be_world;          /* if its size does not say otherwise */
    bool is_assumed;            /* taken for the world in a job that has smaller groups */
    bool titles_count_in_pairs; /* see tg_exchange's `place_in_title` */
    bool is_exported;           /* its id and sequence numbers are those of a trace of ours */
};

/* It stands for all the groups that no file names. The matching tells them apart by their times. */
static inline bool tg_group_is_unnamed(const struct tg_group *group)
{
    return group->library == TG_LIBRARY_UNKNOWN;
}

#define TG_NOT_ENTERED INT64_MIN /* As `entered`: the file has only the operation's completion. */
#define TG_NOT_LEFT INT64_MAX    /* As `left`: the file has only the operation's post. */

/* One rank's side of a collective or a message. */
struct tg_file_operation {
    int64_t posted, entered, left;
    int64_t bytes, step;
    int64_t number;                          /* the file's own sequence number, or TG_NONE */
    int64_t sequence;                        /* equal on the sides that belong together */
    int64_t posting_event, completing_event; /* among the held events, or TG_NONE */
    uint32_t group;                          /* the recording's, and later the job's */
    int32_t peer, tag;
    /* The rank's own number in a title such as nccl:send 0->1, if the peer is from there, or TG_NONE. Where
     * PyTorch makes a communicator for each pair, a title counts within the pair, and not within the group.
     */
    int32_t comm_rank_in_title;
    uint8_t kind;
    bool on_host;
    bool peer_is_comm_rank; /* in the group, until its members are known */
};

struct tg_recording {
    const char *path;
    int64_t rank, world_size, iteration; /* or TG_NONE */
    int32_t window;
    int64_t stepping_process;
    int64_t base; /* added to every time here, gives the file's clock */
    int64_t begin, end, first_step, last_step;
    int64_t events, lost[TG_LOSS_COUNT];
    int64_t dependent_events; /* that an execution trace knows */
    bool has_base, is_cut;
    char host[sizeof((struct tg_rank_note *)0)->host];
    TG_ARRAY(struct tg_device_note) devices;

    /* In the job's scratch file. Events that may communicate are held as plain batches, to be packed once
     * their operations are paired. */
    TG_ARRAY(struct tg_scratch_extent) packets, held;
    TG_ARRAY(struct tg_group) groups;
    struct tg_map group_index; /* only while its file is read */
    TG_ARRAY(struct tg_file_operation) operations;
    TG_ARRAY(struct tg_offset_estimate) clock;
};

struct tg_recording_list {
    struct tg_recording *items;
    size_t count, capacity;
};

struct tg_job {
    struct tg_scratch scratch;
    struct tg_recording_list recordings; /* once laid out, by window and then by rank */
    TG_ARRAY(struct tg_group) groups;
    int64_t world_size;
    int32_t window_count;
};

#endif
