#include "analysis/graph/path.h"

static void visit_segments(const struct tg_location *location, int64_t begin, int64_t end,
                           const struct tg_path_visitor *visitor)
{
    for (size_t i = TG_COUNT_UP_TO(location->segments.items, location->segments.count, begin, end - 1);
         i > 0 && location->segments.items[i - 1].end > begin; i--) {
        struct tg_segment piece = location->segments.items[i - 1];
        piece.begin = TG_MAX(piece.begin, begin);
        piece.end = TG_MIN(piece.end, end);
        visitor->segment(visitor->context, location, i - 1, piece);
    }
}

struct tg_point tg_walk_back(const struct tg_job_graph *graph, struct tg_point from, int64_t until,
                             const struct tg_path_visitor *visitor)
{
    struct tg_point at = from;
    while (at.time > until) {
        const struct tg_location *location = &graph->locations.items[at.location];
        const struct tg_wait *wait = NULL;
        /* This finds the previous wait that some point released. It skips waits that begin later, which wrong
         * clocks can put before the point. */
        while (!wait && at.waits_before > 0) {
            wait = &location->waits.items[--at.waits_before];
            wait = wait->release <= until || (wait->released_by != TG_NOWHERE && wait->begin < at.time)
                       ? wait
                       : NULL;
        }
        int64_t resumed = TG_MAX(until, TG_MIN(at.time, wait ? wait->release : location->begin));
        if (resumed < at.time)
            visit_segments(location, resumed, at.time, visitor);
        if (!wait || resumed == until)
            return (struct tg_point){resumed, at.location};

        struct tg_point awaited = graph->points.items[wait->released_by];
        bool follows = awaited.location != TG_NOWHERE && !(wait->communicates && visitor->wait);
        /* Every jump must go back in time, or ranks with wrong clocks could wait for each other for ever. */
        if (follows) {
            if (visitor->edge)
                visitor->edge(visitor->context, wait);
            at = awaited;
            at.time = awaited.time > resumed ? resumed - 1 : awaited.time;
        } else {
            at.time = TG_MAX(wait->begin, until);
            if (visitor->wait)
                visitor->wait(visitor->context, location, wait, at.time, resumed);
        }
    }
    return (struct tg_point){until, at.location};
}
