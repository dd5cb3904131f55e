/* The functions with which a source records its events. ranges.h has those for ranges and spans.
 *
 * Each writes one record to the calling thread's block of the spool (control/spool_format.h). An event that
 * finds no room is counted as dropped. All but those that return a window_step need a session (session.h). A
 * source's entry point that a signal handler may call needs the frame of entry.h. */
#ifndef TG_RUNTIME_RECORD_H
#define TG_RUNTIME_RECORD_H

#include "runtime/control/monitored_gpu.h"
#include "runtime/control/spool_format.h"
#include "runtime/current.h"
#include "runtime/members.h"

struct tg_new_arg {
    const char *key;
    enum tg_arg_type type;
    int64_t value;
    const char *text;
};

/* An event's name and arguments. The recorder copies the texts. */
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
    int32_t device; /* Only an event on a GPU has one. */
    int64_t track;  /* It is the stream, or else the thread, where 0 means the calling one. */
    const struct tg_spooled_operation *operations;
    uint32_t operation_count;
    uint64_t site; /* An MPI call returns to this address. */
};

/* Returns the current window and step (control/window_step.h), or 0 while nothing is recorded. */
static inline uint64_t tg_window_step(void)
{
    return tg_session ? atomic_load_explicit(&tg_session->windows.window_step, memory_order_relaxed) : 0;
}

/* Returns the same for GPU work that is launched now. */
static inline uint64_t tg_gpu_window_step(void)
{
    return tg_session && tg_windows_keep_gpu_work(tg_session) ? tg_window_step() : 0;
}

/* Records an event that began at this window_step. It does nothing if that is 0. */
void tg_record_event(uint64_t window_step, const struct tg_new_event *event);

/* Appends the event to a block that is not the spool's. Returns false if there is no room. */
bool tg_encode_event(struct tg_block *block, uint64_t window_step, const struct tg_new_event *event);

/* Records a mark or a counter sample at the present time. */
void tg_record_instant(enum tg_event_kind kind, const struct tg_label *label);

/* Records the tracer's own work on this thread, from `start` until now. */
void tg_record_overhead(const char *name, int64_t start);

void tg_record_dropped(enum tg_drop_reason reason, int64_t count);

/* These record the beginning and the end of a range or a span, for ranges.c. If the end finds no room, the
 * agent ends the range later and marks it as unfinished. */
bool tg_record_begin(enum tg_event_kind kind, uint64_t id, const struct tg_label *label);
void tg_record_end(enum tg_event_kind kind, uint64_t id, bool withdrawn);

/* Names are recorded outside windows too. */
void tg_record_thread_name(int64_t thread, const char *name);
void tg_record_device(const struct tg_device_note *device);

#endif
