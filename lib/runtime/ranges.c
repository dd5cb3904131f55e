/* Each range goes into the thread's live state, where the count `moves` shows the watchdog that the thread is
 * not stuck. In a window it also goes into the spool, with a stamp: a cheap reading of the clock (stamp.h).
 */
#include "runtime/ranges.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "core/pool.h"
#include "runtime/control/windows.h"
#include "runtime/record.h"
#include "runtime/thread.h"

/* A span may end on any thread, so its id holds all that the end must know:
 *
 *     | a count | its entry in the live state, plus one (19 bits) | whether it is recorded (1 bit) | */
enum {
    SPAN_RECORDED = 1,
    SPAN_ENTRIES = 1 << 19,
};
_Static_assert(TG_LIVE_THREADS *TG_LIVE_SPANS < SPAN_ENTRIES, "every entry needs a number");

static _Atomic uint64_t span_count, step_span;
static _Atomic int64_t step_of_span;

/* Names are short, so a call of memcpy would cost more than the copy. */
static inline void copy_name(char *to, const char *name, size_t size)
{
    if (size >= 8) {
        for (size_t i = 0; i < size - 8; i += 8) {
            memcpy(to + i, name + i, 8);
            __asm__(""); /* This keeps the compiler from turning the loop into that call. */
        }
        memcpy(to + size - 8, name + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, name, 4);
        memcpy(to + size - 4, name + size - 4, 4);
    } else {
        to[0] = name[0];
        to[size / 2] = name[size / 2];
        to[size - 1] = name[size - 1];
    }
}

static inline int64_t begin_step_if_named(struct tg_control *control, const char *name)
{
    const char *step_range = control->settings.step_range;
    bool starts_step = *name == *step_range && *step_range && strcmp(name, step_range) == 0;
    return starts_step ? tg_windows_begin_step(control) : TG_NONE;
}

static inline struct tg_open_range *innermost(struct tg_thread *thread, const void *domain)
{
    for (size_t i = thread->stack.count; i > 0; i--)
        if (thread->stack.items[i - 1].domain == domain)
            return &thread->stack.items[i - 1];
    return NULL;
}

/* Once a range is lost for want of memory, those inside it are lost too, since their ends could not be told
 * apart. */
static bool is_losing(const struct tg_thread *thread)
{
    return thread->beyond_stack > thread->deep.count;
}

static int lose_range(struct tg_thread *thread, bool keep)
{
    if (thread)
        thread->beyond_stack++;
    if (keep && tg_window_step())
        tg_record_dropped(TG_DROP_MEMORY, 1);
    return -1;
}

/* It has none while any range is open beyond it. */
static inline bool stack_has_room(const struct tg_thread *thread)
{
    return thread->stack.count < thread->stack.capacity;
}

static bool grow_stack(struct tg_thread *thread)
{
    int saved_errno = errno;
    bool grown = TG_POOL_RESERVE(thread->stack, thread->stack.count + 1);
    errno = saved_errno;
    return grown;
}

/* Returns how many of the domain's ranges are open. */
static int open_count(struct tg_thread *thread, const void *domain)
{
    const struct tg_open_range *stacked = innermost(thread, domain);
    size_t count = (stacked ? (size_t)stacked->depth + 1 : 0) + tg_deep_count(&thread->deep, domain);
    return (int)TG_MIN(count, INT_MAX);
}

/* A deep range has a long record with an id that never repeats. The agent may have written the range out
 * before its pop comes, and must not take that pop for another's. */
static int push_deep(struct tg_thread *thread, const void *domain, const struct tg_label *label, bool keep)
{
    int depth = open_count(thread, domain);
    struct tg_deep_range *range = tg_deep_push(&thread->deep, domain);
    if (!range)
        return lose_range(thread, keep);
    thread->beyond_stack++;
    thread->live->moves++;
    *range = (struct tg_deep_range){.step = begin_step_if_named(thread->control, label->name)};
    uint64_t id = UINT16_MAX + ++thread->deep.recorded;
    if (keep && tg_record_begin(TG_RANGE, id, label))
        range->id = id;
    return depth;
}

static int pop_deep(struct tg_thread *thread, const void *domain)
{
    struct tg_deep_range range = tg_deep_pop(&thread->deep, domain);
    thread->beyond_stack--;
    thread->live->moves++;
    if (range.id)
        tg_record_end(TG_RANGE, range.id, false);
    if (range.step != TG_NONE)
        tg_windows_end_step(thread->control, range.step);
    return open_count(thread, domain);
}

static inline bool write_push(struct tg_thread *thread, uint64_t window_step, uint16_t id, const char *name,
                              size_t name_size)
{
    int64_t now = tg_thread_stamp(thread, window_step);
    uint8_t size = (uint8_t)((sizeof(struct tg_short_boundary) + name_size + 7) & ~7U);
    struct tg_short_boundary *record = tg_thread_reserve_short(thread, window_step, now, size);
    if (!record)
        return false;
    *record = (struct tg_short_boundary){TG_RECORD_PUSH, size, id, (uint32_t)(now - thread->epoch)};
    copy_name((char *)(record + 1), name, name_size);
    tg_spool_submit(&thread->writer, size);
    return true;
}

