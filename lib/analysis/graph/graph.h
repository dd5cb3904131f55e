/* A job as a dependency graph. A location does one thing at a time: it is a host thread, a GPU stream or a
 * library's worker, in one unbroken recording. Its time consists of segments of activity, and of waits. Each
 * wait has edges to the points that other locations must reach before it ends.
 *
 *     rank 0   [ compute ][ wait ....... ][ transfer ]
 *                                       ^ edge
 *     rank 1   [ compute ............... ][ transfer ]
 *
 * Blame, the critical path and the replay all read this. */
#ifndef TG_ANALYSIS_GRAPH_GRAPH_H
#define TG_ANALYSIS_GRAPH_GRAPH_H

#include "analysis/matching.h"
#include "work/team.h"

#define TG_NOWHERE UINT32_MAX

enum tg_time_class {
    TG_HOST_WORK,
    TG_GPU_WORK,
    TG_TRANSFER, /* communication, once nobody is awaited */
    TG_WAITING,
    TG_TRACER,
    TG_UNCLEAR, /* may be anybody's fault */
    TG_TIME_CLASS_COUNT,
};

/* An activity is a name and one of the first three classes, or one of these. */
enum {
    TG_NO_ANNOTATION,
    TG_TRACER_WORK,
    TG_QUEUED,        /* between the instant that work could start and its start */
    TG_UNMATCHED,     /* communication whose other side is unknown */
    TG_BEFORE_WINDOW, /* in no segment: by how much a rank was late into its recording */
    TG_FIRST_NAMED_ACTIVITY,
    TG_NAMED_CLASSES = TG_TRANSFER + 1,
};

struct tg_segment {
    int64_t begin, end;
    uint32_t activity;
    uint32_t period; /* an index in `steps`, until periods.h renumbers it */
};

/* A place on a location. Point i, for each of the matching's n sides, is where side i arrived, and point n +
 * i where the MPI call began that completed it. */
struct tg_point {
    int64_t time;
    uint32_t location; /* TG_NOWHERE if it was not recorded */
    uint32_t waits_before;
};

struct tg_edge {
    uint32_t point;
    bool whole_match; /* the arrival of every side of that side's match */
};

/* The location stood still from `begin` to `release`. */
struct tg_wait {
    int64_t begin, release;
    uint32_t first_edge, edge_count;
    uint32_t released_by; /* the point that came last, or TG_NOWHERE if the location did */
    bool communicates;    /* its edges lead to other ranks */
    bool inferred;        /* the edge that released it was read from times, and not recorded */
};

enum tg_role {
    TG_HOST,
    TG_STREAM,
    TG_WORKER,
};

struct tg_location {
    int rank;
    uint32_t recording; /* a window, or 0 if windows have no gaps */
    enum tg_role role;
    struct tg_track track;
    int64_t begin, end;
    bool waits_unrecorded; /* for its GPU, at least */
    int64_t polled;        /* time between tests for a message that had not been sent, which may be waiting */
    size_t first_wait, first_segment; /* in a numbering of those of all locations */
    TG_ARRAY(struct tg_segment) segments;
    TG_ARRAY(struct tg_wait) waits;
};

/* How much a rank asked of an activity, to tell more work from slower work. */
struct tg_effort {
    int rank;
    uint32_t activity;
    double amount;     /* slices begun in it, a kernel's blocks, or a transfer's bytes */
    int64_t operators; /* the time in them */
};

struct tg_job_graph {
    const struct tg_trace *trace;
    const struct tg_matching *matching;
    struct tg_interval owned; /* the times that count; the rest is context, which another graph counts */
    TG_ARRAY(struct tg_location) locations; /* by rank, then recording */
    size_t *first_location;                 /* by rank, and one more */
    TG_ARRAY(struct tg_point) points;
    TG_ARRAY(struct tg_edge) edges;
    size_t wait_count, segment_count;
    uint32_t *last_to_arrive; /* by match: a side, or TG_NOWHERE */
    int64_t violations;     /* operations that ended, by the clocks, before a rank that they need had come */
    struct tg_names *names; /* of activities; the caller's */
    TG_ARRAY(int64_t) steps;
    TG_ARRAY(struct tg_effort) efforts;
    struct tg_map effort_index, step_index;
    /* The transfers whose length depends on a rank's place in a tree, or on ranks that are not in the graph.
     */
    struct tg_map uneven;
};

/* The caller sets `trace`, `matching`, `owned` and `names` in a zeroed struct, which needs tg_job_graph_free
 * even after a failure. */
bool tg_job_graph_build(struct tg_job_graph *graph, const struct tg_selection *selection,
                        const struct tg_team *team);
void tg_job_graph_free(struct tg_job_graph *graph);

static inline uint32_t tg_activity(uint32_t name, enum tg_time_class time_class)
{
    return TG_FIRST_NAMED_ACTIVITY + name * TG_NAMED_CLASSES + time_class;
}

static inline uint32_t tg_activity_count(const struct tg_names *names)
{
    return tg_activity((uint32_t)names->offsets.count, 0);
}

static inline enum tg_time_class tg_class_of(uint32_t activity)
{
    if (activity >= TG_FIRST_NAMED_ACTIVITY)
        return (activity - TG_FIRST_NAMED_ACTIVITY) % TG_NAMED_CLASSES;
    return activity == TG_TRACER_WORK                          ? TG_TRACER
           : activity == TG_QUEUED || activity == TG_UNMATCHED ? TG_UNCLEAR
                                                               : TG_HOST_WORK;
}

const char *tg_activity_name(const struct tg_names *names, uint32_t activity);
const char *tg_class_name(enum tg_time_class time_class);

static inline bool tg_owns(const struct tg_job_graph *graph, int64_t time)
{
    return time >= graph->owned.first && time < graph->owned.end;
}

/* How much of the time from `begin` to `end` the graph owns. */
static inline int64_t tg_owned_length(const struct tg_job_graph *graph, int64_t begin, int64_t end)
{
    begin = TG_MAX(begin, graph->owned.first);
    end = TG_MIN(end, graph->owned.end);
    return end > begin ? end - begin : 0;
}

/* This is equal for one location in the graphs of different sections. */
static inline uint64_t tg_location_key(const struct tg_location *location)
{
    return tg_hash_mix(tg_track_key(&location->track), (uint64_t)location->rank << 32 | location->recording);
}

/* Whether the rank waited there for another, and the graph knows for which. */
static inline bool tg_awaits_a_rank(const struct tg_wait *wait)
{
    return wait->communicates && wait->released_by != TG_NOWHERE;
}

/* One rank's locations in one recording. */
struct tg_location_group {
    size_t first, end;
    int64_t begin, finish;
    uint32_t last; /* the location that finishes last */
};

/* The one whose first location this is. */
struct tg_location_group tg_location_group_at(const struct tg_job_graph *graph, size_t first);

static inline struct tg_point tg_end_of(const struct tg_job_graph *graph, uint32_t location)
{
    return (struct tg_point){graph->locations.items[location].end, location,
                             (uint32_t)graph->locations.items[location].waits.count};
}

/* The index of the location's first segment that ends after this time. */
static inline size_t tg_first_segment_after(const struct tg_location *location, int64_t time)
{
    return TG_COUNT_UP_TO(location->segments.items, location->segments.count, end, time);
}

#endif
