#include "record/record.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/clock.h"
#include "record/spool.h"
#include "record/windows.h"

struct open_range {
    const void *domain;
    uint64_t id;  /* 0 if it was not recorded */
    int64_t step; /* that it started, or TG_NONE */
    int depth;
};

struct thread {
    struct tg_spool_writer writer;
    uint64_t position; /* as last written to the spool */
    uint64_t range_count;
    TG_ARRAY(struct open_range) stack;
};

/* Initial-exec: one instruction to read, and small enough to work when the library is opened late. */
static _Thread_local struct thread *current __attribute__((tls_model("initial-exec")));
static pthread_key_t thread_key;

/* A span's id is a count above this flag, so that its end needs no table. */
enum {
    SPAN_RECORDED = 1
};
static _Atomic uint64_t span_count, step_span;
static _Atomic int64_t step_of_span;

/* What this process has put in the members file, for a slot that it may yet move to. */
static struct {
    pthread_mutex_t lock;
    struct tg_bytes file;
} members = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void end_thread(void *state)
{
    struct thread *thread = state;
    tg_spool_end_thread(&thread->writer);
    free(thread->stack.items);
    free(thread);
    current = NULL;
}

static void create_thread_key(void)
{
    pthread_key_create(&thread_key, end_thread);
}

static struct thread *this_thread(void)
{
    if (current)
        return current;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_thread_key);
    current = calloc(1, sizeof *current);
    if (current) {
        current->writer.thread = syscall(SYS_gettid);
        pthread_setspecific(thread_key, current);
    }
    return current;
}

void tg_record_after_fork(void)
{
    tg_spool_forget();
    pthread_mutex_init(&members.lock, NULL);
    step_span = 0;
    if (!current)
        return;
    current->writer = (struct tg_spool_writer){.thread = syscall(SYS_gettid)};
    current->position = 0;
    for (size_t i = 0; i < current->stack.count; i++) {
        current->stack.items[i].id = 0;
        current->stack.items[i].step = TG_NONE;
    }
}

void tg_record_dropped(enum tg_drop_reason reason, int64_t count)
{
    atomic_fetch_add_explicit(&tg_session->dropped[reason], count, memory_order_relaxed);
}

static size_t text_size(const char *text)
{
    return strnlen(text, TG_TEXT_LIMIT) + 1;
}

static size_t args_size(const struct tg_label *label)
{
    size_t size = 0;
    for (const struct tg_new_arg *arg = label->args; arg && arg < label->args + label->arg_count; arg++)
        size += 1 + text_size(arg->key) +
                (tg_arg_is_string(arg->type) ? text_size(arg->text) : sizeof arg->value);
    return size;
}

static char *put_text(char *next, const char *text, size_t size)
{
    memcpy(next, text, size - 1);
    next[size - 1] = '\0';
    return next + size;
}

static void put_args(char *next, const struct tg_label *label)
{
    for (const struct tg_new_arg *arg = label->args; arg && arg < label->args + label->arg_count; arg++) {
        *next++ = (char)arg->type;
        next = put_text(next, arg->key, text_size(arg->key));
        if (tg_arg_is_string(arg->type))
            next = put_text(next, arg->text, text_size(arg->text));
        else
            next = mempcpy(next, &arg->value, sizeof arg->value);
    }
}

/* Writes the fixed part that `head` begins, then `extra`, then the label. */
static inline bool write_record(struct thread *thread, struct tg_record *head, size_t head_size,
                                const void *extra, size_t extra_size, const struct tg_label *label)
{
    size_t name_size = text_size(label->name);
    head->arg_count = label->arg_count;
    head->size = (uint32_t)(head_size + extra_size + name_size + args_size(label) + 7) & ~7U;
    bool large = head->size > TG_LARGEST_RECORD;
    thread->writer.failure = TG_DROP_MEMORY;
    char *record =
        large ? calloc(1, head->size) : tg_spool_reserve(tg_session, &thread->writer, head->size, false);
    if (!record)
        return false;

    memcpy(record, head, head_size);
    if (extra_size > 0)
        memcpy(record + head_size, extra, extra_size);
    put_args(put_text(record + head_size + extra_size, label->name, name_size), label);
    if (!large) {
        tg_spool_commit(&thread->writer, head->size);
        return true;
    }
    bool written = tg_spool_write_large(tg_session, &thread->writer, (struct tg_record *)record);
    free(record);
    return written;
}

