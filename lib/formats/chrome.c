/* Chrome's trace-event JSON, as Perfetto reads it. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "analysis/launches.h"
#include "core/log.h"
#include "formats/export.h"
#include "formats/json.h"
#include "formats/lanes.h"

struct members_text {
    char text[160];
};

struct chrome {
    const struct tg_export *export;
    struct tg_json json;
    struct members_text *members; /* by membership */
    struct tg_launches launches;
    uint64_t last_flow; /* messages take the first ids, launches those after */
    int64_t backward_messages;

    int rank;
    struct tg_lanes lanes;
    const uint32_t *next_side;
};

/* Leaves the event's object open. Viewers misplace the id 0, so pids and tids start at 1. */
static void begin_event(struct chrome *chrome, const char *phase, const char *name, size_t lane)
{
    tg_json_new_line(&chrome->json);
    tg_json_open(&chrome->json, NULL, '{');
    tg_json_text(&chrome->json, "ph", phase);
    tg_json_text(&chrome->json, "name", name);
    tg_json_integer(&chrome->json, "pid", chrome->rank + 1);
    tg_json_unsigned(&chrome->json, "tid", lane + 1);
}

static void write_time(struct chrome *chrome, int64_t time)
{
    tg_json_microseconds(&chrome->json, "ts", time - chrome->export->trace->origin);
}

static void write_flow(struct chrome *chrome, bool starts, const char *name, uint64_t id, size_t lane,
                       int64_t time)
{
    begin_event(chrome, starts ? "s" : "f", name, lane);
    tg_json_text(&chrome->json, "cat", name);
    tg_json_unsigned(&chrome->json, "id", id);
    write_time(chrome, time);
    if (!starts)
        tg_json_text(&chrome->json, "bp", "e");
    tg_json_close(&chrome->json, '}');
}

static void write_side(struct chrome *chrome, const struct tg_side *side)
{
    struct tg_json *json = &chrome->json;
    const struct tg_known_communicator *communicator =
        &chrome->export->matching->communicators.items[side->communicator];
    char id[20];
    snprintf(id, sizeof id, "%016" PRIx64, communicator->id);
    tg_json_text(json, "operation", tg_operation_name(side->kind));
    tg_json_integer(json, "bytes", side->bytes);
    tg_json_text(json, "communicator", id);
    tg_json_text(json, "members", chrome->members[communicator->membership].text);
    if (side->peer != TG_NONE)
        tg_json_integer(json, tg_operation_pattern(side->kind) == TG_PATTERN_MESSAGE ? "peer" : "root",
                        side->peer);
    if (side->tag != TG_NONE)
        tg_json_integer(json, "tag", side->tag);
    if (side->sequence != TG_NONE)
        tg_json_integer(json, "sequence", side->sequence);
}

static void write_sides(struct chrome *chrome, const struct tg_item *item)
{
    const struct tg_side *sides = chrome->export->matching->sides.items;
    if (item->event->operation_count == 1) {
        write_side(chrome, &sides[*chrome->next_side]);
        return;
    }
    uint64_t all = 0, sent = 0;
    bool sends = false;
    tg_json_open(&chrome->json, "operations", '[');
    for (uint32_t i = 0; i < item->event->operation_count; i++) {
        const struct tg_side *side = &sides[chrome->next_side[i]];
        bool posts_send = side->kind == TG_SEND && side->posted == item->event->start;
        sends |= posts_send;
        sent += posts_send ? (uint64_t)side->bytes : 0;
        all += (uint64_t)side->bytes;
        tg_json_open(&chrome->json, NULL, '{');
        write_side(chrome, side);
        tg_json_close(&chrome->json, '}');
    }
    tg_json_close(&chrome->json, ']');
    tg_json_unsigned(&chrome->json, "bytes", sends ? sent : all);
}

