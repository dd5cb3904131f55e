#include "analysis/graph/replay.h"

#include <math.h>

/* An actor that is taking its joins up to `target`, and how far it has got through the next one's needs. */
struct frame {
    uint32_t actor, target, need, member;
};

struct ordering {
    const struct tg_job_graph *graph;
    uint32_t *done; /* joins, by actor */
    bool *busy;     /* by actor */
    bool *seen;     /* by match */
    TG_ARRAY(struct frame) stack;
};

/* The next point that the frame's join needs, or NULL. */
static const struct tg_point *next_needed(struct ordering *ordering, struct frame *frame)
{
    const struct tg_job_graph *graph = ordering->graph;
    const struct tg_join *join = &graph->actors.items[frame->actor].joins.items[ordering->done[frame->actor]];
    for (; frame->need < join->need_count; frame->need++, frame->member = 0) {
        struct tg_need need = graph->needs.items[join->first_need + frame->need];
        if (!need.whole_match) {
            frame->need++;
            return &graph->points.items[need.point];
        }
        uint32_t index = graph->matching->sides.items[need.point].match;
        const struct tg_match *match = &graph->matching->matches.items[index];
        if (!ordering->seen[index] && frame->member < match->count)
            return &graph->points.items[graph->matching->matched_sides.items[match->first + frame->member++]];
        ordering->seen[index] = true;
    }
    return NULL;
}

static void push(struct ordering *ordering, uint32_t actor, uint32_t target)
{
    /* A busy actor means a cycle, which only wrong clocks or pairs can make. */
    if (actor == TG_NOWHERE || ordering->busy[actor] || ordering->done[actor] >= target)
        return;
    ordering->busy[actor] = true;
    TG_APPEND(ordering->stack, (struct frame){actor, target});
}

void tg_replay_prepare(struct tg_replay *replay, const struct tg_job_graph *graph)
{
    *replay = (struct tg_replay){graph, tg_allocate(graph->join_count, sizeof *replay->order)};
    struct ordering ordering = {graph, tg_allocate(graph->actors.count, sizeof *ordering.done),
                                tg_allocate(graph->actors.count, sizeof(bool)),
                                tg_allocate(graph->matching->matches.count, sizeof(bool))};
    size_t turn = 0;
    for (uint32_t actor = 0; actor < graph->actors.count; actor++) {
        push(&ordering, actor, (uint32_t)graph->actors.items[actor].joins.count);
        while (ordering.stack.count > 0) {
            struct frame *frame = &TG_LAST(ordering.stack);
            const struct tg_point *point = next_needed(&ordering, frame);
            if (point) {
                push(&ordering, point->actor, point->joins_before);
                continue;
            }
            replay->order[turn++] = frame->actor;
            frame->need = frame->member = 0;
            if (++ordering.done[frame->actor] == frame->target) {
                ordering.busy[frame->actor] = false;
                ordering.stack.count--;
            }
        }
    }
    free(ordering.done);
    free(ordering.busy);
    free(ordering.seen);
    free(ordering.stack.items);
}

struct progress {
    uint32_t done;
    int64_t head_start;
    int64_t *saved; /* before each stretch, and after the last; NULL if nothing is */
};

struct run {
    const struct tg_job_graph *graph;
    struct progress *actors;
    int64_t *lags;     /* by join: how much later its release is, apart from the actor's own savings */
    int64_t *complete; /* by match: when its last side arrives, or TG_UNSEEN until that is asked */
};

static int64_t saved_by(const struct run *run, uint32_t index, int64_t time)
{
    const struct tg_actor *actor = &run->graph->actors.items[index];
    const int64_t *saved = run->actors[index].saved;
    size_t next = saved ? tg_first_stretch_after(actor, time) : 0;
    if (!saved || next == actor->stretches.count || actor->stretches.items[next].begin >= time)
        return saved ? saved[next] : 0;
    const struct tg_stretch *stretch = &actor->stretches.items[next];
    double share = (double)(time - stretch->begin) / (double)(stretch->end - stretch->begin);
    return saved[next] + llround(share * (double)(saved[next + 1] - saved[next]));
}

static int64_t new_time(const struct run *run, struct tg_point point)
{
    if (point.actor == TG_NOWHERE)
        return TG_UNSEEN;
    uint32_t joins = TG_MIN(point.joins_before, run->actors[point.actor].done);
    int64_t lag = joins > 0 ? run->lags[run->graph->actors.items[point.actor].first_join + joins - 1]
                            : -run->actors[point.actor].head_start;
    return point.time - saved_by(run, point.actor, point.time) + lag;
}

