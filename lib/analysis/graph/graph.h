/* A job as a dependency graph. Blame, the critical path and the replay all read it, and build.h makes it.
 *
 * A location does one thing at a time. It is a host thread, a GPU stream or a library's worker thread, during
 * one unbroken recording. Its time consists of segments, each in one activity, and of waits. A wait has edges
 * to the points that other locations must reach, and is released when the last of those is reached.
 *
 *     rank 0   [ compute ][ wait ....... ][ transfer ]
 *                                       | edge
 *     rank 1   [ compute ............... ][ transfer ]
 *
 * The graph owns its arrays. It borrows the trace, the matching, the surveys, the controller, the names and
 * their folding. */
#ifndef TG_ANALYSIS_GRAPH_GRAPH_H
#define TG_ANALYSIS_GRAPH_GRAPH_H

#include "analysis/edges/evidence.h"
#include "analysis/edges/survey.h"
#include "analysis/folding.h"
#include "analysis/graph/pauses.h"
#include "analysis/matching.h"

/* This stands for no location, no point or no endpoint. */
#define TG_NOWHERE UINT32_MAX

enum tg_time_class {
    TG_HOST_WORK,
    TG_GPU_WORK,
    TG_TRANSFER, /* Communication after all the ranks that it needs have arrived. */
    TG_WAITING,
    TG_TRACER,
    TG_UNCLEAR, /* Time that cannot be put down to any rank. */
    TG_TIME_CLASS_COUNT,
};

/* An activity is a number for what a location does. It is one of these, or tg_activity() makes it from a name
 * and one of the classes TG_HOST_WORK, TG_GPU_WORK, TG_TRANSFER and TG_UNCLEAR. The last is for an unseen
 * call: an MPI call with no operation, which may have worked or waited. */
enum {
    TG_NO_ANNOTATION,
    TG_TRACER_WORK,
    TG_QUEUED,          /* The time from when a queued slice could start until it does. */
    TG_UNMATCHED,       /* Communication whose other endpoints are unknown. */
    TG_BEFORE_WINDOW,   /* How late a rank was at the start of its recording. No segment has this. */
    TG_UNRECORDED_WORK, /* It replaces TG_QUEUED where a trace has only NCCL's kernels, and so lacks the
                           others. */
    TG_REPEATED_WAIT,   /* A wait in such a kernel that may cost nothing (repeated_waits.h). */
    TG_BETWEEN_TASKS,   /* A worker's pause, apart from its wait for other workers (pauses.h). */
    TG_FIRST_NAMED_ACTIVITY,
    TG_NAMED_CLASSES = 4,
};

_Static_assert(TG_HOST_WORK == 0 && TG_GPU_WORK == 1 && TG_TRANSFER == 2,
               "tg_activity() packs these classes");

struct tg_segment {
    int64_t begin, end;
    uint32_t activity;
    uint32_t period; /* It is an index in `steps`, until verdict/periods.h renumbers it. */
};

/* A point is an instant on a location. If the matching has n endpoints, point i is the arrival of endpoint i,
 * and point n + i is the start of the MPI call that completed it. The points of a controller's barriers
 * follow those, and then all others. */
struct tg_point {
    int64_t time;
    uint32_t location;     /* It is TG_NOWHERE if the point was not recorded. */
    uint32_t waits_before; /* How many of the location's waits come before the point. */
};

struct tg_edge {
    uint32_t point;
    bool whole_match; /* The point is an endpoint's arrival, and the edge leads to all arrivals of its match.
                       */
    uint8_t evidence; /* This is an enum tg_evidence. */
};

/* The location stood still from `begin` to `release`. */
struct tg_wait {
    int64_t begin, release;
    uint32_t first_edge, edge_count;
    uint32_t released_by; /* The awaited point that came last, or TG_NOWHERE if none came after `begin`. */
    bool communicates;    /* Its edges lead to other ranks. */
    bool inferred;        /* Its begin, or the edge that released it, was inferred from times. */
};