static void write_name(struct thread *thread, enum tg_record_type type, int64_t of, const char *name,
                       bool weak)
{
    struct tg_value_record record = {{.type = type, .flags = weak}, (uint64_t)of};
    write_record(thread, &record.head, sizeof record, NULL, 0, &(struct tg_label){.name = name});
}

static bool write_position(struct thread *thread, uint64_t position)
{
    if (thread->writer.slot != tg_session) {
        thread->writer = (struct tg_spool_writer){.thread = thread->writer.thread};
        thread->position = 0;
    }
    if (position > tg_session->windows.used_position)
        tg_session->windows.used_position = position;
    struct tg_value_record *record = tg_spool_reserve(tg_session, &thread->writer, sizeof *record, false);
    if (!record)
        return false;
    *record = (struct tg_value_record){{.size = sizeof *record, .type = TG_RECORD_POSITION}, position};
    tg_spool_commit(&thread->writer, sizeof *record);

    char name[17] = {0};
    if (thread->position == 0 && prctl(PR_GET_NAME, name) == 0)
        write_name(thread, TG_RECORD_THREAD_NAME, thread->writer.thread, name, true);
    thread->position = position;
    return true;
}

/* The same as write_record, for a record that is or begins an event, whose loss must be counted. */
static inline bool write_event(uint64_t position, struct tg_record *head, size_t head_size, const void *extra,
                               size_t extra_size, const struct tg_label *label)
{
    struct thread *thread = this_thread();
    if (thread && (position == thread->position || write_position(thread, position)) &&
        write_record(thread, head, head_size, extra, extra_size, label))
        return true;
    tg_record_dropped(thread ? thread->writer.failure : TG_DROP_MEMORY, 1);
    return false;
}

void tg_record_event(uint64_t position, const struct tg_new_event *event)
{
    if (!position)
        return;
    struct tg_event_record record = {
        .head = {.type = TG_RECORD_EVENT, .kind = event->kind, .flags = event->flags},
        .start = event->start,
        .end = event->end,
        .correlation = event->correlation,
        .track = event->track,
        .device = tg_is_on_gpu(event->kind) ? event->device : TG_NONE,
        .operation_count = event->operation_count,
    };
    write_event(position, &record.head, sizeof record, event->operations,
                event->operation_count * sizeof *event->operations, &event->label);
}

void tg_record_instant(enum tg_event_kind kind, const struct tg_label *label)
{
    uint64_t position = tg_position();
    int64_t now = position ? tg_now() : 0;
    tg_record_event(position,
                    &(struct tg_new_event){.kind = kind, .label = *label, .start = now, .end = now});
}

void tg_record_overhead(const char *name, int64_t start)
{
    struct tg_new_event event = {.kind = TG_OVERHEAD, .label = {name}, .start = start, .end = tg_now()};
    /* Work that began before this window is no part of it. */
    tg_record_event(tg_position() ? tg_windows_position_at(tg_session, start) : 0, &event);
}

static bool write_begin(enum tg_event_kind kind, uint64_t id, const struct tg_label *label)
{
    uint64_t position = tg_position();
    if (!position)
        return false;
    struct tg_edge_record record = {{.type = TG_RECORD_BEGIN, .kind = kind}, tg_now(), id};
    return write_event(position, &record.head, sizeof record, NULL, 0, label);
}

/* If even this finds no room, the agent ends the range later and marks it unfinished. */
static void write_end(enum tg_event_kind kind, uint64_t id, bool withdrawn)
{
    int64_t now = tg_now();
    struct thread *thread = this_thread();
    struct tg_edge_record *record =
        thread ? tg_spool_reserve(tg_session, &thread->writer, sizeof *record, true) : NULL;
    if (record) {
        *record = (struct tg_edge_record){
            {.size = sizeof *record, .type = TG_RECORD_END, .kind = kind, .flags = withdrawn}, now, id};
        tg_spool_commit(&thread->writer, sizeof *record);
    }
}

static int64_t begin_step_if_named(const char *name)
{
    const char *step_range = tg_session->settings.step_range;
    bool starts_step = *step_range && *name == *step_range && strcmp(name, step_range) == 0;
    return starts_step ? tg_windows_begin_step(tg_session) : TG_NONE;
}

static struct open_range *innermost(struct thread *thread, const void *domain)
{
    for (size_t i = thread->stack.count; i > 0; i--)
        if (thread->stack.items[i - 1].domain == domain)
            return &thread->stack.items[i - 1];
    return NULL;
}

