#include "analysis/hang/state_file.h"

#include <string.h>

#include "analysis/hang/state_format_1.h"
#include "core/schedule.h"

/* A saved state is the structures as they lie in memory, so only a build with the same structures may read
 * it. Raise VERSION with any change of a structure that keeps these two sizes. */
#define VERSION 4
#define VERSION_WITHOUT_STACKS 3
#define LAYOUT_OF(version) \
    (UINT64_C(0x7467) << 48 | (uint64_t)(version) << 40 | \
     (sizeof(struct tg_state_head) + sizeof(struct tg_comm_state)))
#define LAYOUT LAYOUT_OF(VERSION)
_Static_assert(sizeof(struct tg_place) == 40, "saved states hold places, so a change needs a new VERSION");
/* Times and counts are held below this, so that sums of a few cannot overflow. */
#define MAX_AMOUNT (INT64_MAX / 4)

/* X(array, size of an item in the file) */
#define EACH_ARRAY(X, comm_size) \
    X(threads, sizeof(struct tg_thread_state)) \
    X(waits, sizeof(struct tg_live_wait)) \
    X(communicators, comm_size) \
    X(rank_ranges, sizeof(struct tg_rank_range)) \
    X(peers, sizeof(struct tg_peer_state)) \
    X(names, 1)
#define EACH_ARRAY_OF_STACKS(X) \
    X(stacks, sizeof(struct tg_thread_stack)) \
    X(frames.places, sizeof(struct tg_place)) \
    X(frames.strings.text, 1)

void tg_state_encode(const struct tg_rank_state *state, struct tg_bytes *bytes)
{
    struct tg_state_head head = state->head;
    head.layout = LAYOUT;
    tg_bytes_append(bytes, &head, sizeof head);
    tg_bytes_append(bytes, &state->unseen, sizeof state->unseen);
#define PUT(array, size) \
    tg_bytes_append(bytes, &state->array.count, sizeof state->array.count); \
    tg_bytes_append(bytes, state->array.items, state->array.count *(size));
    EACH_ARRAY(PUT, sizeof(struct tg_comm_state))
    tg_bytes_append(bytes, &state->stacks_head, sizeof state->stacks_head);
    EACH_ARRAY_OF_STACKS(PUT)
}

/* Copies the next array. If the bytes are too few, it moves the offset past their end, which the caller
 * checks once after the last array. */
static void *take_array(const struct tg_bytes *bytes, size_t *offset, size_t *count, size_t item_size)
{
    *count = 0;
    if (*offset <= bytes->count - sizeof *count)
        memcpy(count, bytes->items + *offset, sizeof *count);
    *offset += sizeof *count;
    if (*offset > bytes->count || *count > (bytes->count - *offset) / item_size) {
        *offset = bytes->count + 1;
        *count = 0;
        return NULL;
    }
    void *items = memcpy(tg_allocate(*count, item_size), bytes->items + *offset, *count * item_size);
    *offset += *count * item_size;
    return items;
}

static bool within(int64_t value, int64_t lowest, int64_t highest)
{
    return value >= lowest && value <= highest;
}

static bool head_is_valid(const struct tg_state_head *head, int world_size)
{
    const int64_t amounts[] = {head->saved_at,        head->silent_for,    head->hang_timeout,
                               head->active,          head->window_length, head->first_step,
                               head->end_of_requests, head->step_length};
    for (size_t i = 0; i < TG_COUNT(amounts); i++)
        if (!within(amounts[i], 0, MAX_AMOUNT))
            return false;
    return head->layout == LAYOUT && within(head->rank, 0, world_size - 1) &&
           within(head->step, TG_NONE, 2 * TG_STEP_LIMIT) && memchr(head->host, '\0', sizeof head->host);
}

static bool thread_is_valid(const struct tg_rank_state *state, const struct tg_thread_state *thread)
{
    size_t offset = thread->first_name;
    for (uint32_t i = 0; i < thread->name_count; i++) {
        const char *names = state->names.items;
        const char *end =
            offset < state->names.count ? memchr(names + offset, '\0', state->names.count - offset) : NULL;
        if (!end)
            return false;
        offset = (size_t)(end + 1 - names);
    }
    return thread->freeze < TG_FROZEN_WITH_AGENT && thread->first_name <= state->names.count &&
           thread->wait_count <= TG_LIVE_WAITS &&
           (size_t)thread->first_wait + thread->wait_count <= state->waits.count;
}

