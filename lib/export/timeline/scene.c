#include "export/timeline/scene.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/log.h"

static void add_arrow(struct tg_scene *scene, const char *name, uint64_t id, bool departs, int64_t earliest)
{
    TG_APPEND(scene->arrows,
              (struct tg_arrow_end){name, id, TG_MAX(scene->item->event->start, earliest), departs});
}

/* An arrow runs from the call that posted the send to the call that completed the receive. */
static void add_message_arrows(struct tg_scene *scene)
{
    const struct tg_matching *matching = scene->export->matching;
    const struct tg_item *item = scene->item;
    const uint32_t *endpoints = tg_endpoints_of_event(matching, item);
    for (uint32_t i = 0; i < item->event->operation_count; i++) {
        const struct tg_endpoint *endpoint = &matching->endpoints.items[endpoints[i]];
        uint8_t phase = item->batch->operations.items[item->event->first_operation + i].phase;
        bool departs = endpoint->kind == TG_SEND && phase & TG_POSTS,
             arrives = endpoint->kind == TG_RECEIVE && phase & TG_COMPLETES;
        if (endpoint->match == TG_NO_MATCH || (!departs && !arrives))
            continue;
        const struct tg_match *match = &matching->matches.items[endpoint->match];
        int64_t sent = tg_match_endpoint(matching, match, 0)->posted,
                received = tg_match_endpoint(matching, match, 1)->left;
        if (sent == TG_UNSEEN)
            continue;
        if (sent + 1 < received)
            add_arrow(scene, "message", endpoint->match + 1, departs, departs ? sent : sent + 1);
        else if (departs)
            scene->lookahead.backward++;
    }
}

static void add_launch_arrow(struct tg_scene *scene, uint32_t work, bool departs)
{
    const struct tg_rank_lookahead *lookahead = tg_lookahead_of(&scene->lookahead, scene->rank);
    const uint64_t *late = departs ? NULL : tg_map_find(&lookahead->late_work, work);
    add_arrow(scene, NULL, scene->arrows_before_work + work, departs, late ? (int64_t)*late : INT64_MIN);
    TG_LAST(scene->arrows).is_first = lookahead->links.items[work - 1] == work;
}

static void add_launch_arrows(struct tg_scene *scene)
{
    const struct tg_rank_lookahead *lookahead = tg_lookahead_of(&scene->lookahead, scene->rank);
    if (scene->cuda_events == 0) {
        scene->arrows_before_work = scene->last_arrow;
        scene->last_arrow += lookahead->links.count;
    }
    assert(scene->cuda_events < lookahead->links.count);
    uint32_t own = ++scene->cuda_events, work = lookahead->links.items[own - 1];
    if (work && !tg_is_cuda_call(scene->item->event->kind)) {
        add_launch_arrow(scene, own, false);
        return;
    }
    for (uint32_t previous = 0; work != previous; work = lookahead->links.items[work - 1]) {
        add_launch_arrow(scene, work, true);
        previous = work;
    }
}

static bool add_flow_arrow(struct tg_scene *scene, const struct tg_arg *flow)
{
    /* The other end may be on any later rank, so the first flow arrow makes it read them all. */
    struct tg_lookahead *lookahead = &scene->lookahead;
    int end = lookahead->ranks_apart ? scene->rank + 1 : scene->export->trace->world_size;
    for (int rank = scene->rank; !scene->flows_are_known && rank < end; rank++)
        if (!tg_look_ahead(lookahead, rank))
            return false;
    scene->flows_are_known = true;

    uint64_t key = (uint64_t)flow->value;
    if (tg_map_find(&lookahead->lone_departures, key) || tg_map_find(&lookahead->lone_arrivals, key))
        return true;
    uint64_t *entry = tg_map_add(&scene->flow_ids, key), id = *entry;
    if (id)
        tg_map_remove(&scene->flow_ids, key);
    else
        id = *entry = ++scene->last_arrow;
    bool departs = flow->type == TG_ARG_FLOW_OUT;
    const uint64_t *late = departs ? NULL : tg_map_find(&lookahead->late_arrivals, key);
    add_arrow(scene, tg_batch_string(scene->item->batch, flow->key), id, departs,
              late ? (int64_t)*late : INT64_MIN);
    return true;
}