static void write_named_args(struct tg_json *json, const struct tg_item *item)
{
    for (uint32_t i = 0; i < item->event->arg_count; i++) {
        const struct tg_arg *arg = &item->batch->args.items[item->event->first_arg + i];
        const char *key = tg_batch_string(item->batch, arg->key);
        if (arg->type == TG_ARG_TEXT)
            tg_json_text(json, key, tg_batch_string(item->batch, arg->value));
        else if (arg->type == TG_ARG_REAL)
            tg_json_real(json, key, tg_bits_to_real(arg->value));
        else if (arg->type == TG_ARG_UNSIGNED)
            tg_json_unsigned(json, key, (uint64_t)arg->value);
        else
            tg_json_integer(json, key, arg->value);
    }
}

static void write_details(struct chrome *chrome, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    if (event->step != TG_NONE)
        tg_json_integer(&chrome->json, "step", event->step);
    if (event->correlation)
        tg_json_integer(&chrome->json, "correlation", event->correlation);
    if (item->track->device != TG_NONE) {
        tg_json_integer(&chrome->json, "device", item->track->device);
        tg_json_integer(&chrome->json, "stream", item->track->id);
    }
    if (event->flags & TG_EVENT_UNFINISHED)
        tg_json_boolean(&chrome->json, "unfinished", true);
    if (event->operation_count > 0)
        write_sides(chrome, item);
}

/* An arrow runs from the call that posted the send to the call that completed the receive. */
static void write_message_flows(struct chrome *chrome, const struct tg_item *item, size_t lane)
{
    const struct tg_matching *matching = chrome->export->matching;
    for (uint32_t i = 0; i < item->event->operation_count; i++) {
        const struct tg_side *side = &matching->sides.items[chrome->next_side[i]];
        uint8_t phase = item->batch->operations.items[item->event->first_operation + i].phase;
        bool starts = side->kind == TG_SEND && phase & TG_POSTS,
             ends = side->kind == TG_RECEIVE && phase & TG_COMPLETES;
        if (side->match == TG_NO_MATCH || (!starts && !ends))
            continue;
        const struct tg_match *match = &matching->matches.items[side->match];
        int64_t sent = tg_match_side(matching, match, 0)->posted,
                received = tg_match_side(matching, match, 1)->left;
        /* Viewers drop an arrow that does not point forwards. */
        if (sent != TG_UNSEEN && sent + 1 >= received)
            chrome->backward_messages += starts;
        else if (sent != TG_UNSEEN)
            write_flow(chrome, starts, "message", side->match + 1, lane,
                       starts ? sent : TG_MAX(item->event->start, sent + 1));
    }
}

static void write_launch_flow(struct chrome *chrome, const struct tg_item *item, size_t lane)
{
    const struct tg_launch_site *launch = tg_launches_find(&chrome->launches, chrome->rank, item);
    if (launch) {
        write_flow(chrome, true, "launch", ++chrome->last_flow, launch->place, launch->start);
        write_flow(chrome, false, "launch", chrome->last_flow, lane, item->event->start);
    }
}

/* A counter's track holds only finite numbers. Any other sample is shown as a mark. */
static bool is_plottable(const struct tg_item *item)
{
    const struct tg_arg *arg =
        item->event->arg_count ? &item->batch->args.items[item->event->first_arg] : NULL;
    return arg && arg->type != TG_ARG_TEXT &&
           (arg->type != TG_ARG_REAL || isfinite(tg_bits_to_real(arg->value)));
}

static bool write_event(void *context, const struct tg_item *item)
{
    struct chrome *chrome = context;
    const struct tg_event *event = item->event;
    bool is_slice = event->kind != TG_MARK && event->kind != TG_COUNTER;
    bool is_counter = event->kind == TG_COUNTER && is_plottable(item);
    size_t lane = tg_lanes_place(&chrome->lanes, item);

    begin_event(chrome, is_slice ? "X" : is_counter ? "C" : "i", item->name, lane);
    tg_json_text(&chrome->json, "cat", tg_event_category(event->kind));
    write_time(chrome, event->start);
    if (is_slice)
        tg_json_microseconds(&chrome->json, "dur", event->duration);
    else if (!is_counter)
        tg_json_text(&chrome->json, "s", "t");
    tg_json_open(&chrome->json, "args", '{');
    write_named_args(&chrome->json, item);
    if (!is_counter)
        write_details(chrome, item);
    tg_json_close(&chrome->json, '}');
    tg_json_close(&chrome->json, '}');

    if (event->operation_count > 0) {
        write_message_flows(chrome, item, lane);
        chrome->next_side += event->operation_count;
    }
    if (tg_is_cuda_call(event->kind))
        tg_launches_add(&chrome->launches, chrome->rank, item, lane);
    else if (tg_is_gpu_work(event->kind))
        write_launch_flow(chrome, item, lane);
    return !chrome->json.output->error;
}

