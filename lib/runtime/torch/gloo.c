#include "runtime/torch/gloo.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/keywords.h"
#include "core/map.h"
#include "runtime/control/windows.h"
#include "runtime/entry.h"
#include "runtime/ranges.h"
#include "runtime/record.h"
#include "runtime/stamp.h"
#include "runtime/torch/source.h"
#include "runtime/torch/torch.h"

#define POST_PREFIX "c10d::post_"
#define FIRST_REQUEST (INT64_C(1) << 48) /* It is far above the requests of MPI and NCCL in this process. */

enum {
    KEPT_POSTS = 4096, /* An operation that waits behind more than these is matched by its times. */
    PART_SHIFT = 40,   /* The parts of one operation have its number, with their index above this bit. */
};

struct group {
    uint64_t id;
    struct tg_members_ref members;
};

struct post {
    int64_t number, began;
    uint64_t first_id, last_id; /* Its ranges have the ids between these. */
    enum tg_operation_kind kind;
    TG_ARRAY(struct tg_spooled_operation) parts;
    size_t ranges_left; /* The last parts, so many, have not begun. */
};

struct open_range {
    struct tg_torch_context context;
    uint64_t window_step;
    struct tg_new_event event;
    struct tg_spooled_operation operation;
    char name[];
};

/* The lock guards the rest. Post N lies at N modulo the size of `posts`. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TG_ARRAY(struct group) groups;
static struct post posts[KEPT_POSTS];
static int64_t post_count, request_count;

static void record(uint64_t window_step, const struct tg_new_event *event)
{
    if (!window_step || !tg_enter_to_record())
        return;
    tg_stamp_catch_up();
    tg_record_event(window_step, event);
    tg_leave();
}

/* A forked child has none of gloo's threads, one of which may have held the lock. */
static void after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
}

int32_t tracegather_torch_group(const char *name, const int *members, int count)
{
    if (groups.count == 0)
        pthread_atfork(NULL, NULL, after_fork);
    struct tg_rank_range *rank_ranges = tg_session ? calloc((size_t)count + 1, sizeof *rank_ranges) : NULL;
    if (!rank_ranges)
        return TG_NONE;
    struct group group = {
        tg_hash_bytes(tg_hash_bytes(0, name, strlen(name)), members, (size_t)count * sizeof *members),
        {.rank_range_count = tg_members_to_rank_ranges(members, count, rank_ranges),
         .library = TG_LIBRARY_PROCESS_GROUP}};
    int32_t number = TG_NONE;
    pthread_mutex_lock(&lock);
    if (tg_record_members(rank_ranges, &group.members) && TG_TRY_RESERVE(groups, groups.count + 1)) {
        number = (int32_t)groups.count++;
        groups.items[number] = group;
    }
    pthread_mutex_unlock(&lock);
    free(rank_ranges);
    return number;
}

int tracegather_torch_kind(const char *name)
{
    return (int)tg_operation_in_name(name);
}

static struct tg_spooled_operation in_group(struct tg_operation operation, int32_t group)
{
    if (group != TG_NONE && tg_torch_knows_ranks())
        return (struct tg_spooled_operation){operation, groups.items[group].id, groups.items[group].members};
    operation.sequence = operation.peer = TG_NONE;
    return (struct tg_spooled_operation){operation, .members.library = TG_LIBRARY_UNKNOWN};
}

int64_t tracegather_torch_enter_post(int kind, int32_t group, int64_t sequence, int32_t peer, int32_t tag,
                                     const int64_t *sizes, int part_count)
{
    if (!tg_torch_is_used())
        return TG_NONE;
    /* gloo does a reduce-scatter by one all-reduce for each tensor. */
    int kind_of_parts = kind == TG_REDUCE_SCATTER && part_count > 0 ? TG_ALL_REDUCE : kind;
    size_t count = (size_t)TG_MAX(part_count, 1);
    pthread_mutex_lock(&lock);
    int64_t number = post_count++;
    struct post *post = &posts[number % KEPT_POSTS];
    *post = (struct post){number,
                          tg_now(),
                          tg_torch_next_id(),
                          UINT64_MAX,
                          kind,
                          .parts.items = post->parts.items,
                          .parts.capacity = post->parts.capacity};
    if (TG_TRY_RESERVE(post->parts, count)) {
        post->parts.count = count;
        post->ranges_left = (size_t)part_count;
    }
    for (size_t i = 0; i < post->parts.count; i++)
        post->parts.items[i] = in_group(
            (struct tg_operation){.bytes = sizes[i],
                                  .sequence =
                                      sequence == TG_NONE ? TG_NONE : sequence + ((int64_t)i << PART_SHIFT),
                                  .request = FIRST_REQUEST + request_count++,
                                  .peer = peer,
                                  .tag = tag,
                                  .kind = (uint8_t)kind_of_parts,
                                  .phase = TG_POSTS},
            group);
    pthread_mutex_unlock(&lock);
    return number;
}

