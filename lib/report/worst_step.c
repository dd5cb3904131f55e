#include "analysis/verdict/overview.h"
#include "report/heat.h"
#include "report/page_data.h"

enum {
    MOST_ACCUSED = 4,
    MOST_ON_PATH = 10,
    MOST_RANKS = 16,
    MOST_SPANS = 20000, /* in a lane: shorter ones join the one before */
    WAIT = 0,           /* as an index of a name; the others are activities */
};

struct segment {
    const struct tg_actor *actor;
    int64_t begin, end;
};

struct view {
    const struct tg_stragglers *result, *section; /* the latter has the graph */
    uint32_t period;
    int64_t begin, end;
    TG_ARRAY(struct segment) path; /* the latest first */
    bool *shown;                   /* by rank */
    size_t shown_count;
    struct tg_map name_index;
    TG_ARRAY(uint32_t) activities;
};

static void find_extent(struct view *view)
{
    const struct tg_job_graph *graph = &view->section->graph;
    for (const struct tg_actor *actor = graph->actors.items;
         actor && actor < graph->actors.items + graph->actors.count; actor++) {
        for (size_t i = 0; i < actor->stretches.count; i++) {
            const struct tg_stretch *stretch = &actor->stretches.items[i];
            if (stretch->period == view->period && stretch->activity != TG_QUEUED) {
                view->begin = TG_MIN(view->begin, stretch->begin);
                view->end = TG_MAX(view->end, stretch->end);
            }
        }
    }
}

static void add_to_path(void *context, const struct tg_actor *actor, struct tg_stretch part)
{
    struct view *view = context;
    if (part.end <= view->begin || part.begin >= view->end)
        return;
    if (view->path.count == 0 || TG_LAST(view->path).actor != actor || TG_LAST(view->path).begin > part.end)
        TG_APPEND(view->path, (struct segment){actor, 0, TG_MIN(part.end, view->end)});
    TG_LAST(view->path).begin = TG_MAX(part.begin, view->begin);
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
    for (size_t k = 0; k < MOST_ACCUSED; k++)
        for (size_t i = 0; i < result->findings.count; i++)
            if (k < result->findings.items[i].ranks.count &&
                result->findings.items[i].scope != TG_SCOPE_MOVING)
                show(view, result->findings.items[i].ranks.items[k], MOST_ACCUSED);
    /* The long parts of the path first. */
    for (int64_t least = (view->end - view->begin) / 8; least > 0; least /= 4)
        for (size_t i = 0; i < view->path.count; i++)
            if (view->path.items[i].end - view->path.items[i].begin >= least)
                show(view, view->path.items[i].actor->rank, MOST_ON_PATH);
    size_t sample = TG_MIN(result->ranks.count,
                           result->ranks.count <= MOST_RANKS ? MOST_RANKS : MOST_RANKS - view->shown_count);
    for (size_t i = 0; i < sample; i++)
        show(view, result->ranks.items[i * result->ranks.count / sample].rank, MOST_RANKS);
}

static void write_span(struct tg_json *json, const struct view *view, int64_t begin, int64_t end,
                       uint64_t name)
{
    tg_json_open(json, NULL, '[');
    tg_json_integer(json, NULL, TG_MAX(begin, view->begin) - view->begin);
    tg_json_integer(json, NULL, TG_MIN(end, view->end) - view->begin);
    tg_json_unsigned(json, NULL, name);
    tg_json_close(json, ']');
}

static void write_spans(struct tg_json *json, struct view *view, const struct tg_actor *actor)
{
    int64_t grain = (view->end - view->begin) / MOST_SPANS;
    const struct tg_stretch *end = actor->stretches.items + actor->stretches.count;
    for (const struct tg_stretch *next = actor->stretches.items + tg_first_stretch_after(actor, view->begin);
         next < end && next->begin < view->end;) {
        struct tg_stretch span = *next++;
        for (; next < end && next->end - span.begin < grain; next++)
            span.end = next->end;
        uint64_t *name = tg_map_add(&view->name_index, span.activity);
        if (*name == 0)
            *name = TG_APPEND(view->activities, span.activity) + 1;
        write_span(json, view, span.begin, span.end, *name);
    }
    for (const struct tg_join *join = actor->joins.items;
         join && join < actor->joins.items + actor->joins.count; join++)
        if (join->communicates && join->release - join->begin > grain && join->release > view->begin &&
            join->begin < view->end)
            write_span(json, view, join->begin, join->release, WAIT);
}

/* page.js shows a rank's actors of one title as one lane. */
static const char *title_of(const struct tg_actor *actor)
{
    for (size_t i = 0; i < actor->stretches.count; i++)
        if (tg_class_of(actor->stretches.items[i].activity) == TG_GPU_WORK)
            return "GPU";
    return actor->role == TG_HOST ? "host" : "network";
}

static void write_lane(struct tg_json *json, struct view *view, const struct tg_actor *actor)
{
    tg_json_new_line(json);
    tg_json_open(json, NULL, '{');
    tg_json_integer(json, "rank", actor->rank);
    tg_json_text(json, "title", title_of(actor));
    tg_json_open(json, "spans", '[');
    write_spans(json, view, actor);
    tg_json_close(json, ']');
    tg_json_open(json, "path", '[');
    for (size_t i = 0; i < view->path.count; i++)
        if (view->path.items[i].actor == actor)
            write_span(json, view, view->path.items[i].begin, view->path.items[i].end, view->path.count - i);
    tg_json_close(json, ']');
    tg_json_close(json, '}');
}

static void write_view(struct tg_json *json, struct view *view)
{
    const struct tg_job_graph *graph = &view->section->graph;
    tg_json_open(json, "worst", '{');
    tg_json_integer(
        json, "label",
        tg_period_label(&view->result->periods, view->result->periods_before_worst + view->period));
    tg_json_integer(json, "length", view->end - view->begin);
    tg_json_open(json, "lanes", '[');
    for (const struct tg_actor *actor = graph->actors.items;
         actor < graph->actors.items + graph->actors.count; actor++) {
        size_t first = tg_first_stretch_after(actor, view->begin);
        if (view->shown[actor->rank] && first < actor->stretches.count &&
            actor->stretches.items[first].begin < view->end)
            write_lane(json, view, actor);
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

static void write_longest_period(struct tg_json *json, const struct tg_stragglers *result,
                                 const struct tg_stragglers *section)
{
    struct view view = {
        result,    section,   tg_longest_period(&section->periods),
        INT64_MAX, INT64_MIN, .shown = tg_allocate((size_t)result->periods.world_size, sizeof(bool))};
    find_extent(&view);
    if (view.begin < view.end) {
        tg_walk_critical_path(&section->graph, add_to_path, &view);
        choose_ranks(&view);
        write_view(json, &view);
    }
    free(view.path.items);
    free(view.shown);
    free(view.activities.items);
    tg_map_free(&view.name_index);
}

void tg_write_worst_step(struct tg_json *json, const struct tg_stragglers *result)
{
    struct tg_stragglers section = {0};
    if (result->section_count == 1)
        write_longest_period(json, result, result);
    else if (tg_read_evidence(&section, result->trace, &result->worst_section))
        write_longest_period(json, result, &section);
    tg_stragglers_free(&section);
}
