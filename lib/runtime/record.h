/* What sources call to record. Every call but tg_window_step() needs a session (session.h). */
#ifndef TG_RUNTIME_RECORD_H
#define TG_RUNTIME_RECORD_H

#include "runtime/control/spool_format.h"
#include "runtime/current.h"
#include "runtime/members.h"

struct tg_new_arg {
    const char *key;
    enum tg_arg_type type;
    int64_t value;
    const char *text;
};

struct tg_label {
    const char *name;
    const struct tg_new_arg *args;
    uint8_t arg_count;
};

struct tg_new_event {
    enum tg_event_kind kind;
    uint8_t flags;
    struct tg_label label;
    int64_t start, end, correlation;
    int32_t device; /* of an event on a GPU */
    int64_t track;  /* its stream; otherwise a thread, where 0 is the calling one */
    const struct tg_spooled_operation *operations;
    uint32_t operation_count;
};

/* The current window and step (windows.h), or 0 while nothing is recorded. */
static inline uint64_t tg_window_step(void)
{
    return tg_session ? atomic_load_explicit(&tg_session->windows.window_step, memory_order_relaxed) : 0;
}

/* An event that began at this position. Does nothing for position 0. */
void tg_record_event(uint64_t window_step, const struct tg_new_event *event);

/* A mark or a counter sample, now. */
void tg_record_instant(enum tg_event_kind kind, const struct tg_label *label);

/* The tracer's own work on this thread, from `start` until now. */
void tg_record_overhead(const char *name, int64_t start);

void tg_record_dropped(enum tg_drop_reason reason, int64_t count);

/* The two halves of a range or a span, for ranges.h. If even the second finds no room, the agent ends the
 * range later and marks it unfinished. */
bool tg_record_begin(enum tg_event_kind kind, uint64_t id, const struct tg_label *label);
void tg_record_end(enum tg_event_kind kind, uint64_t id, bool withdrawn);

/* Names hold outside windows too. */
void tg_record_thread_name(int64_t thread, const char *name);
void tg_record_device_name(int32_t device, const char *name);

#endif