static int64_t when_met(const struct run *run, struct tg_need need)
{
    const struct tg_job_graph *graph = run->graph;
    if (!need.whole_match)
        return new_time(run, graph->points.items[need.point]);
    uint32_t index = graph->matching->sides.items[need.point].match;
    const struct tg_match *match = &graph->matching->matches.items[index];
    for (uint32_t i = 0, first = run->complete[index] == TG_UNSEEN; first && i < match->count; i++) {
        int64_t arrival =
            new_time(run, graph->points.items[graph->matching->matched_sides.items[match->first + i]]);
        run->complete[index] = TG_MAX(run->complete[index], arrival);
    }
    return run->complete[index];
}

static void take_join(const struct run *run, uint32_t index)
{
    const struct tg_actor *actor = &run->graph->actors.items[index];
    uint32_t number = run->actors[index].done;
    const struct tg_join *join = &actor->joins.items[number];
    int64_t release = new_time(run, (struct tg_point){join->begin, index, number});
    for (uint32_t i = 0; i < join->need_count; i++) {
        int64_t met = when_met(run, run->graph->needs.items[join->first_need + i]);
        release = TG_MAX(release, met);
    }
    run->lags[actor->first_join + number] = release - (join->release - saved_by(run, index, join->release));
    run->actors[index].done++;
}

static void apply(const struct run *run, const struct tg_change *change, struct tg_cast cast)
{
    int64_t head_start = change->head_start(change->context, cast);
    for (size_t index = cast.first; index < cast.end; index++) {
        const struct tg_actor *actor = &run->graph->actors.items[index];
        int64_t *saved = tg_allocate(actor->stretches.count + 1, sizeof *saved);
        for (size_t i = 0; i < actor->stretches.count; i++) {
            const struct tg_stretch *stretch = &actor->stretches.items[i];
            saved[i + 1] = saved[i] + llround(change->share_saved(change->context, actor->rank, stretch) *
                                              (double)(stretch->end - stretch->begin));
        }
        run->actors[index] = (struct progress){0, head_start, saved};
    }
}

/* Without a run, as measured. */
static int64_t job_time(const struct tg_job_graph *graph, const struct run *run)
{
    int64_t *longest = tg_allocate(graph->trace->window_count + 1, sizeof *longest), total = 0;
    for (struct tg_cast cast = {0}; cast.end < graph->actors.count;) {
        cast = tg_cast_at(graph, cast.end);
        int64_t *length = &longest[graph->actors.items[cast.first].recording];
        for (uint32_t actor = (uint32_t)cast.first; actor < cast.end; actor++) {
            int64_t end = run ? new_time(run, tg_end_of(graph, actor)) + run->actors[actor].head_start
                              : graph->actors.items[actor].end;
            *length = TG_MAX(*length, end - cast.begin);
        }
    }
    for (size_t i = 0; i <= graph->trace->window_count; i++)
        total += longest[i];
    free(longest);
    return total;
}

int64_t tg_measured_time(const struct tg_job_graph *graph)
{
    return job_time(graph, NULL);
}

int64_t tg_replay_run(const struct tg_replay *replay, const struct tg_change *change)
{
    const struct tg_job_graph *graph = replay->graph;
    struct run run = {graph, tg_allocate(graph->actors.count, sizeof *run.actors),
                      tg_allocate(graph->join_count, sizeof *run.lags),
                      tg_allocate(graph->matching->matches.count, sizeof *run.complete)};
    for (size_t i = 0; i < graph->matching->matches.count; i++)
        run.complete[i] = TG_UNSEEN;
    for (struct tg_cast cast = {0}; change && cast.end < graph->actors.count;) {
        cast = tg_cast_at(graph, cast.end);
        if (change->touches(change->context, graph->actors.items[cast.first].rank))
            apply(&run, change, cast);
    }
    for (size_t turn = 0; turn < graph->join_count; turn++)
        take_join(&run, replay->order[turn]);
    int64_t time = job_time(graph, &run);
    for (size_t i = 0; i < graph->actors.count; i++)
        free(run.actors[i].saved);
    free(run.actors);
    free(run.lags);
    free(run.complete);
    return time;
}