static bool add_arrows(struct tg_scene *scene)
{
    const struct tg_event *event = scene->item->event;
    if (event->operation_count > 0 && !scene->lookahead.ranks_apart)
        add_message_arrows(scene);
    if (tg_is_cuda_call(event->kind) || tg_is_launched(&scene->lookahead, event->kind))
        add_launch_arrows(scene);
    for (uint32_t i = 0; scene->fields.has_flows && i < event->arg_count; i++) {
        const struct tg_arg *arg = &scene->item->batch->args.items[event->first_arg + i];
        if ((arg->type == TG_ARG_FLOW_OUT || arg->type == TG_ARG_FLOW_IN) && !add_flow_arrow(scene, arg))
            return false;
    }
    return true;
}

static bool draw_item(struct tg_scene *scene, const struct tg_item *item)
{
    enum tg_event_kind kind = item->event->kind;
    scene->item = item;
    scene->lane = tg_lanes_assign(&scene->lanes, item);
    scene->arrows.count = 0;
    /* A counter's track holds only finite numbers. Any other sample is shown as a mark. */
    bool is_sample = kind == TG_COUNTER && tg_fields_of_sample(&scene->fields, item);
    scene->shape = is_sample                               ? TG_SHAPE_SAMPLE
                   : kind == TG_COUNTER || kind == TG_MARK ? TG_SHAPE_INSTANT
                                                           : TG_SHAPE_SLICE;
    if (!is_sample)
        tg_fields_of_event(&scene->fields, item);
    if (kind != TG_COUNTER && !add_arrows(scene))
        return false;
    return scene->draw(scene->context);
}

static bool visit(void *context, const struct tg_item *item)
{
    struct tg_scene *scene = context;
    enum tg_event_kind kind = item->event->kind;
    if ((tg_is_cuda_call(kind) || tg_is_launched(&scene->lookahead, kind)) &&
        !tg_look_ahead(&scene->lookahead, scene->rank))
        return false;
    struct tg_item range;
    while (item->track->device != TG_NONE &&
           tg_gpu_ranges_next(&tg_lookahead_of(&scene->lookahead, scene->rank)->ranges, item->event, &range))
        if (!draw_item(scene, &range))
            return false;
    return draw_item(scene, item);
}

void tg_scene_begin(struct tg_scene *scene, const struct tg_export *export, bool ranks_apart)
{
    /* Messages' arrows take the first ids. */
    *scene = (struct tg_scene){.export = export,
                               .fields = {.matching = export->matching},
                               .lookahead = {export, ranks_apart,
                                             tg_allocate(ranks_apart ? 1 : (size_t) export->trace->world_size,
                                                         sizeof *scene->lookahead.ranks)},
                               .last_arrow = export->matching->matches.count};
}

bool tg_scene_draw_rank(struct tg_scene *scene, int rank, bool (*draw)(void *context), void *context)
{
    const struct tg_export *export = scene->export;
    tg_lanes_free(&scene->lanes);
    tg_frames_free(&scene->frames);
    tg_fields_use_frames(&scene->fields, &scene->frames);
    scene->rank = rank;
    scene->draw = draw;
    scene->context = context;
    scene->cuda_events = 0;
    bool drawn = tg_read_frames(export->trace, rank, &scene->frames) &&
                 tg_for_each_event(export->trace, export->selection, rank, visit, scene);
    tg_rank_lookahead_free(tg_lookahead_of(&scene->lookahead, rank));
    return drawn;
}

const char *tg_scene_rank_title(const struct tg_scene *scene, int rank, struct tg_bytes *storage)
{
    const char *host = scene->export->trace->ranks[rank].note->host;
    TG_RESERVE(*storage, strlen(host) + 32);
    snprintf(storage->items, storage->capacity, *host ? "rank %d (%s)" : "rank %d%s", rank, host);
    return storage->items;
}

void tg_report_backward_arrows(int64_t count)
{
    if (count > 0)
        tg_log("%" PRId64 " arrows are left out: within the clocks' error they end before they start", count);
}

void tg_scene_free(struct tg_scene *scene)
{
    tg_lanes_free(&scene->lanes);
    tg_frames_free(&scene->frames);
    tg_fields_free(&scene->fields);
    tg_lookahead_free(&scene->lookahead);
    tg_map_free(&scene->flow_ids);
    free(scene->arrows.items);
}