enum tg_location_kind {
    TG_HOST,
    TG_STREAM,
    TG_WORKER_THREAD,
};

struct tg_location {
    int rank;
    uint32_t recording; /* The window's number, or 0 if there are no gaps between windows. */
    enum tg_location_kind kind;
    struct tg_track track;
    int64_t begin, end;
    bool waits_unrecorded; /* It waits for its GPU, and perhaps for more, without any event that shows it. */
    bool lacks_work;       /* It is a stream on which only NCCL's kernels were recorded. */
    /* The time between tests for messages that had not been sent. It may be work or waiting. */
    int64_t polled;
    size_t first_wait, first_segment; /* These count the waits and the segments of all earlier locations. */
    TG_ARRAY(struct tg_segment) segments;
    TG_ARRAY(struct tg_wait) waits;
};

/* How much a rank asked of an activity, to tell more work from slower work. */
struct tg_effort {
    int rank;
    uint32_t activity;
    double amount;      /* The number of slices begun in it, its kernels' blocks, or its transfers' bytes. */
    int64_t operators;  /* The time that it spent in operators. */
    int64_t held;       /* An NCCL call held its thread this long, on the rank's own critical path or not. */
    int64_t unfinished; /* Its longest GPU work that had not ended when the process did lasted this long. */
    bool is_computing_phase;
};

struct tg_job_graph {
    const struct tg_trace *trace;
    const struct tg_matching *matching;
    /* A long trace is analysed in sections, with one graph each. Only this time counts in this graph. The
     * rest is context, which a neighbouring section owns. */
    struct tg_interval owned;
    TG_ARRAY(struct tg_location) locations; /* They are sorted by rank, and then by recording. */
    size_t *first_location;                 /* It is indexed by rank, and has a last entry for the end. */
    TG_ARRAY(struct tg_point) points;
    TG_ARRAY(struct tg_edge) edges;
    size_t wait_count, segment_count;
    uint32_t *last_to_arrive; /* It gives each match's last endpoint to arrive, or TG_NOWHERE. */
    /* It counts the operations that, by the clocks, ended before a rank that they need had arrived. */
    int64_t violations;
    /* It counts the owned waits of streams for events whose record is known, and the times at which a guessed
     * edge to another stream held work up. */
    int64_t stream_waits[TG_EVIDENCE_COUNT];
    struct tg_stream_survey *surveys; /* It is indexed by rank, and all sections share it. */
    const struct tg_controller *controller;
    size_t first_barrier, barrier_count; /* These are the controller's barriers that have points here. */
    struct tg_names *names;              /* The names of the activities. */
    const struct tg_folding *folding;
    bool loads_ahead;        /* The phase TG_LOAD_PHASE_NAME is a wait for processes that load the data. */
    bool has_too_many_names; /* The graph could not be built for that reason, and nothing was logged. */
    TG_ARRAY(int64_t) steps;
    TG_ARRAY(struct tg_effort) efforts;
    struct tg_map effort_index, step_index;
    /* The set of transfer activities that cannot be compared between ranks. Their length depends on a rank's
     * position in a tree, or on ranks that are not in the graph. */
    struct tg_map uneven;
};

void tg_job_graph_free(struct tg_job_graph *graph);

static inline uint32_t tg_activity(uint32_t name, enum tg_time_class time_class)
{
    return TG_FIRST_NAMED_ACTIVITY + name * TG_NAMED_CLASSES +
           (time_class == TG_UNCLEAR ? TG_TRANSFER + 1 : time_class);
}

static inline uint32_t tg_activity_count(const struct tg_names *names)
{
    return tg_activity((uint32_t)names->offsets.count, 0);
}

static inline enum tg_time_class tg_class_of(uint32_t activity)
{
    uint32_t packed = (activity - TG_FIRST_NAMED_ACTIVITY) % TG_NAMED_CLASSES;
    if (activity >= TG_FIRST_NAMED_ACTIVITY)
        return packed > TG_TRANSFER ? TG_UNCLEAR : packed;
    if (activity == TG_NO_ANNOTATION || activity == TG_BEFORE_WINDOW)
        return TG_HOST_WORK;
    return activity == TG_TRACER_WORK ? TG_TRACER : activity == TG_UNRECORDED_WORK ? TG_GPU_WORK : TG_UNCLEAR;
}