static void write_title(struct chrome *chrome, const char *subject, size_t lane, const char *title,
                        int64_t place)
{
    for (int sorts = 0; sorts < 2; sorts++) {
        char name[32];
        snprintf(name, sizeof name, "%s_%s", subject, sorts ? "sort_index" : "name");
        begin_event(chrome, "M", name, lane);
        tg_json_open(&chrome->json, "args", '{');
        if (sorts)
            tg_json_integer(&chrome->json, "sort_index", place);
        else
            tg_json_text(&chrome->json, "name", title);
        tg_json_close(&chrome->json, '}');
        tg_json_close(&chrome->json, '}');
    }
}

static bool write_rank(struct chrome *chrome)
{
    const struct tg_export *export = chrome->export;
    char title[128];
    snprintf(title, sizeof title, "rank %d (%s)", chrome->rank,
             export->trace->ranks[chrome->rank].note->host);
    write_title(chrome, "process", 0, title, chrome->rank);
    if (export->matching->side_of_row.count > 0)
        chrome->next_side = export->matching->side_of_row.items + export->matching->first_row[chrome->rank];
    bool written = tg_for_each_event(export->trace, export->selection, chrome->rank, write_event, chrome);

    struct tg_bytes storage = {0};
    size_t *order = tg_lanes_order(&chrome->lanes);
    for (size_t i = 0; i < chrome->lanes.all.count; i++)
        write_title(chrome, "thread", order[i],
                    tg_lane_title(&chrome->lanes, &chrome->lanes.all.items[order[i]], &storage), (int64_t)i);
    free(order);
    free(storage.items);
    tg_lanes_free(&chrome->lanes);
    return written;
}

bool tg_export_chrome(const struct tg_export *export)
{
    const struct tg_matching *matching = export->matching;
    struct chrome chrome = {
        .export = export, .json = {tg_output_open(export->path)}, .last_flow = matching->matches.count};
    if (!chrome.json.output)
        return false;
    chrome.members = tg_allocate(matching->memberships.count, sizeof *chrome.members);
    for (size_t i = 0; i < matching->memberships.count; i++)
        tg_list_format(chrome.members[i].text, sizeof chrome.members[i].text,
                       matching->memberships.items[i].ranks.items,
                       matching->memberships.items[i].ranks.count);

    tg_json_open(&chrome.json, NULL, '{');
    tg_json_text(&chrome.json, "displayTimeUnit", "ns");
    tg_json_open(&chrome.json, "otherData", '{');
    tg_json_text(&chrome.json, "command", export->trace->header.command);
    tg_json_integer(&chrome.json, "world_size", export->trace->world_size);
    tg_json_integer(&chrome.json, "origin_ns", export->trace->origin);
    tg_json_close(&chrome.json, '}');
    tg_json_open(&chrome.json, "traceEvents", '[');
    bool written = true;
    for (; written && chrome.rank < export->trace->world_size; chrome.rank++)
        written = !tg_selects_rank(export->trace, export->selection, chrome.rank) || write_rank(&chrome);
    tg_output_text(chrome.json.output, "\n]}\n");

    if (written && chrome.backward_messages > 0)
        tg_log("%" PRId64
               " messages have no arrow: within the clocks' error they arrive before they are sent",
               chrome.backward_messages);
    free(chrome.members);
    free(chrome.launches.sites);
    return tg_output_close(chrome.json.output, written);
}
