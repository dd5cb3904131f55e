#include "analysis/graph/path.h"

static void visit_stretches(const struct tg_actor *actor, int64_t begin, int64_t end,
                            const struct tg_path_visitor *visitor)
{
    for (size_t i = TG_COUNT_UP_TO(actor->stretches.items, actor->stretches.count, begin, end - 1);
         i > 0 && actor->stretches.items[i - 1].end > begin; i--) {
        struct tg_stretch part = actor->stretches.items[i - 1];
        part.begin = TG_MAX(part.begin, begin);
        part.end = TG_MIN(part.end, end);
        visitor->stretch(visitor->context, actor, part);
    }
}

int64_t tg_walk_back(const struct tg_job_graph *graph, struct tg_point from, int64_t until,
                     const struct tg_path_visitor *visitor)
{
    struct tg_point at = from;
    while (at.time > until) {
        const struct tg_actor *actor = &graph->actors.items[at.actor];
        const struct tg_join *join = NULL;
        /* Wrong clocks can lead to a point that lies after a join which is still ahead. */
        while (!join && at.joins_before > 0) {
            join = &actor->joins.items[--at.joins_before];
            join = join->release <= until || (join->released_by != TG_NOWHERE && join->begin < at.time)
                       ? join
                       : NULL;
        }
        int64_t resumed = TG_MAX(until, TG_MIN(at.time, join ? join->release : actor->begin));
        if (resumed < at.time)
            visit_stretches(actor, resumed, at.time, visitor);
        if (!join || resumed == until)
            return resumed;

        struct tg_point awaited = graph->points.items[join->released_by];
        bool follows = awaited.actor != TG_NOWHERE && !(join->communicates && visitor->wait);
        /* Every jump must go back in time, or ranks with wrong clocks could wait for each other for ever. */
        if (follows) {
            at = awaited;
            at.time = awaited.time > resumed ? resumed - 1 : awaited.time;
        } else {
            at.time = TG_MAX(join->begin, until);
            if (visitor->wait)
                visitor->wait(visitor->context, actor, join, resumed - at.time);
        }
    }
    return until;
}
