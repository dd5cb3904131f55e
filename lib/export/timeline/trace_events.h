/* Writes the rows of Chrome's trace-event JSON, for the chrome and kineto exports. They own the output, and
 * set `pid` and `tid` before each row. */
#ifndef TG_EXPORT_TIMELINE_TRACE_EVENTS_H
#define TG_EXPORT_TIMELINE_TRACE_EVENTS_H

#include "export/output/json.h"
#include "export/timeline/scene.h"

struct tg_trace_events {
    struct tg_json json;
    int64_t origin; /* This time is written as 0. */
    int64_t pid, tid;
};

/* Writes the scene's event under this name. Returns false once the output has failed. */
bool tg_write_event(struct tg_trace_events *out, const struct tg_scene *scene, const char *name);

void tg_write_arrow_end(struct tg_trace_events *out, const struct tg_arrow_end *end);

/* Names the current process or thread, and says where a viewer sorts it. `subject` is "process" or "thread".
 */
void tg_write_title(struct tg_trace_events *out, const char *subject, const char *title, int64_t sort_index);

/* Says once that a file of this many bytes is too large for a viewer, if it is. */
void tg_warn_of_size(uint64_t size, bool *has_warned);

#endif