int tg_range_push(const void *domain, const struct tg_label *label, bool keep)
{
    struct thread *thread = this_thread();
    if (!thread || (thread->stack.count == thread->stack.capacity &&
                    !TG_TRY_RESERVE(thread->stack, thread->stack.count + 1))) {
        tg_record_dropped(TG_DROP_MEMORY, keep && tg_position());
        return -1;
    }
    const struct open_range *parent = innermost(thread, domain);
    struct open_range range = {domain, ++thread->range_count, begin_step_if_named(label->name),
                               parent ? parent->depth + 1 : 0};
    if (!keep || !write_begin(TG_RANGE, range.id, label))
        range.id = 0;
    thread->stack.items[thread->stack.count++] = range;
    return range.depth;
}

int tg_range_pop(const void *domain)
{
    struct open_range *top = current ? innermost(current, domain) : NULL;
    if (!top)
        return -1;
    struct open_range range = *top;
    if (range.id)
        write_end(TG_RANGE, range.id, false);
    for (current->stack.count--; top < current->stack.items + current->stack.count; top++)
        top[0] = top[1];
    if (range.step != TG_NONE)
        tg_windows_end_step(tg_session, range.step);
    return range.depth;
}

static uint64_t start_span(enum tg_event_kind kind, const struct tg_label *label, bool keep)
{
    uint64_t id = ++span_count << 1;
    return keep && write_begin(kind, id | SPAN_RECORDED, label) ? id | SPAN_RECORDED : id;
}

uint64_t tg_span_start(const struct tg_label *label, bool keep)
{
    int64_t step = begin_step_if_named(label->name);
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
        write_end(TG_SPAN, id, false);
    if (id && id == step_span)
        tg_windows_end_step(tg_session, step_of_span);
}

void tg_record_step(void)
{
    if (tg_session->settings.step_range[0])
        return;
    tg_span_end(atomic_exchange(&step_span, 0));
    int64_t step = tg_windows_begin_step(tg_session);
    if (step == TG_NONE || !tg_position())
        return;
    char name[32];
    snprintf(name, sizeof name, "step %" PRId64, step);
    step_span = start_span(TG_STEP, &(struct tg_label){.name = name}, true);
    /* The step itself is no use of its position: the thread's next event is. */
    tg_session->windows.used_position = 0;
    if (current)
        current->position = UINT64_MAX;
}

bool tg_record_withdraw_step(uint64_t position)
{
    if (!(step_span & SPAN_RECORDED) || tg_session->windows.used_position >= position)
        return false;
    write_end(TG_STEP, atomic_exchange(&step_span, 0), true);
    return true;
}

static void record_name(enum tg_record_type type, int64_t of, const char *name)
{
    if (tg_session->recorded && !tg_session->failed && this_thread())
        write_name(current, type, of, name, false);
}

void tg_record_thread_name(int64_t thread, const char *name)
{
    record_name(TG_RECORD_THREAD_NAME, thread, name);
}

void tg_record_device_name(int32_t device, const char *name)
{
    record_name(TG_RECORD_DEVICE_NAME, device, name);
}

static bool write_members(const void *runs, size_t size, uint64_t offset)
{
    int file = open(tg_slot_file(tg_session, TG_FILE_MEMBERS).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    bool written = file >= 0 && tg_file_size_allowed(offset + size) && tg_write_at(file, runs, size, offset);
    if (file >= 0)
        close(file);
    return written;
}

static bool remember_members(const void *runs, size_t size, uint64_t offset)
{
    pthread_mutex_lock(&members.lock);
    bool has_room = size > 0 && TG_TRY_RESERVE(members.file, offset + size);
    if (has_room) {
        if (offset > members.file.count)
            memset(members.file.items + members.file.count, 0, offset - members.file.count);
        memcpy(members.file.items + offset, runs, size);
        members.file.count = TG_MAX(members.file.count, offset + size);
    }
    pthread_mutex_unlock(&members.lock);
    return has_room;
}

bool tg_record_members(const struct tg_member_run *runs, struct tg_members_place *place)
{
    int saved_errno = errno;
    size_t size = place->run_count * sizeof *runs;
    place->offset = atomic_fetch_add(&tg_session->members_size, size);
    bool remembered = remember_members(runs, size, place->offset);
    bool stored = tg_session->waiting ? remembered : write_members(runs, size, place->offset);
    errno = saved_errno;
    return stored;
}

void tg_record_after_move(void)
{
    tg_spool_abandon();
    pthread_mutex_lock(&members.lock);
    tg_session->members_size = TG_MAX(tg_session->members_size, members.file.count);
    if (members.file.count > 0)
        write_members(members.file.items, members.file.count, 0);
    pthread_mutex_unlock(&members.lock);
}