/* Puts a range on the thread's stack, which must have room, and into its live state. It records nothing. */
TG_INLINE struct tg_open_range *stack_range(struct tg_thread *thread, const void *domain, const char *name,
                                            size_t name_size, int64_t step)
{
    const struct tg_open_range *parent = innermost(thread, domain);
    size_t level = thread->stack.count++;
    struct tg_open_range *range = &thread->stack.items[level];
    struct tg_live_thread *live = thread->live;
    *range = (struct tg_open_range){domain, step, parent ? parent->depth + 1 : 0, 0};
    live->depth = (uint32_t)level + 1;
    live->moves++;
    if (TG_LIKELY(level < TG_LIVE_RANGES))
        copy_name(live->ranges[level], name, TG_MIN(name_size, TG_LIVE_NAME_SIZE));
    return range;
}

/* The label is NULL for a name with no arguments. */
__attribute__((noinline)) static int push(const void *domain, const char *name, const struct tg_label *label,
                                          bool keep)
{
    size_t name_size = strlen(name) + 1;
    struct tg_thread *thread = tg_this_thread();
    if (!TG_LIKELY(thread && stack_has_room(thread))) {
        if (!thread || is_losing(thread))
            return lose_range(thread, keep);
        if (thread->beyond_stack || thread->stack.count >= TG_STACK_DEPTH)
            return push_deep(thread, domain, label ? label : &(struct tg_label){.name = name}, keep);
        if (!grow_stack(thread))
            return lose_range(thread, keep);
    }
    struct tg_open_range *range =
        stack_range(thread, domain, name, name_size, begin_step_if_named(thread->control, name));
    uint64_t window_step = atomic_load_explicit(&thread->control->windows.window_step, memory_order_relaxed);
    if (!keep || !window_step)
        return range->depth;
    uint16_t id = thread->last_range_id = thread->last_range_id == UINT16_MAX ? 1 : thread->last_range_id + 1;
    bool is_short = !label && name_size <= UINT8_MAX - 7 - sizeof(struct tg_short_boundary);
    if (is_short ? write_push(thread, window_step, id, name, name_size)
                 : tg_record_begin(TG_RANGE, id, label ? label : &(struct tg_label){.name = name}))
        range->id = id;
    return range->depth;
}

/* This is the fast path. Outside windows most pushes only go on the stack, and most pops only come off it. */
int tg_range_push_name(const void *domain, const char *name, bool keep)
{
    struct tg_thread *thread = tg_thread;
    const struct tg_control *control = tg_session;
    if (!thread || atomic_load_explicit(&control->windows.window_step, memory_order_relaxed) ||
        thread->control != control || !stack_has_room(thread) || *name == *control->settings.step_range)
        return push(domain, name, NULL, keep);
    return stack_range(thread, domain, name, strlen(name) + 1, TG_NONE)->depth;
}

int tg_range_push(const void *domain, const struct tg_label *label, bool keep)
{
    return label->arg_count ? push(domain, label->name, label, keep)
                            : tg_range_push_name(domain, label->name, keep);
}

static inline void write_pop(struct tg_thread *thread, uint16_t id)
{
    int64_t now = tg_stamp();
    if (!TG_LIKELY(tg_thread_reaches(thread, now))) {
        tg_record_end(TG_RANGE, id, false);
        return;
    }
    struct tg_short_boundary *record =
        tg_spool_reserve(thread->control, &thread->writer, sizeof *record, true);
    if (record) {
        *record =
            (struct tg_short_boundary){TG_RECORD_POP, sizeof *record, id, (uint32_t)(now - thread->epoch)};
        tg_spool_submit(&thread->writer, sizeof *record);
    }
}

/* One array holds the ranges of all domains, which need not nest in each other. So a pop can leave a gap in
 * it. */
static void close_gap(struct tg_thread *thread, size_t level)
{
    for (; level < thread->stack.count; level++) {
        thread->stack.items[level] = thread->stack.items[level + 1];
        if (level + 1 < TG_LIVE_RANGES)
            memcpy(thread->live->ranges[level], thread->live->ranges[level + 1], TG_LIVE_NAME_SIZE);
        else if (level < TG_LIVE_RANGES)
            thread->live->ranges[level][0] = '\0';
    }
}

