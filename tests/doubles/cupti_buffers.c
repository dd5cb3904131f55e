/* How the double of CUPTI hands records over. Each thread asks for buffers of its own unless that is switched
 * off, one for its calls and one for its GPU work. A full one comes back on a worker thread once its work has
 * ended. A flush returns work before calls, and fills in the times in a buffer that it withholds. Any other
 * buffer comes back with its records backwards, but for the first, which has been visible all along. The
 * first buffer never comes back.
 *
 * CUPTI_DOUBLE_RECORDS: a buffer is full when it has this many records.
 * CUPTI_DOUBLE_HIDES_TIMES: the times are not in a buffer until it comes back. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "cupti_parts.h"

enum {
    MAX_RECORDS = 4096
};

struct buffer {
    struct buffer *next;
    pthread_t thread;
    bool holds_calls, full, was_withheld;
    int flushes_to_miss;
    uint8_t *data;
    size_t size, count;
    struct activity activities[MAX_RECORDS];
};

/* This lock is held while a buffer is handed back, as the real CUPTI holds its own. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *outstanding;
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;

static bool per_thread = true, wants_zeros;
static int held, peak;

static struct activity as_of_now(struct activity activity)
{
    if (activity.later_times) {
        activity.end = activity.later_times[1];
        activity.start = activity.later_times[0];
    }
    return activity;
}

static bool is_finished(const struct buffer *buffer, uint64_t now)
{
    for (size_t i = 0; i < buffer->count; i++)
        if (as_of_now(buffer->activities[i]).end > now)
            return false;
    return true;
}

static size_t write_records(struct buffer *buffer, size_t count, uint64_t now, bool backwards)
{
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        struct activity activity = as_of_now(buffer->activities[backwards && i > 0 ? count - i : i]);
        write_record(buffer->data + used, activity, activity.end <= now);
        used += record_size(activity.kind);
    }
    return used;
}

static void complete_some(bool even_unfilled, bool even_unfinished)
{
    uint64_t now = double_now();
    for (int pass = 0; pass < 2; pass++) {
        for (struct buffer **link = &outstanding; *link;) {
            struct buffer *buffer = *link;
            bool is_asked = buffer->holds_calls == (pass == 1) && (buffer->full || even_unfilled);
            bool due = is_asked && (even_unfinished || is_finished(buffer, now));
            if (due && buffer->flushes_to_miss == 0) {
                *link = buffer->next;
                size_t used = write_records(buffer, buffer->count, now, !buffer->was_withheld);
                complete_buffer(NULL, 0, buffer->data, buffer->size, used);
                free(buffer);
                held--;
                continue;
            }
            if (due && even_unfinished)
                buffer->flushes_to_miss--;
            if (is_asked && even_unfilled)
                write_records(buffer, buffer->count, getenv("CUPTI_DOUBLE_HIDES_TIMES") ? 0 : now, false);
            buffer->was_withheld |= is_asked && even_unfilled;
            link = &buffer->next;
        }
    }
}

static void *complete_full_buffers(void *unused)
{
    for (;; usleep(5000)) {
        pthread_mutex_lock(&lock);
        complete_some(false, false);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

void buffers_register(CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc completion)
{
    pthread_t worker;
    pthread_mutex_lock(&lock);
    double_require(request_buffer || pthread_create(&worker, NULL, complete_full_buffers, NULL) == 0,
                   "no worker thread");
    request_buffer = request;
    complete_buffer = completion;
    pthread_mutex_unlock(&lock);
}

static struct buffer *new_buffer(bool holds_calls)
{
    static uint8_t *kept;
    struct buffer *buffer = calloc(1, sizeof *buffer);
    double_require(buffer, "out of memory");
    if (!kept)
        request_buffer(&kept, &buffer->size, &(size_t){0});
    request_buffer(&buffer->data, &buffer->size, &(size_t){0});
    if (!buffer->data) {
        free(buffer);
        return NULL;
    }
    double_require((uintptr_t)buffer->data % 8 == 0 && buffer->size >= (size_t)MAX_RECORDS * 224,
                   "a buffer is misaligned or small");
    double_require(buffer->data != kept, "a buffer was given twice");
    for (const struct buffer *other = outstanding; other; other = other->next)
        double_require(other->data != buffer->data, "a buffer was given twice");
    for (size_t i = 0; wants_zeros && i < buffer->size; i += 512)
        double_require(buffer->data[i] == 0, "a buffer was promised to be zeroed");
    peak = ++held > peak ? held : peak;
    buffer->thread = pthread_self();
    buffer->holds_calls = holds_calls;
    buffer->next = outstanding;
    return outstanding = buffer;
}

bool buffers_add(struct activity activity)
{
    const char *limit = getenv("CUPTI_DOUBLE_RECORDS");
    bool is_call =
        activity.kind == CUPTI_ACTIVITY_KIND_DRIVER || activity.kind == CUPTI_ACTIVITY_KIND_RUNTIME;
    /* A hole hides the rest of its buffer, so it has one to itself. */
    bool is_late = is_named(activity, "late"), is_alone = is_late || is_named(activity, "hole");
    pthread_mutex_lock(&lock);
    struct buffer *buffer = is_alone ? NULL : outstanding;
    while (buffer && (buffer->full || buffer->holds_calls != is_call ||
                      (per_thread && !pthread_equal(buffer->thread, pthread_self()))))
        buffer = buffer->next;
    buffer = buffer ? buffer : new_buffer(is_call);
    if (!buffer) {
        pthread_mutex_unlock(&lock);
        return false;
    }
    buffer->activities[buffer->count++] = activity;
    if (buffer->count == 1)
        write_records(buffer, 1, 0, false);
    buffer->full = is_alone || buffer->count == (limit ? strtoul(limit, NULL, 10) : MAX_RECORDS);
    buffer->flushes_to_miss = is_late ? 1 : 0;
    pthread_mutex_unlock(&lock);
    return true;
}

void buffers_flush(bool forced)
{
    pthread_mutex_lock(&lock);
    complete_some(true, forced);
    pthread_mutex_unlock(&lock);
}

void buffers_forget(void)
{
    pthread_mutex_lock(&lock);
    for (struct buffer *buffer = outstanding; buffer; buffer = buffer->next)
        buffer->count = 0;
    pthread_mutex_unlock(&lock);
}

void buffers_set_attribute(CUpti_ActivityAttribute attribute, bool value)
{
    double_require(!request_buffer, "an attribute was set after the buffers were registered");
    if (attribute == CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER)
        wants_zeros = value;
    else if (attribute == 9)
        per_thread = value;
}

int buffers_peak(void)
{
    return peak;
}