static bool comm_is_valid(const struct tg_rank_state *state, const struct tg_live_comm *live)
{
    return live->members.offset <= state->rank_ranges.count &&
           live->members.rank_range_count <= state->rank_ranges.count - live->members.offset &&
           within(live->entered, 0, MAX_AMOUNT) && live->size >= 0;
}

static bool stacks_are_valid(const struct tg_rank_state *state)
{
    const struct tg_stacks_head *head = &state->stacks_head;
    size_t strings = state->frames.strings.offsets.count;
    bool valid = head->status <= TG_STACKS_TAKEN && within(head->asleep_for, 0, MAX_AMOUNT) &&
                 within(head->usual_sleep, 0, MAX_AMOUNT);
    for (size_t i = 0; valid && i < state->stacks.count; i++) {
        const struct tg_thread_stack *stack = &state->stacks.items[i];
        valid = stack->name < strings && stack->depth <= TG_MAX_STACK_DEPTH &&
                (size_t)stack->first_place + stack->depth <= state->frames.places.count;
    }
    for (size_t i = 0; valid && i < state->frames.places.count; i++) {
        const struct tg_place *place = &state->frames.places.items[i];
        valid = place->function < strings && place->file < strings && place->module < strings &&
                place->build_id < strings && place->owner < TG_OWNER_COUNT;
    }
    return valid;
}

static bool is_valid(const struct tg_rank_state *state, int world_size)
{
    bool valid = head_is_valid(&state->head, world_size) && state->threads.count <= TG_LIVE_THREADS &&
                 state->communicators.count <= TG_LIVE_COMMS && stacks_are_valid(state);
    for (size_t i = 0; valid && i < state->threads.count; i++)
        valid = thread_is_valid(state, &state->threads.items[i]);
    for (size_t i = 0; valid && i < state->waits.count; i++)
        valid = state->waits.items[i].kind < TG_OPERATION_KIND_COUNT &&
                within(state->waits.items[i].sequence, TG_NONE, MAX_AMOUNT);
    for (size_t i = 0; valid && i < state->communicators.count; i++)
        valid = comm_is_valid(state, &state->communicators.items[i].live);
    for (size_t i = 0; valid && i < state->rank_ranges.count; i++)
        valid = tg_rank_range_is_within(state->rank_ranges.items[i], world_size);
    return valid;
}

bool tg_state_decode(const struct tg_bytes *bytes, int world_size, struct tg_rank_state *state)
{
    size_t offset = sizeof state->head;
    *state = (struct tg_rank_state){0};
    if (bytes->count < offset + sizeof state->unseen)
        return false;
    memcpy(&state->head, bytes->items, offset);
    bool is_format_1 = state->head.layout == TG_STATE_1_LAYOUT;
    if (!is_format_1) {
        memcpy(&state->unseen, bytes->items + offset, sizeof state->unseen);
        offset += sizeof state->unseen;
    }
    size_t comm_size = is_format_1 ? TG_STATE_1_COMM_SIZE : sizeof(struct tg_comm_state);
#define TAKE(array, size) state->array.items = take_array(bytes, &offset, &state->array.count, size);
    EACH_ARRAY(TAKE, comm_size)
    if (is_format_1)
        tg_state_convert_format_1(state);
    if (is_format_1 || state->head.layout == LAYOUT_OF(VERSION_WITHOUT_STACKS)) {
        state->head.layout = LAYOUT;
    } else {
        if (offset + sizeof state->stacks_head <= bytes->count)
            memcpy(&state->stacks_head, bytes->items + offset, sizeof state->stacks_head);
        offset += sizeof state->stacks_head;
        EACH_ARRAY_OF_STACKS(TAKE)
        tg_names_index(&state->frames.strings);
    }
    if (offset == bytes->count && is_valid(state, world_size))
        return true;
    tg_state_free(state);
    return false;
}