__attribute__((noinline)) static int pop(const void *domain)
{
    struct tg_thread *thread = tg_this_thread();
    if (!TG_LIKELY(thread && !thread->beyond_stack)) {
        if (!thread)
            return -1;
        if (is_losing(thread)) {
            thread->beyond_stack--;
            return -1;
        }
        if (tg_deep_count(&thread->deep, domain) > 0)
            return pop_deep(thread, domain);
    }
    const struct tg_open_range *range = innermost(thread, domain);
    if (!range)
        return -1;
    if (range->id)
        write_pop(thread, range->id);
    int64_t step = range->step;
    int depth = range->depth;
    thread->live->depth = (uint32_t)--thread->stack.count;
    thread->live->moves++;
    if (!TG_LIKELY(!thread->beyond_stack))
        thread->stack.capacity = thread->stack.count; /* This spares each push a second test. */
    if (!TG_LIKELY(range == thread->stack.items + thread->stack.count))
        close_gap(thread, (size_t)(range - thread->stack.items));
    if (!TG_LIKELY(step == TG_NONE))
        tg_windows_end_step(thread->control, step);
    return depth;
}

int tg_range_pop(const void *domain)
{
    struct tg_thread *thread = tg_thread;
    if (!thread || thread->stack.count == 0 || thread->beyond_stack)
        return pop(domain);
    const struct tg_open_range *range = &TG_LAST(thread->stack);
    if (range->id || range->domain != domain || range->step != TG_NONE || thread->control != tg_session)
        return pop(domain);
    thread->live->depth = (uint32_t)--thread->stack.count;
    thread->live->moves++;
    return range->depth;
}

/* Puts the span into the thread's live state, if that has room. Returns its id, with the entry added. */
static uint64_t show_span(uint64_t id, const char *name)
{
    struct tg_thread *thread = tg_this_thread();
    if (!thread || thread->live_index == TG_NONE)
        return id;
    thread->live->moves++;
    for (int i = 0; i < TG_LIVE_SPANS; i++) {
        struct tg_live_span *span = &thread->live->spans[i];
        if (span->id == 0) {
            id |= (uint64_t)(thread->live_index * TG_LIVE_SPANS + i + 1) << 1;
            span->depth = thread->live->depth;
            copy_name(span->name, name, strnlen(name, TG_LIVE_NAME_SIZE - 1) + 1);
            atomic_store_explicit(&span->id, id, memory_order_release);
            break;
        }
    }
    return id;
}

static void hide_span(uint64_t id)
{
    uint64_t shown = id & ~(uint64_t)SPAN_RECORDED, entry = (id >> 1) % SPAN_ENTRIES - 1;
    if (entry >= (uint64_t)TG_LIVE_THREADS * TG_LIVE_SPANS)
        return;
    struct tg_thread *thread = tg_this_thread();
    if (!thread || !thread->view)
        return;
    struct tg_live_entry starter = tg_live_mapped_entry(thread->view, (unsigned)entry / TG_LIVE_SPANS);
    /* A forked child may end its copy of a span that goes on in the parent. */
    if (starter.owner && *starter.owner == thread->process)
        atomic_compare_exchange_strong(&starter.live->spans[entry % TG_LIVE_SPANS].id, &shown, 0);
}

static uint64_t start_span(enum tg_event_kind kind, const struct tg_label *label, bool keep)
{
    uint64_t id = ++span_count * SPAN_ENTRIES << 1;
    if (kind != TG_STEP)
        id = show_span(id, label->name);
    return keep && tg_record_begin(kind, id | SPAN_RECORDED, label) ? id | SPAN_RECORDED : id;
}

uint64_t tg_span_start(const struct tg_label *label, bool keep)
{
    int64_t step = begin_step_if_named(tg_session, label->name);
    uint64_t id = start_span(TG_SPAN, label, keep);
    if (step != TG_NONE) {
        step_of_span = step;
        step_span = id;
    }
    return id;
}

void tg_span_end(uint64_t id)
{
    if (id & SPAN_RECORDED)
        tg_record_end(TG_SPAN, id, false);
    hide_span(id);
    if (id && id == step_span)
        tg_windows_end_step(tg_session, step_of_span);
}

void tg_record_step(void)
{
    if (!tg_session->settings.step_range[0])
        tg_record_step_now(NULL);
}

void tg_record_step_now(const char *domain)
{
    tg_span_end(atomic_exchange(&step_span, 0));
    int64_t step = tg_windows_begin_step(tg_session);
    if (step == TG_NONE || !tg_window_step())
        return;
    char name[32];
    snprintf(name, sizeof name, "step %" PRId64, step);
    struct tg_new_arg arg = {TG_KEY_DOMAIN, TG_ARG_TEXT, .text = domain};
    step_span = start_span(TG_STEP, &(struct tg_label){name, &arg, domain ? 1 : 0}, true);
    /* The step's own record must not count as an event in the step, or no step could be withdrawn. The
     * thread's next event writes its window_step again, and so marks the step as used. */
    tg_session->windows.used_window_step = 0;
    if (tg_thread)
        tg_thread->window_step = UINT64_MAX;
}

bool tg_record_withdraw_step(uint64_t window_step)
{
    if (!(step_span & SPAN_RECORDED) || tg_session->windows.used_window_step >= window_step)
        return false;
    tg_record_end(TG_STEP, atomic_exchange(&step_span, 0), true);
    return true;
}

void tg_ranges_after_fork(void)
{
    step_span = 0;
}
