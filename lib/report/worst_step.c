#include "report/worst_step.h"

#include "analysis/verdict/tabulate.h"
#include "report/heat.h"
#include "report/page_string.h"

enum {
    MAX_FINDING_RANKS = 4,
    MAX_ON_PATH = 10,
    MAX_RANKS = 16,
    MAX_BARS = 20000, /* per lane; shorter segments are merged */
    WAIT = 0,         /* the index of "waiting" in `names` */
};

struct path_piece {
    const struct tg_location *location;
    int64_t begin, end;
};

struct view {
    const struct tg_stragglers *result;
    const struct tg_job_graph *graph;
    struct tg_interval periods;
    int64_t begin, end;
    TG_ARRAY(struct path_piece) path; /* the critical path within the periods, the latest piece first */
    bool *shown;                      /* by rank */
    size_t shown_count;
    struct tg_map name_index;
    TG_ARRAY(uint32_t) activities;
};

static void find_extent(struct view *view)
{
    const struct tg_job_graph *graph = view->graph;
    for (const struct tg_location *location = graph->locations.items;
         location && location < graph->locations.items + graph->locations.count; location++) {
        for (size_t i = 0; i < location->segments.count; i++) {
            const struct tg_segment *segment = &location->segments.items[i];
            if (segment->period >= view->periods.first && segment->period < view->periods.end &&
                segment->activity != TG_QUEUED) {
                view->begin = TG_MIN(view->begin, segment->begin);
                view->end = TG_MAX(view->end, segment->end);
            }
        }
    }
}

static void add_to_path(void *context, const struct tg_location *location, size_t index,
                        struct tg_segment piece)
{
    (void)index;
    struct view *view = context;
    if (piece.end <= view->begin || piece.begin >= view->end)
        return;
    if (view->path.count == 0 || TG_LAST(view->path).location != location ||
        TG_LAST(view->path).begin > piece.end)
        TG_APPEND(view->path, (struct path_piece){location, 0, TG_MIN(piece.end, view->end)});
    TG_LAST(view->path).begin = TG_MAX(piece.begin, view->begin);
}

static void show(struct view *view, int rank, size_t limit)
{
    if (view->shown_count < limit && !view->shown[rank]) {
        view->shown[rank] = true;
        view->shown_count++;
    }
}

static void choose_ranks(struct view *view)
{
    const struct tg_stragglers *result = view->result;
    for (size_t k = 0; k < MAX_FINDING_RANKS; k++)
        for (size_t i = 0; i < result->verdict.findings.count; i++)
            if (k < result->verdict.findings.items[i].ranks.count &&
                result->verdict.findings.items[i].scope != TG_SCOPE_MOVING)
                show(view, result->verdict.findings.items[i].ranks.items[k], MAX_FINDING_RANKS);
    /* Ranks with long pieces of the critical path are chosen before those with short ones. */
    for (int64_t least = (view->end - view->begin) / 8; least > 0; least /= 4)
        for (size_t i = 0; i < view->path.count; i++)
            if (view->path.items[i].end - view->path.items[i].begin >= least)
                show(view, view->path.items[i].location->rank, MAX_ON_PATH);
    size_t sample = TG_MIN(result->ranks.count,
                           result->ranks.count <= MAX_RANKS ? MAX_RANKS : MAX_RANKS - view->shown_count);
    for (size_t i = 0; i < sample; i++)
        show(view, result->ranks.items[i * result->ranks.count / sample], MAX_RANKS);
}

static void write_bar(struct tg_json *json, const struct view *view, int64_t begin, int64_t end,
                      uint64_t name)
{
    tg_json_open(json, NULL, '[');
    tg_json_integer(json, NULL, TG_MAX(begin, view->begin) - view->begin);
    tg_json_integer(json, NULL, TG_MIN(end, view->end) - view->begin);
    tg_json_unsigned(json, NULL, name);
    tg_json_close(json, ']');
}

static void write_bars(struct tg_json *json, struct view *view, const struct tg_location *location)
{
    int64_t grain = (view->end - view->begin) / MAX_BARS;
    const struct tg_segment *end = location->segments.items + location->segments.count;
    for (const struct tg_segment *next =
             location->segments.items + tg_first_segment_after(location, view->begin);
         next < end && next->begin < view->end;) {
        struct tg_segment bar = *next++;
        for (; next < end && next->end - bar.begin < grain; next++)
            bar.end = next->end;
        uint64_t *name = tg_map_add(&view->name_index, bar.activity);
        if (*name == 0)
            *name = TG_APPEND(view->activities, bar.activity) + 1;
        write_bar(json, view, bar.begin, bar.end, *name);
    }
    for (const struct tg_wait *wait = location->waits.items;
         wait && wait < location->waits.items + location->waits.count; wait++)
        if (wait->communicates && wait->release - wait->begin > grain && wait->release > view->begin &&
            wait->begin < view->end)
            write_bar(json, view, wait->begin, wait->release, WAIT);
}

