#include "analysis/graph/host_joins.h"

#include <string.h>

#include "core/clock.h"

/* A launch takes microseconds, unless the GPU's queue is full. */
#define BLOCKED_CALL (100 * TG_MICROSECOND)
/* For a thread to wake on a busy host. */
#define WAKING TG_MILLISECOND
#define TIME_SLICE (8 * TG_MILLISECOND)

static bool is_on_stream(const struct tg_job_graph *graph, const struct tg_task *task)
{
    return graph->actors.items[task->actor].role == TG_STREAM;
}

void tg_join_gpu_in_call(struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                         uint32_t actor, const struct tg_slice *call)
{
    bool synchronises = call->flags & TG_EVENT_SYNC;
    if (!synchronises && call->end - call->start < BLOCKED_CALL)
        return;
    size_t ended = tg_tasks_ended_by(recording, call->end);
    const struct tg_task *last = ended > 0 ? recording->by_end[ended - 1] : NULL;
    if (!last || !is_on_stream(graph, last) ||
        (!synchronises &&
         (last->called_at >= call->start || call->end - last->slice->end > BLOCKED_CALL / 2)))
        return;
    struct tg_join join = tg_join_begin(graph, call->start);
    tg_join_need(graph, &join, last->actor, last->slice->end, call->end);
    TG_APPEND(graph->actors.items[actor].joins, join);
}

static bool nearly_ended_by(const struct tg_task *task, int64_t time)
{
    return task->slice->end - (task->slice->end - task->slice->start) / 10 <= time;
}

/* The time of the actor's next launch after that of task i, or its end. */
static int64_t next_launch(const struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                           size_t i)
{
    const struct tg_task *task = &recording->tasks.items[i];
    for (const struct tg_task *next = task + 1;
         next < recording->tasks.items + TG_MIN(recording->tasks.count, i + 4096); next++)
        if (next->caller == task->caller && next->called_at > task->called_at)
            return next->called_at;
    return graph->actors.items[task->caller].end;
}

/* A thread that never synchronises, and yet never gets ahead of its GPU, waits in some way that was not
 * recorded. */
static bool follows_its_gpu(const struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                            uint32_t actor)
{
    for (size_t i = 0; i < recording->tracks.count; i++)
        if (recording->tracks.items[i].actor == actor && recording->tracks.items[i].synchronises)
            return false;
    double all = 0, overtaken = 0;
    for (size_t i = 0; i < recording->tasks.count; i++) {
        const struct tg_task *task = &recording->tasks.items[i];
        double length = task->caller == actor && is_on_stream(graph, task)
                            ? (double)(task->slice->end - task->slice->start)
                            : 0;
        all += length;
        overtaken += length > 0 && !nearly_ended_by(task, next_launch(graph, recording, i)) ? length : 0;
    }
    return overtaken < all / 4;
}

void tg_join_gpu_unseen(struct tg_job_graph *graph, const struct tg_rank_recording *recording, uint32_t actor)
{
    bool follows = graph->actors.items[actor].waits_unrecorded = follows_its_gpu(graph, recording, actor);
    for (size_t i = 0; follows && i < recording->tasks.count; i++) {
        const struct tg_task *task = &recording->tasks.items[i];
        int64_t resumed =
            task->caller == actor && is_on_stream(graph, task) ? next_launch(graph, recording, i) : INT64_MIN;
        if (resumed <= task->call_end || !nearly_ended_by(task, resumed))
            continue;
        struct tg_join join = tg_join_begin(graph, task->call_end);
        tg_join_need(graph, &join, task->actor, task->slice->end, resumed);
        TG_APPEND(graph->actors.items[actor].joins, join);
    }
}

/* The instants at which a slice of the actor began or ended. */
/* The start or the end of a slice. */
struct edge {
    int64_t time;
    bool computes; /* an operator begins here, and not one that waits */
};

struct edges {
    struct edge *items;
    size_t count, capacity;
};

static size_t edges_before(const struct edges *edges, int64_t time)
{
    return TG_COUNT_UP_TO(edges->items, edges->count, time, time - 1);
}

static void await_worker(struct tg_job_graph *graph, uint32_t actor, const struct tg_task *task, int64_t from,
                         int64_t until)
{
    struct tg_join join = tg_join_begin(graph, TG_MAX(from, task->called_at));
    tg_join_need(graph, &join, task->actor, until, until);
    TG_APPEND(graph->actors.items[actor].joins, join);
}

/* No event shows a thread that awaits a worker. It shows as a quiet time that ends with the worker's task. */
static void join_worker(struct tg_job_graph *graph, const struct edges *edges, uint32_t actor,
                        const struct tg_task *task)
{
    int64_t start = task->slice->start, end = task->slice->end;
    size_t next = edges_before(edges, end);
    if (next == 0 || !edges->items)
        return;
    const struct edge *edge = edges->items;
    int64_t quiet = edge[next - 1].time, resumed = next < edges->count ? edge[next].time : end;
    bool awaited = !edge[next - 1].computes && resumed - end <= TG_MAX(end - quiet, WAKING) &&
                   2 * (end - quiet) >= TG_MIN(end - start, WAKING);
    if (awaited)
        await_worker(graph, actor, task, quiet, end);
    /* The worker may wake the thread, and lose its core before it can end its own slice. */
    int64_t earliest = end - (awaited ? TG_MIN((end - start) / 10, TIME_SLICE) : (end - start) / 2);
    for (size_t i = next - 1; i > 0 && edge[i].time > earliest; i--) {
        if (!edge[i - 1].computes && 2 * (edge[i].time - TG_MAX(edge[i - 1].time, start)) > end - start) {
            await_worker(graph, actor, task, edge[i - 1].time, edge[i].time);
            return;
        }
    }
}

static bool computes(const struct tg_job_graph *graph, const struct tg_slice *slice)
{
    const char *name = tg_activity_name(graph->names, slice->activity);
    return slice->kind == TG_OPERATOR && slice->end > slice->start && !strcasestr(name, "wait") &&
           !strstr(name, "c10d");
}

static int by_time(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    return a->time != b->time ? TG_ORDER(a->time, b->time) : TG_ORDER(a->computes, b->computes);
}

static void list_edges(const struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                       uint32_t actor, struct edges *edges)
{
    for (size_t i = 0; i < recording->slices.count; i++) {
        const struct tg_slice *slice = &recording->slices.items[i];
        if (recording->tracks.items[slice->track].actor == actor) {
            TG_APPEND(*edges, (struct edge){slice->start, computes(graph, slice)});
            TG_APPEND(*edges, (struct edge){slice->end});
        }
    }
    TG_SORT(*edges, by_time);
}

void tg_join_workers(struct tg_job_graph *graph, const struct tg_rank_recording *recording, uint32_t actor)
{
    struct edges edges = {0};
    for (size_t i = 0; i < recording->tasks.count; i++) {
        const struct tg_task *task = &recording->tasks.items[i];
        if (task->caller != actor || is_on_stream(graph, task))
            continue;
        if (edges.count == 0)
            list_edges(graph, recording, actor, &edges);
        join_worker(graph, &edges, actor, task);
    }
    free(edges.items);
}
