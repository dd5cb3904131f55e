/* What the parts that build the graph share. They take one rank's recording at a time. */
#ifndef TG_ANALYSIS_GRAPH_BUILDER_H
#define TG_ANALYSIS_GRAPH_BUILDER_H

#include "analysis/graph/graph.h"

/* How well a slice's name tells the user where time went. A slice hides those of a lower level inside it. */
enum tg_level {
    TG_LEVEL_NONE,
    TG_LEVEL_STEP,
    TG_LEVEL_CALL,
    TG_LEVEL_FUNCTION, /* a Python function of the program's own */
    TG_LEVEL_OPERATOR,
    TG_LEVEL_FRAMEWORK, /* a range that PyTorch or NCCL adds by itself */
    TG_LEVEL_RANGE,
    TG_LEVEL_APART, /* communication, and the tracer */
};

struct tg_slice {
    int64_t start, end;
    uint64_t launch_key; /* equal on GPU work and its call; 0 for none */
    int64_t step;
    const uint32_t *endpoints;
    float amount; /* a kernel's blocks, or a transfer's bytes */
    uint32_t activity, track;
    uint32_t endpoint_count;
    uint8_t kind, flags, level;
    bool completes; /* some operation */
    bool start_is_inferred;
};

struct tg_recorded_track {
    struct tg_track track;
    int64_t first_start;
    size_t slice_count;
    bool has_steps, has_ranges, posts, completes, launches, synchronises;
    bool serves_a_framework; /* what it completes are a process group's operations */
    uint32_t location;
};

/* A slice on a stream or a worker, and the call that asked for it. */
struct tg_task {
    const struct tg_slice *slice;
    uint32_t location;
    uint32_t caller; /* a location, or TG_NOWHERE */
    int64_t called_at, call_end;
};

struct tg_rank_recording {
    int rank;
    uint32_t number;
    int64_t begin;                    /* of its first location, but not before the end of MPI_Init */
    TG_ARRAY(struct tg_slice) slices; /* parents first */
    TG_ARRAY(struct tg_recorded_track) tracks;
    struct tg_map track_index;
    TG_ARRAY(struct tg_task) tasks; /* by start */
    const struct tg_task **by_end;
};

/* Ranks are read at the same time, so each has names of its own until it is added to the graph. */
struct tg_rank_recordings {
    TG_ARRAY(struct tg_rank_recording) each;
    struct tg_names names;
};

/* The call with which another rank came back into MPI, and so let an operation finish. */
struct tg_return {
    int64_t time;
    uint32_t point;
    bool is_needed;
};

/* What a completed side needed. */
struct tg_release {
    uint32_t late;    /* the side whose arrival was the last needed, or TG_NOWHERE */
    bool whole_match; /* it needed all of them */
    bool inferred;    /* the operation's meaning does not demand it, but the times show it */
    bool binding;     /* it cannot have ended before that, whatever the clocks say */
    struct tg_return peers_return;
};

struct tg_graph_builder {
    struct tg_job_graph *graph;
    struct tg_release *releases; /* by side */
};

/* releases.c */
int64_t tg_arrival(const struct tg_matching *matching, const struct tg_endpoint *endpoint);
/* MPI sends a small message at once, without asking the receiver. */
bool tg_is_eager(const struct tg_matching *matching, const struct tg_endpoint *send);
void tg_find_releases(struct tg_graph_builder *builder);

/* mpi_progress.c: once the releases are found. */
void tg_find_progress_waits(struct tg_graph_builder *builder);

/* recording.c */
bool tg_read_recordings(const struct tg_job_graph *graph, const struct tg_selection *selection, int rank,
                        struct tg_rank_recordings *recordings);
void tg_rank_recording_free(struct tg_rank_recording *recording);

/* async_messages.c */
void tg_shorten_async_messages(const struct tg_job_graph *graph, struct tg_rank_recording *recording);

/* locations.c: gives tracks their locations, and lists the tasks. */
void tg_assign_locations(struct tg_graph_builder *builder, struct tg_rank_recording *recording);

/* queues.c and hosts.c */
void tg_build_queues(struct tg_graph_builder *builder, const struct tg_rank_recording *recording);
void tg_build_host(struct tg_graph_builder *builder, const struct tg_rank_recording *recording,
                   uint32_t location);

/* inferred_waits.c: once every rank has its locations. */
void tg_infer_silent_waits(struct tg_job_graph *graph);

static inline const struct tg_endpoint *tg_endpoint_in(const struct tg_job_graph *graph,
                                                       const struct tg_slice *slice, uint32_t index)
{
    return &graph->matching->endpoints.items[slice->endpoints[index]];
}

static inline uint32_t tg_entry_point(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    return (uint32_t)(matching->endpoints.count + (size_t)(endpoint - matching->endpoints.items));
}

/* How many tasks have ended by this time. */
size_t tg_tasks_ended_by(const struct tg_rank_recording *recording, int64_t time);

/* waits.c */
struct tg_wait tg_wait_begin(const struct tg_job_graph *graph, int64_t begin);

enum tg_evidence {
    TG_RECORDED,
    TG_INFERRED,
};

/* Adds an edge to a point that is no operation's arrival. The wait is not released after `latest`. */
void tg_wait_add_edge(struct tg_job_graph *graph, struct tg_wait *wait, uint32_t location, int64_t time,
                      int64_t latest, enum tg_evidence evidence);

/* Notes the arrivals of the slice's operations, and gives the wait of those that it completes. */
struct tg_wait tg_wait_in_operations(struct tg_graph_builder *builder, const struct tg_slice *slice,
                                     uint32_t location);

/* Adds the edges of what another slice completes. */
void tg_wait_add_completions(struct tg_graph_builder *builder, struct tg_wait *wait,
                             const struct tg_slice *slice);

void tg_add_segment(struct tg_location *location, struct tg_segment segment);
uint32_t tg_index_of_step(struct tg_job_graph *graph, int64_t step);
struct tg_effort *tg_effort_for(struct tg_job_graph *graph, int rank, uint32_t activity);

#endif