/* page.js merges a rank's locations that have the same title into one lane. */
static const char *title_of(const struct tg_location *location)
{
    for (size_t i = 0; i < location->segments.count; i++)
        if (tg_class_of(location->segments.items[i].activity) == TG_GPU_WORK)
            return "GPU";
    return location->kind == TG_HOST ? "host" : "network";
}

static void write_lane(struct tg_json *json, struct view *view, const struct tg_location *location)
{
    tg_json_new_line(json);
    tg_json_open(json, NULL, '{');
    tg_json_integer(json, "rank", location->rank);
    tg_json_text(json, "title", title_of(location));
    tg_json_open(json, "spans", '[');
    write_bars(json, view, location);
    tg_json_close(json, ']');
    tg_json_open(json, "path", '[');
    for (size_t i = 0; i < view->path.count; i++)
        if (view->path.items[i].location == location)
            write_bar(json, view, view->path.items[i].begin, view->path.items[i].end, view->path.count - i);
    tg_json_close(json, ']');
    tg_json_close(json, '}');
}

static void write_view(struct tg_json *json, struct view *view)
{
    const struct tg_job_graph *graph = view->graph;
    tg_json_open(json, "worst", '{');
    tg_json_optional(json, "label", tg_round_number(view->result, (size_t)view->periods.first));
    if (tg_is_in_part(&view->result->table.rounds, (size_t)view->periods.first, TG_SET_UP))
        tg_json_text(json, "part", "Before the main loop");
    else if (tg_is_in_part(&view->result->table.rounds, (size_t)view->periods.first, TG_WRAP_UP))
        tg_json_text(json, "part", "After the main loop");
    tg_json_integer(json, "length", view->end - view->begin);
    tg_json_open(json, "lanes", '[');
    for (const struct tg_location *location = graph->locations.items;
         location < graph->locations.items + graph->locations.count; location++) {
        size_t first = tg_first_segment_after(location, view->begin);
        if (view->shown[location->rank] && first < location->segments.count &&
            location->segments.items[first].begin < view->end)
            write_lane(json, view, location);
    }
    tg_json_close(json, ']');
    tg_json_open(json, "names", '[');
    for (size_t i = 0; i <= view->activities.count; i++) {
        tg_json_open(json, NULL, '[');
        tg_write_page_string(json, NULL,
                             i == WAIT ? "waiting"
                                       : tg_activity_name(graph->names, view->activities.items[i - 1]));
        tg_json_integer(json, NULL, i == WAIT ? TG_WAITING : tg_class_of(view->activities.items[i - 1]));
        tg_json_close(json, ']');
    }
    tg_json_close(json, ']');
    tg_json_close(json, '}');
}

/* A job's first step is slow for reasons of its own, so it is chosen only if it is alone. */
static uint32_t choose_period(const struct tg_stragglers *result)
{
    if (result->verdict.findings.count > 0)
        return result->verdict.findings.items->worst_period;
    const struct tg_rounds *rounds = &result->table.rounds;
    if (rounds->each.count == 0)
        return 0;
    const struct tg_round *longest = &rounds->each.items[rounds->each.count > 1 ? 1 : 0];
    for (const struct tg_round *round = longest + 1; round <= &TG_LAST(rounds->each); round++)
        if (tg_round_length(&result->table, round) > tg_round_length(&result->table, longest))
            longest = round;
    return longest->first;
}

static int64_t instant_in(const struct tg_stragglers *result, uint32_t period)
{
    for (size_t i = 0; i < result->ranks.count; i++) {
        const struct tg_table_cell *cell =
            &result->table.cells.items[tg_cell(&result->table.periods, period, result->ranks.items[i])];
        if (cell->length > 0)
            return cell->instant;
    }
    return result->trace->origin;
}

void tg_write_worst_step(struct tg_json *json, struct tg_stragglers *result)
{
    uint32_t period = choose_period(result);
    if (!tg_sections_load(&result->sections, tg_section_at(&result->sections, instant_in(result, period)),
                          NULL))
        return;
    const struct tg_round *round = tg_round_of(&result->table.rounds, period);
    struct tg_interval periods = {period, period + 1};
    /* A section need not hold a whole iteration. */
    if (round && result->sections.bounds.count == 1)
        periods = (struct tg_interval){round->first, round->end};
    struct view view = {result,    &result->sections.graph,
                        periods,   INT64_MAX,
                        INT64_MIN, .shown = tg_allocate((size_t)result->trace->world_size, sizeof(bool))};
    find_extent(&view);
    if (view.begin < view.end) {
        struct tg_point *ends = tg_find_path_ends(view.graph);
        for (size_t recording = result->trace->window_count + 1; recording-- > 0;)
            if (ends[recording].location != TG_NOWHERE)
                tg_walk_back(view.graph, ends[recording], view.begin,
                             &(struct tg_path_visitor){&view, add_to_path});
        free(ends);
        choose_ranks(&view);
        write_view(json, &view);
    }
    free(view.path.items);
    free(view.shown);
    free(view.activities.items);
    tg_map_free(&view.name_index);
}
