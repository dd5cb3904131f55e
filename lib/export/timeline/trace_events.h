/* The rows of Chrome's trace-event JSON, which the chrome and kineto exports share. */
#ifndef TG_EXPORT_TIMELINE_TRACE_EVENTS_H
#define TG_EXPORT_TIMELINE_TRACE_EVENTS_H

#include "export/output/json.h"
#include "export/timeline/scene.h"

struct tg_trace_events {
    struct tg_json json;
    int64_t origin; /* the time written as 0 */
    int64_t pid, tid;
};

/* Writes the scene's event under this name. False once the output has failed. */
bool tg_write_event(struct tg_trace_events *out, const struct tg_scene *scene, const char *name);

void tg_write_arrow_end(struct tg_trace_events *out, const struct tg_arrow_end *end);

/* Names the current "process" or "thread", and gives it its place among the others. */
void tg_write_title(struct tg_trace_events *out, const char *subject, const char *title, int64_t place);

/* Says once that a file of this many bytes is too large for a viewer, if it is. */
void tg_warn_of_size(uint64_t size, bool *has_warned);

#endif
