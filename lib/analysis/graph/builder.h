/* What the parts that build the graph share. They take one rank's recording at a time. */
#ifndef TG_ANALYSIS_GRAPH_BUILDER_H
#define TG_ANALYSIS_GRAPH_BUILDER_H

#include "analysis/graph/graph.h"

/* How well a slice's name tells the user where time went. A slice hides those of a lower level inside it. */
enum tg_level {
    TG_LEVEL_NONE,
    TG_LEVEL_STEP,
    TG_LEVEL_CALL,
    TG_LEVEL_OPERATOR,
    TG_LEVEL_FRAMEWORK, /* a range that PyTorch or NCCL adds by itself */
    TG_LEVEL_RANGE,
    TG_LEVEL_APART, /* communication, and the tracer */
};

struct tg_slice {
    int64_t start, end;
    uint64_t launch_key; /* equal on GPU work and its call; 0 for none */
    uint32_t activity, step, track;
    uint32_t first_row, row_count; /* in the matching's `side_of_row` */
    uint8_t kind, flags, level;
    bool completes; /* some operation */
};

struct tg_recorded_track {
    struct tg_track track;
    int64_t first_start;
    size_t slice_count;
    bool has_steps, has_ranges, posts, completes, launches, synchronises;
    bool serves_a_framework; /* what it completes are a process group's operations */
    uint32_t actor;
};

/* A slice on a stream or a worker, and the call that asked for it. */
struct tg_task {
    const struct tg_slice *slice;
    uint32_t actor;
    uint32_t caller; /* an actor, or TG_NOWHERE */
    int64_t called_at, call_end;
};

struct tg_rank_recording {
    int rank;
    uint32_t number;
    int64_t begin;                    /* of its first actor, but not before the end of MPI_Init */
    TG_ARRAY(struct tg_slice) slices; /* parents first */
    TG_ARRAY(struct tg_recorded_track) tracks;
    struct tg_map track_index;
    TG_ARRAY(struct tg_task) tasks; /* by start */
    const struct tg_task **by_end;
};

struct tg_rank_recordings {
    struct tg_rank_recording *items;
    size_t count, capacity;
};

/* What a completed side needed. */
struct tg_release {
    uint32_t late;    /* the side whose arrival was the last needed, or TG_NOWHERE */
    bool whole_match; /* it needed all of them */
    bool binding;     /* it cannot have ended before that, whatever the clocks say */
};

struct tg_graph_builder {
    struct tg_job_graph *graph;
    struct tg_release *releases; /* by side */
};

/* releases.c */
int64_t tg_arrival(const struct tg_matching *matching, const struct tg_side *side);
void tg_find_releases(struct tg_graph_builder *builder);

/* recording.c */
bool tg_read_recordings(struct tg_job_graph *graph, const struct tg_selection *selection, int rank,
                        struct tg_rank_recordings *recordings);
void tg_rank_recording_free(struct tg_rank_recording *recording);

/* actors.c: gives tracks their actors, and lists the tasks. */
void tg_cast_actors(struct tg_graph_builder *builder, struct tg_rank_recording *recording);

/* queues.c and hosts.c */
void tg_build_queues(struct tg_graph_builder *builder, const struct tg_rank_recording *recording);
void tg_build_host(struct tg_graph_builder *builder, const struct tg_rank_recording *recording,
                   uint32_t actor);

/* silences.c: once every rank has its actors. */
void tg_join_silences(struct tg_job_graph *graph);

/* How many tasks have ended by this time. */
size_t tg_tasks_ended_by(const struct tg_rank_recording *recording, int64_t time);

/* joins.c */
struct tg_join tg_join_begin(const struct tg_job_graph *graph, int64_t begin);

/* Adds a need of this rank's own. The join is not released after `latest`. */
void tg_join_need(struct tg_job_graph *graph, struct tg_join *join, uint32_t actor, int64_t time,
                  int64_t latest);

/* Notes the arrivals of the slice's operations, and gives the join of those that it completes. */
struct tg_join tg_join_operations(struct tg_graph_builder *builder, const struct tg_slice *slice,
                                  uint32_t actor);

/* Adds the needs of what another slice completes. */
void tg_join_completions(struct tg_graph_builder *builder, struct tg_join *join,
                         const struct tg_slice *slice);

void tg_add_stretch(struct tg_actor *actor, struct tg_stretch stretch);
struct tg_effort *tg_effort_for(struct tg_job_graph *graph, int rank, uint32_t activity);

#endif
