/* A job as a dependency graph. An actor does one thing at a time: it is a host thread, a GPU stream or a
 * library's worker, in one unbroken recording. Its time is stretches of activity, and joins where it needs
 * other actors to have reached some point. Blame, the critical path and the replay all read this. */
#ifndef TG_ANALYSIS_GRAPH_GRAPH_H
#define TG_ANALYSIS_GRAPH_GRAPH_H

#include "analysis/matching.h"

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
    TG_BEFORE_WINDOW, /* in no stretch: by how much a rank was late into its recording */
    TG_FIRST_NAMED_ACTIVITY,
    TG_NAMED_CLASSES = TG_TRANSFER + 1,
};

struct tg_stretch {
    int64_t begin, end;
    uint32_t activity;
    uint32_t period; /* an index in `steps`, until periods.h renumbers it */
};

/* A place on an actor. Point i, for each side i of the matching, is where that side arrived. */
struct tg_point {
    int64_t time;
    uint32_t actor; /* TG_NOWHERE if it was not recorded */
    uint32_t joins_before;
};

struct tg_need {
    uint32_t point;
    bool whole_match; /* the arrival of every side of that side's match */
};

/* The actor stood still from `begin` to `release`. */
struct tg_join {
    int64_t begin, release;
    uint32_t first_need, need_count;
    uint32_t released_by; /* the point that came last, or TG_NOWHERE if the actor did */
    bool communicates;    /* its needs are other ranks', and not this one's */
};

enum tg_role {
    TG_HOST,
    TG_STREAM,
    TG_WORKER,
};

struct tg_actor {
    int rank;
    uint32_t recording; /* a window, or 0 if windows have no gaps */
    enum tg_role role;
    struct tg_track track;
    int64_t begin, end;
    bool waits_unrecorded; /* for its GPU, at least */
    size_t first_join;     /* in a numbering of all actors' joins */
    TG_ARRAY(struct tg_stretch) stretches;
    TG_ARRAY(struct tg_join) joins;
};

/* How much a rank asked of an activity, to tell more work from slower work. */
struct tg_effort {
    double amount;     /* slices begun in it, or a kernel's blocks */
    int64_t operators; /* the time in them */
};

struct tg_job_graph {
    const struct tg_trace *trace;
    const struct tg_matching *matching;
    TG_ARRAY(struct tg_actor) actors; /* by rank, then recording */
    size_t *first_actor;              /* by rank, and one more */
    TG_ARRAY(struct tg_point) points;
    TG_ARRAY(struct tg_need) needs;
    size_t join_count;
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

/* Takes a zeroed struct, which needs tg_job_graph_free even after a failure. */
bool tg_job_graph_build(struct tg_job_graph *graph, const struct tg_trace *trace,
                        const struct tg_selection *selection, const struct tg_matching *matching,
                        struct tg_names *names);
void tg_job_graph_free(struct tg_job_graph *graph);

static inline uint32_t tg_activity(uint32_t name, enum tg_time_class time_class)
{
    return TG_FIRST_NAMED_ACTIVITY + name * TG_NAMED_CLASSES + time_class;
}

static inline uint32_t tg_activity_count(const struct tg_job_graph *graph)
{
    return tg_activity((uint32_t)graph->names->offsets.count, 0);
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

/* Zero if the rank never had the activity. */
struct tg_effort tg_effort_of(const struct tg_job_graph *graph, int rank, uint32_t activity);

/* One rank's actors in one recording. */
struct tg_cast {
    size_t first, end;
    int64_t begin, finish;
    uint32_t last; /* the actor that finishes last */
};

/* The one whose first actor this is. */
struct tg_cast tg_cast_at(const struct tg_job_graph *graph, size_t first);

static inline struct tg_point tg_end_of(const struct tg_job_graph *graph, uint32_t actor)
{
    return (struct tg_point){graph->actors.items[actor].end, actor,
                             (uint32_t)graph->actors.items[actor].joins.count};
}

/* The index of the actor's first stretch that ends after this time. */
static inline size_t tg_first_stretch_after(const struct tg_actor *actor, int64_t time)
{
    return TG_COUNT_UP_TO(actor->stretches.items, actor->stretches.count, end, time);
}

#endif
