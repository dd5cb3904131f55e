/* The chrome export: one file of Chrome's trace-event JSON, as Perfetto reads it. Each rank is a process, and
 * each lane a thread. Viewers mishandle the id 0, so pids and tids start at 1. */
#include "export/timeline/trace_events.h"

struct chrome {
    struct tg_trace_events out;
    struct tg_scene scene;
    bool warned_of_size;
};

static bool draw(void *context)
{
    struct chrome *chrome = context;
    const struct tg_scene *scene = &chrome->scene;
    chrome->out.tid = (int64_t)scene->lane + 1;
    bool written = tg_write_event(&chrome->out, scene, scene->item->name);
    for (size_t i = 0; i < scene->arrows.count; i++) {
        struct tg_arrow_end end = scene->arrows.items[i];
        end.name = end.name ? end.name : "launch";
        tg_write_arrow_end(&chrome->out, &end);
    }
    tg_warn_of_size(chrome->out.json.output->spilled, &chrome->warned_of_size);
    return written;
}

static bool write_rank(struct chrome *chrome, int rank)
{
    struct tg_bytes storage = {0};
    chrome->out.pid = rank + 1;
    chrome->out.tid = 1;
    tg_write_title(&chrome->out, "process", tg_scene_rank_title(&chrome->scene, rank, &storage), rank);
    bool written = tg_scene_draw_rank(&chrome->scene, rank, draw, chrome);

    const struct tg_lanes *lanes = &chrome->scene.lanes;
    size_t *order = tg_lanes_order(lanes);
    for (size_t i = 0; i < lanes->all.count; i++) {
        chrome->out.tid = (int64_t)order[i] + 1;
        tg_write_title(&chrome->out, "thread", tg_lane_title(lanes, &lanes->all.items[order[i]], &storage),
                       (int64_t)i);
    }
    free(order);
    free(storage.items);
    return written;
}

bool tg_export_chrome(const struct tg_export *export)
{
    const struct tg_trace *trace = export->trace;
    struct chrome chrome = {.out = {.json = {tg_output_open(export->path)}, .origin = trace->origin}};
    struct tg_json *json = &chrome.out.json;
    if (!json->output)
        return false;
    tg_json_open(json, NULL, '{');
    tg_json_text(json, "displayTimeUnit", "ns");
    tg_json_open(json, "otherData", '{');
    tg_json_text(json, "command", trace->header.command);
    tg_json_integer(json, "world_size", trace->world_size);
    tg_json_integer(json, "origin_ns", trace->origin);
    tg_json_close(json, '}');
    tg_json_open(json, "traceEvents", '[');

    tg_scene_begin(&chrome.scene, export, false);
    bool written = true;
    for (int rank = 0; written && rank < trace->world_size; rank++)
        written = !tg_selects_rank(trace, export->selection, rank) || write_rank(&chrome, rank);
    if (written)
        tg_report_backward_arrows(chrome.scene.lookahead.backward);
    tg_scene_free(&chrome.scene);
    tg_output_text(json->output, "\n]}\n");
    return tg_output_close(json->output, written);
}