static inline bool tg_is_unseen_call(uint32_t activity)
{
    return activity >= TG_FIRST_NAMED_ACTIVITY && tg_class_of(activity) == TG_UNCLEAR;
}

const char *tg_activity_name(const struct tg_names *names, uint32_t activity);
const char *tg_class_name(enum tg_time_class time_class);

static inline bool tg_owns(const struct tg_job_graph *graph, int64_t time)
{
    return time >= graph->owned.first && time < graph->owned.end;
}

/* Returns how much of the time from `begin` to `end` the graph owns. */
static inline int64_t tg_owned_length(const struct tg_job_graph *graph, int64_t begin, int64_t end)
{
    begin = TG_MAX(begin, graph->owned.first);
    end = TG_MIN(end, graph->owned.end);
    return end > begin ? end - begin : 0;
}

/* Returns a key that is equal for one location in the graphs of different sections. */
static inline uint64_t tg_location_key(const struct tg_location *location)
{
    return tg_hash_mix(tg_track_key(&location->track), (uint64_t)location->rank << 32 | location->recording);
}

/* Says whether the wait was for another rank, and the graph knows for which. */
static inline bool tg_awaits_a_rank(const struct tg_wait *wait)
{
    return wait->communicates && wait->released_by != TG_NOWHERE;
}

/* One rank's locations in one recording. */
struct tg_rank_locations {
    size_t first, end;
    int64_t begin, finish;
    uint32_t last; /* The location that finishes last. */
};

/* Returns those that start with the location `first`. */
struct tg_rank_locations tg_rank_locations_at(const struct tg_job_graph *graph, size_t first);

static inline struct tg_point tg_end_of(const struct tg_job_graph *graph, uint32_t location)
{
    return (struct tg_point){graph->locations.items[location].end, location,
                             (uint32_t)graph->locations.items[location].waits.count};
}

/* Returns the index of the location's first segment that ends after this time. */
static inline size_t tg_first_segment_after(const struct tg_location *location, int64_t time)
{
    return TG_COUNT_UP_TO(location->segments.items, location->segments.count, end, time);
}

/* Returns the point at which the MPI call began that completed this endpoint. */
static inline uint32_t tg_entry_point(const struct tg_matching *matching, const struct tg_endpoint *endpoint)
{
    return (uint32_t)(matching->endpoints.count + (size_t)(endpoint - matching->endpoints.items));
}

/* A barrier has a point for each rank's arrival, and then one for its release. */
static inline size_t tg_points_of_a_barrier(const struct tg_job_graph *graph)
{
    return (size_t)graph->trace->world_size + 1;
}

/* The rest is for the modules that build the graph. */

/* Returns a wait with no edge and no length. Add all its edges before any edge of another wait. */
struct tg_wait tg_wait_begin(const struct tg_job_graph *graph, int64_t begin);

/* Adds an edge to an existing point. The wait lasts at least until `time`. */
void tg_wait_append_edge(struct tg_job_graph *graph, struct tg_wait *wait, struct tg_edge edge, int64_t time);

/* Adds a point at `time` on the location, and an edge to it. That edge does not hold the wait beyond
 * `latest`. */
void tg_wait_add_edge(struct tg_job_graph *graph, struct tg_wait *wait, uint32_t location, int64_t time,
                      int64_t latest, enum tg_evidence evidence);

/* Appends the part of the segment that follows the location's last one, and merges the two if they are alike.
 */
void tg_add_segment(struct tg_location *location, struct tg_segment segment);

/* Each of these adds the entry if it is new. */
uint32_t tg_index_of_step(struct tg_job_graph *graph, int64_t step);
struct tg_effort *tg_effort_for(struct tg_job_graph *graph, int rank, uint32_t activity);

#endif