static struct post *find_post(int64_t number)
{
    return number != TG_NONE && post_count - number <= KEPT_POSTS ? &posts[number % KEPT_POSTS] : NULL;
}

void tracegather_torch_leave_post(int64_t number)
{
    pthread_mutex_lock(&lock);
    struct post *post = find_post(number);
    if (post)
        post->last_id = tg_torch_next_id();
    if (post && tg_window_step()) {
        char name[48] = POST_PREFIX;
        tg_copy_text(name + strlen(POST_PREFIX), sizeof name - strlen(POST_PREFIX),
                     tg_operation_name(post->kind));
        record(tg_windows_window_step_at(tg_session, post->began),
               &(struct tg_new_event){.kind = TG_RANGE,
                                      .label = {name},
                                      .start = post->began,
                                      .end = tg_now(),
                                      .operations = post->parts.items,
                                      .operation_count = (uint32_t)post->parts.count});
    }
    pthread_mutex_unlock(&lock);
}

static struct tg_spooled_operation completion_of(struct tg_spooled_operation part)
{
    part.operation.phase = TG_COMPLETES;
    return part;
}

/* Returns the post during which the range was made, or NULL. */
static struct post *post_of(struct tg_torch_range range)
{
    struct post *post;
    for (int64_t number = post_count - 1; (post = find_post(number)); number--) {
        bool encloses = post->first_id < range.id && range.id < post->last_id;
        /* Two threads may post at once. */
        if (encloses && (post->ranges_left > 0 || post->last_id == UINT64_MAX))
            return post;
    }
    return NULL;
}

struct tg_torch_context *tg_gloo_begin_range(struct tg_torch_range range)
{
    uint64_t window_step = tg_window_step();
    struct open_range *open = window_step ? malloc(sizeof *open + strlen(range.name) + 1) : NULL;
    if (window_step && !open)
        tg_record_dropped(TG_DROP_MEMORY, 1);
    if (open) {
        memcpy(open->name, range.name, strlen(range.name) + 1);
        open->window_step = window_step;
        open->event = (struct tg_new_event){.kind = TG_RANGE, .label = {open->name}, .start = tg_now()};
    }
    pthread_mutex_lock(&lock);
    struct post *post = post_of(range);
    bool is_part = post && post->ranges_left > 0;
    size_t part = is_part ? post->parts.count - post->ranges_left-- : 0;
    if (open && is_part) {
        open->operation = completion_of(post->parts.items[part]);
        open->event.operations = &open->operation;
        open->event.operation_count = 1;
    }
    pthread_mutex_unlock(&lock);
    /* A monitored barrier is made of messages, which are not operations of their own. */
    if (post && !is_part) {
        free(open);
        return NULL;
    }
    return open ? &open->context : NULL;
}

void tg_gloo_end_range(struct tg_torch_context *context)
{
    struct open_range *open = (struct open_range *)context;
    open->event.end = tg_now();
    record(open->window_step, &open->event);
}

uint64_t tracegather_torch_enter_wait(void)
{
    if (!tg_torch_is_used() || !tg_enter_to_record())
        return 0;
    uint64_t wait = tg_span_start(&(struct tg_label){.name = TG_GLOO_WAIT_NAME}, true);
    tg_leave();
    return wait;
}

void tracegather_torch_leave_wait(uint64_t wait)
{
    if (wait)
        tg_enter_now_or_soon(tg_span_end, wait);
}

void tracegather_torch_complete(int64_t began, const int64_t *numbers, int count)
{
    struct tg_spooled_operation *operations =
        tg_window_step() ? calloc((size_t)count, sizeof *operations) : NULL;
    struct tg_new_event event = {.kind = TG_RANGE, .start = began, .end = tg_now(), .operations = operations};
    pthread_mutex_lock(&lock);
    for (int i = 0; operations && i < count; i++) {
        const struct post *post = find_post(numbers[i]);
        if (post && post->parts.count > 0)
            operations[event.operation_count++] = completion_of(post->parts.items[0]);
    }
    pthread_mutex_unlock(&lock);
    if (event.operation_count > 0) {
        char name[48];
        snprintf(name, sizeof name, "gloo:%s", tg_operation_name(operations->operation.kind));
        event.label.name = name;
        record(tg_windows_window_step_at(tg_session, began), &event);
    }
    free(operations);
}
