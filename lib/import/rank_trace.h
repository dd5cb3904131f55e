/* What an import keeps in memory: the job, which is made of rank traces.
 *
 * A rank trace is what one file holds of one rank, and becomes that rank's share of one window. Its events
 * are in the scratch file. Memory holds enough to find its rank and window, and all its communication:
 *
 *   tg_job
 *     rank_traces[]
 *       packets[]      extents of the scratch file: events that are ready to be stored
 *       held[]         extents too: events that may communicate, held until their operations are matched
 *       operations[]   each names its held events by their number, and its group by its index
 *       groups[]       until tg_merge_groups makes the job's groups of them
 *     groups[]
 *
 * The job owns all of this but the paths. */
#ifndef TG_IMPORT_RANK_TRACE_H
#define TG_IMPORT_RANK_TRACE_H

#include "analysis/clocks/driver.h"
#include "core/batch.h"
#include "core/map.h"
#include "core/notes.h"
#include "import/scratch.h"

/* Why an event was dropped. */
enum tg_loss {
    TG_LOSS_NO_TIME,
    TG_LOSS_BACKWARDS,
    TG_LOSS_NO_BEGIN,
    TG_LOSS_PHASE,
    TG_LOSS_COUNT,
};

const char *tg_loss_reason(enum tg_loss loss);

/* A process group, which is stored as a communicator. While `rank_ranges` is empty, its members are unknown.
 */
struct tg_group {
    uint64_t id;  /* It is equal in the files of all members. */
    int64_t size; /* or TG_NONE */
    TG_ARRAY(struct tg_rank_range) rank_ranges;
    uint32_t place_plus_one; /* The rank's own rank in the group is one less. It is 0 if that is unknown. */
    uint8_t library;
    bool may_be_world;          /* If no file lists its members and its size allows it, they are all ranks. */
    bool is_assumed;            /* It is taken for all ranks, although the job has smaller groups. */
    bool titles_count_in_pairs; /* See `comm_rank_in_title` below. */
    bool is_of_users;           /* No file lists its members, so they are the ranks that use it. */
    bool order_is_assumed;      /* Those are taken to be in the order of their ranks. */
    bool is_exported;           /* Its id and sequence numbers come from a trace of ours, and are kept. */
};

/* The unnamed group stands for all groups that no file names. The analysis tells them apart by time. */
static inline bool tg_group_is_unnamed(const struct tg_group *group)
{
    return group->library == TG_LIBRARY_UNKNOWN;
}

#define TG_NOT_ENTERED INT64_MIN /* As `entered`: the file has only the operation's completion. */
#define TG_NOT_LEFT INT64_MAX    /* As `left`: the file has only the operation's post. */

/* This says what a file means by an operation's bytes. */
enum tg_sizing {
    TG_SIZE_AS_STORED,
    TG_SIZE_FOR_EACH_MEMBER,
    TG_SIZE_OF_BUFFER, /* It is a receive, and the message may be smaller. */
};

/* One rank's endpoint of a collective or a message, as its file has it. */
struct tg_file_operation {
    int64_t posted;        /* The program asked for the operation at this time. */
    int64_t entered, left; /* The rank carried it out between these times. */
    int64_t bytes, step;
    int64_t number;                          /* This is the file's own sequence number, or TG_NONE. */
    int64_t sequence;                        /* Alignment sets it, to one value for all matched endpoints. */
    int64_t posting_event, completing_event; /* These are numbers of held events, or TG_NONE. */
    uint32_t group;                          /* It indexes the rank trace's groups, and later the job's. */
    int32_t peer, tag;                       /* The peer is the root for a collective. */
    /* If the peer comes from a title such as "nccl:send 0->1", this is the rank's own number there; otherwise
     * it is TG_NONE. Where PyTorch makes a communicator for each pair of ranks, a title counts within the
     * pair, and not within the group. */
    int32_t comm_rank_in_title;
    uint8_t kind, sizing;
    bool on_host;
    bool peer_is_comm_rank; /* `peer` is a rank in the group, until tg_merge_groups translates it. */
};

/* Returns a file's number as an operation holds it, or TG_NONE if it can be neither a rank nor a tag. */
static inline int32_t tg_rank_or_tag(int64_t value)
{
    return value >= 0 && value <= INT32_MAX ? (int32_t)value : TG_NONE;
}

/* Returns the operation that one held event both posts and completes, with no size, peer, tag or number. */
struct tg_file_operation tg_blocking_operation(enum tg_operation_kind kind, uint32_t group,
                                               const struct tg_event *event, int64_t event_number);

/* Takes a rank trace's batches in place of the scratch file. A batch lasts only for the call, and its times
 * plus `base` are on the file's clock. */
struct tg_batch_sink {
    void (*take)(void *context, const struct tg_batch *batch, int64_t base);
    void *context;
};

struct tg_rank_trace {
    const char *path;
    int64_t rank, world_size, iteration, replica; /* or TG_NONE */
    /* These serve where the rank is unknown. Ranks are given in the order of the nodes, and one worker's rank
     * traces share one. If `worker` is 0, the file's name tells it. */
    int64_t node;
    uint64_t worker;
    int32_t window;
    int64_t stepping_process; /* This process counted the steps. */
    int64_t base;             /* A time of the rank trace plus this is a time on the file's clock. */
    int64_t begin, end, first_step, last_step;
    int64_t events, lost[TG_LOSS_COUNT];
    bool has_base, has_gpu_work;
    bool lacks_some_mpi_calls;
    bool is_guessed;   /* Its rank was chosen only by the order of the files' names. */
    bool is_truncated; /* The file ends too soon. */
    char host[sizeof((struct tg_rank_note *)0)->host];
    TG_ARRAY(struct tg_device_note) devices;

    TG_ARRAY(struct tg_scratch_extent) packets, held;
    TG_ARRAY(struct tg_group) groups;
    struct tg_map group_index;                     /* It exists only while the file is read. */
    TG_ARRAY(struct tg_file_operation) operations; /* in the order of their posts */
    TG_ARRAY(struct tg_offset_estimate) clock;     /* These become the rank's clock samples. */
};

/* Puts the operations in the order of their posts. Those that were posted together keep their order. */
void tg_sort_operations(struct tg_rank_trace *rank_trace);

struct tg_rank_trace_list {
    struct tg_rank_trace *items;
    size_t count, capacity;
};

void tg_rank_traces_free(struct tg_rank_trace_list *rank_traces);

struct tg_job {
    struct tg_scratch scratch;
    const char *step_range;                /* as in tg_import_task */
    struct tg_rank_trace_list rank_traces; /* After tg_lay_out they are sorted by window, and then by rank. */
    TG_ARRAY(struct tg_group) groups;
    int64_t world_size;
    int32_t window_count;
};

#endif
