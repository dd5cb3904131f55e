/* Reads one rank's events as slices, from which its part of the graph is built. A recording is an unbroken
 * time of tracing: one window, or all windows if there are no gaps between them. build.c owns the recordings,
 * and frees each rank's as soon as the graph has that rank. */
#ifndef TG_ANALYSIS_GRAPH_RECORDING_H
#define TG_ANALYSIS_GRAPH_RECORDING_H

#include "analysis/edges/recorded_waits.h"
#include "analysis/graph/graph.h"

/* A slice's priority is a number that says how well its name tells the user where time went. A slice hides
 * those of a lower priority inside it. */
#define TG_PRIORITY_NONE 0
#define TG_PRIORITY_STEP 1
#define TG_PRIORITY_CALL 2     /* A call of a library, or a phase of a training step. */
#define TG_PRIORITY_FUNCTION 3 /* A Python function of the program's own. */
#define TG_PRIORITY_OPERATOR 4
#define TG_PRIORITY_FRAMEWORK 5 /* A range that PyTorch or NCCL adds by itself. */
#define TG_PRIORITY_RANGE 6
#define TG_PRIORITY_TOP 7 /* Communication and the tracer's own work, which nothing hides. */

/* A slice is an event that has a duration, here with what the graph needs of it. */
struct tg_slice {
    int64_t start, end;
    int64_t order; /* GPU work has that of the call that launched it (edges/commands.h). */
    int64_t step;
    const uint32_t *endpoints; /* Those of its operations. The matching owns the array. */
    uint32_t endpoint_count;
    float amount; /* A kernel's blocks, or a transfer's bytes. */
    uint32_t activity, track;
    uint8_t kind, flags, priority;
    bool completes; /* It completes at least one operation. */
    bool start_is_inferred, follows_unrecorded_work;
    bool awaits_gloo : 1, awaits_loader : 1, is_computing_phase : 1;
};

struct tg_recorded_track {
    struct tg_track track;
    int64_t first_start;
    size_t slice_count;
    bool has_steps, has_ranges, posts, completes, calls_nccl, synchronises;
    bool launches;            /* It launches kernels, or another thread does so for it. */
    bool serves_a_framework;  /* It completes operations of a process group. */
    bool serves_a_controller; /* It pauses between tasks (pauses.h). */
    uint32_t location;
};

/* A queued slice is a slice on a stream or a worker thread, together with the call that asked for it. */
struct tg_queued_slice {
    const struct tg_slice *slice;
    uint32_t location;
    uint32_t caller; /* The location that made the call, or TG_NOWHERE. */
    int64_t called_at, call_end;
    const struct tg_queued_slice *next_of_caller;
};

/* A rank may have a location for each of thousands of short-lived threads, so each has its own lists. */
struct tg_location_lists {
    const struct tg_slice *slices;
    const struct tg_queued_slice *queued_slices; /* Those that it has asked for. */
};

struct tg_rank_recording {
    int rank;
    uint32_t number;
    int64_t begin;  /* The begin of its first location, but not before the end of MPI_Init. */
    bool is_cut;    /* It begins with the selected time, in which the rank may have worked before its first
                       event. */
    int32_t window; /* That of its first event. */
    TG_ARRAY(struct tg_slice) slices; /* They are sorted by start, with parents before their children. */
    TG_ARRAY(struct tg_recorded_track) tracks;
    struct tg_map track_index;
    struct tg_rank_recordings *all; /* Those of its rank. */

    /* locations.c fills the rest. */
    TG_ARRAY(struct tg_queued_slice) queued_slices; /* They are sorted by start. */
    const struct tg_queued_slice **by_end;
    size_t first_location;
    struct tg_location_lists *lists; /* The index counts from `first_location`. */
    uint32_t *gaps; /* By slice: how much later its location's next slice lies in `slices`, or 0. */
};

/* Several ranks are read at once, so each has a table of names of its own until it is added to the graph. */
struct tg_rank_recordings {
    TG_ARRAY(struct tg_rank_recording) each;
    struct tg_names names;
    struct tg_commands commands;
    struct tg_recorded_edges edges; /* It holds the latest answer from the commands. */
    int64_t recorded_waits;         /* See `stream_waits` in graph.h. */
};

/* Returns false, with a message, for a damaged trace, and without one if the names need folding. It changes
 * only the rank's own survey in the graph, so threads may share that. */
bool tg_read_recordings(const struct tg_job_graph *graph, const struct tg_selection *selection, int rank,
                        struct tg_rank_recordings *recordings);
void tg_rank_recording_free(struct tg_rank_recording *recording);

/* Adds an edge for each piece of work in the rank's `edges`. */
void tg_wait_add_recorded_edges(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                                struct tg_wait *wait);

static inline struct tg_location_lists tg_lists_of(const struct tg_rank_recording *recording,
                                                   uint32_t location)
{
    return recording->lists[location - recording->first_location];
}

/* Returns the next slice of the same location, or NULL. */
static inline const struct tg_slice *tg_next_slice(const struct tg_rank_recording *recording,
                                                   const struct tg_slice *slice)
{
    uint32_t gap = recording->gaps[slice - recording->slices.items];
    return gap ? slice + gap : NULL;
}

static inline const struct tg_endpoint *tg_endpoint_in(const struct tg_job_graph *graph,
                                                       const struct tg_slice *slice, uint32_t index)
{
    return &graph->matching->endpoints.items[slice->endpoints[index]];
}

/* Whether an import made this call from an arrow, because the file has no calls. */
bool tg_is_arrow_launch(const struct tg_job_graph *graph, const struct tg_slice *call);

#endif
