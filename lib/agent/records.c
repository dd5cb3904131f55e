#include "agent/records.h"

#include <string.h>

#include "agent/demangle.h"
#include "agent/members.h"
#include "agent/sampling/counters/gpus.h"
#include "runtime/control/windows.h"

/* This leaves room, within what a trace can hold, for a duration and for the shift to rank 0's clock. */
#define LATEST_TIME (INT64_MAX / 9 * 2)

static struct tg_unread reader_after(const struct tg_record *record, size_t fixed_size)
{
    return (struct tg_unread){(const char *)record + fixed_size, (const char *)record + record->size};
}

static const char *read_text(struct tg_unread *reader)
{
    const char *text = reader->next, *zero = memchr(text, '\0', (size_t)(reader->end - text));
    reader->next = zero ? zero + 1 : reader->end;
    return zero ? text : "";
}

const char *tg_record_name(const struct tg_record *record, size_t fixed_size)
{
    struct tg_unread label = reader_after(record, fixed_size);
    return read_text(&label);
}

static bool is_possible_time(int64_t time)
{
    return time >= 0 && time <= LATEST_TIME;
}

static bool is_possible_window_step(const struct tg_control *control, uint64_t window_step)
{
    return tg_window_of(window_step) >= 0 && tg_window_of(window_step) <= control->windows.closed_count;
}

static bool is_possible_operation(uint8_t kind, uint8_t phase, int32_t peer)
{
    bool is_phase = phase == TG_POSTS || phase == TG_COMPLETES || phase == TG_BLOCKING;
    return kind < TG_OPERATION_KIND_COUNT && is_phase && peer >= TG_NONE;
}

static bool is_valid_event(const struct tg_event_record *record)
{
    const struct tg_spooled_operation *spooled = (const struct tg_spooled_operation *)(record + 1);
    if (record->operation_count > (record->head.size - sizeof *record) / sizeof *spooled)
        return false;
    for (uint32_t i = 0; i < record->operation_count; i++, spooled++)
        if (spooled->members.library >= TG_LIBRARY_COUNT ||
            !is_possible_operation(spooled->operation.kind, spooled->operation.phase,
                                   spooled->operation.peer))
            return false;
    return is_possible_time(record->start) && is_possible_time(record->end) &&
           (tg_is_on_gpu(record->head.kind) || record->device == TG_NONE);
}

static bool is_possible_reading(struct tg_clock_reading reading)
{
    return reading.wall >= 0 && reading.wall <= INT64_MAX / 2 && is_possible_time(reading.ours);
}

static bool is_valid_operators(const struct tg_control *control, const struct tg_operators_record *record)
{
    const struct tg_profiler_run *run = &record->run;
    for (size_t i = 0; i < tg_operators_step_count(record); i++)
        if (record->steps[i].window_step && !is_possible_window_step(control, record->steps[i].window_step))
            return false;
    return is_possible_reading(run->before) && is_possible_reading(run->after) &&
           run->before.ours <= run->after.ours && is_possible_time(run->start) && is_possible_time(run->end);
}

static uint32_t check_call(const struct tg_short_call *record, size_t available)
{
    size_t size = tg_short_call_size(record->operation_count);
    if (size > available || !*tg_call_name(record->call))
        return 0;
    for (const struct tg_short_operation *next = record->operations;
         next < record->operations + record->operation_count; next++)
        if (!is_possible_operation(next->kind, next->phase, TG_NONE))
            return 0;
    return (uint32_t)size;
}

static bool has_valid_body(const struct tg_control *control, const struct tg_record *record)
{
    const struct tg_window_step_record *context = (const struct tg_window_step_record *)record;
    const struct tg_boundary_record *boundary = (const struct tg_boundary_record *)record;
    const struct tg_communicator_record *communicator = (const struct tg_communicator_record *)record;
    switch (record->type) {
    case TG_RECORD_WINDOW_STEP:
        return record->size == sizeof *context && is_possible_time(context->epoch) &&
               is_possible_window_step(control, context->window_step);
    case TG_RECORD_BEGIN:
    case TG_RECORD_END:
        return record->size >= sizeof *boundary && is_possible_time(boundary->time) &&
               (record->kind == TG_RANGE || record->kind == TG_SPAN || record->kind == TG_STEP);
    case TG_RECORD_EVENT:
        return record->size >= sizeof(struct tg_event_record) &&
               is_valid_event((const struct tg_event_record *)record);
    case TG_RECORD_COMMUNICATOR:
        return record->size == sizeof *communicator && communicator->members.library == TG_LIBRARY_MPI;
    case TG_RECORD_OPERATORS:
        return record->size >= sizeof(struct tg_operators_record) &&
               is_valid_operators(control, (const struct tg_operators_record *)record);
    case TG_RECORD_THREAD_NAME:
    case TG_RECORD_DEVICE_NAME:
    case TG_RECORD_FRAGMENT:
        return record->size >= sizeof(struct tg_value_record);
    default:
        return false;
    }
}

static uint32_t check_push(const struct tg_short_boundary *push, size_t available)
{
    if (push->size <= sizeof *push || push->size > available || push->size % 8 != 0)
        return 0;
    bool name_ends = memchr((const char *)push + push->size - 8, '\0', 8) != NULL;
    return name_ends ? push->size : 0;
}

uint32_t tg_record_check(const struct tg_control *control, const void *record, size_t available)
{
    const struct tg_record *head = record;
    const struct tg_short_boundary *boundary = record;
    if (available < sizeof *head)
        return 0;
    if (head->type == TG_RECORD_CALL)
        return check_call(record, available);
    if (head->type == TG_RECORD_SITE)
        return sizeof(struct tg_short_site);
    if (head->type == TG_RECORD_POP)
        return boundary->size == sizeof *boundary ? boundary->size : 0;
    if (head->type == TG_RECORD_PUSH)
        return check_push(boundary, available);
    if (head->size > available || head->size % 8 != 0 || head->kind >= TG_EVENT_KIND_COUNT)
        return 0;
    return has_valid_body(control, head) ? head->size : 0;
}

/* The next three functions first try the row that they found last time, since checking a guess is cheaper
 * than hashing. */

static uint32_t add_name(struct tg_batch *batch, const char *name, uint32_t *guess)
{
    if (*guess >= batch->strings.offsets.count || strcmp(tg_batch_string(batch, *guess), name) != 0)
        *guess = tg_names_add(&batch->strings, name);
    return *guess;
}

static inline uint32_t add_track(struct tg_batch *batch, int64_t process, int64_t id, int32_t device)
{
    static uint32_t guess;
    const struct tg_track *known = guess < batch->tracks.count ? &batch->tracks.items[guess] : NULL;
    if (!known || known->id != id || known->process != process || known->device != device)
        guess = tg_batch_add_track(batch, (struct tg_track){process, id, device, 0});
    return guess;
}

static inline uint32_t add_communicator(const struct tg_control *control, struct tg_batch *batch, uint64_t id,
                                        struct tg_members_ref members)
{
    static int64_t guess;
    if ((size_t)guess >= batch->communicators.count || batch->communicators.items[guess].id != id)
        guess = tg_batch_find_communicator(batch, id);
    if (guess == TG_NONE) {
        /* If the members cannot be read, the communicator's operations are kept, but cannot be matched. */
        struct tg_rank_range *rank_ranges = tg_read_members(control, &members);
        guess = tg_batch_add_communicator(batch, id, members.library, rank_ranges, members.rank_range_count);
        free(rank_ranges);
    }
    return (uint32_t)guess;
}

/* Rows are filled in place, because copying a struct that was just built stalls the processor. */
static inline struct tg_operation *new_operation(struct tg_batch *batch)
{
    if (batch->operations.count == batch->operations.capacity)
        TG_RESERVE(batch->operations, batch->operations.count + 1);
    return &batch->operations.items[batch->operations.count++];
}

/* Adds an event on the context's thread. Its operations must be added after it. */
static inline struct tg_event *new_event(struct tg_batch *batch, const struct tg_record_context *context,
                                         enum tg_event_kind kind, uint32_t name)
{
    uint32_t track = add_track(batch, context->process, context->thread, TG_NONE);
    if (batch->events.count == batch->events.capacity)
        TG_RESERVE(batch->events, batch->events.count + 1);
    struct tg_event *event = &batch->events.items[batch->events.count++];
    *event = (struct tg_event){.step = tg_step_of(context->window_step),
                               .name = name,
                               .track = track,
                               .first_arg = (uint32_t)batch->args.count,
                               .first_operation = (uint32_t)batch->operations.count,
                               .kind = kind};
    return event;
}

/* MPI can have peers that are no ranks of the job, if a framework has renumbered those. */
static int32_t known_peer(const struct tg_control *control, int32_t peer)
{
    return peer < control->launch.world_size ? peer : TG_NONE;
}

static void add_labelled(struct tg_batch *batch, struct tg_event event, const struct tg_record *record,
                         struct tg_unread label)
{
    event.kind = record->kind;
    const char *name = read_text(&label);
    event.name = tg_names_add(&batch->strings, event.kind == TG_KERNEL ? tg_demangle(name) : name);
    struct tg_arg arg = {0};
    while (event.arg_count < record->arg_count && tg_read_bytes(&label, &arg.type, 1) &&
           arg.type < TG_ARG_TYPE_COUNT) {
        arg.key = tg_names_add(&batch->strings, read_text(&label));
        if (tg_arg_is_string(arg.type))
            arg.value = tg_names_add(&batch->strings, read_text(&label));
        else
            tg_read_bytes(&label, &arg.value, sizeof arg.value);
        TG_APPEND(batch->args, arg);
        event.arg_count++;
    }
    tg_batch_add_event(batch, event);
}

void tg_add_range(struct tg_packer *packer, const struct tg_record_context *context, struct tg_extent extent,
                  const struct tg_boundary_record *begin)
{
    struct tg_batch *batch = tg_packer_batch_of_range(packer, context->window_step, extent.start);
    struct tg_event event = {.start = extent.start,
                             .duration = extent.duration,
                             .step = tg_step_of(context->window_step),
                             .track = add_track(batch, context->process, context->thread, TG_NONE),
                             .flags = extent.flags};
    add_labelled(batch, event, &begin->head, reader_after(&begin->head, sizeof *begin));
}

void tg_add_named_range(struct tg_packer *packer, const struct tg_record_context *context,
                        const struct tg_extent *extent, const char *name)
{
    static uint32_t guesses[256];
    struct tg_batch *batch = tg_packer_batch(packer, context->window_step);
    size_t length = strlen(name);
    uint8_t hash = (uint8_t)(length * 31 + (uint8_t)name[0] * 7 + (uint8_t)name[length > 0 ? length - 1 : 0]);
    struct tg_event *event = new_event(batch, context, TG_RANGE, add_name(batch, name, &guesses[hash]));
    event->start = extent->start;
    event->duration = extent->duration;
    event->flags = extent->flags;
}

void tg_add_event(struct tg_packer *packer, const struct tg_record_context *context,
                  const struct tg_event_record *record, uint32_t site)
{
    struct tg_batch *batch = tg_packer_batch(packer, context->window_step);
    if (record->head.kind == TG_KERNEL)
        tg_note_gpu_work(record->device);
    bool own_thread = record->device == TG_NONE && record->track == 0;
    struct tg_event event = {
        .start = record->start,
        .duration = TG_MAX(record->end - record->start, 0),
        .step = tg_step_of(context->window_step),
        .correlation = record->correlation,
        .track =
            add_track(batch, context->process, own_thread ? context->thread : record->track, record->device),
        .operation_count = record->operation_count,
        .flags = record->head.flags,
        .site = record->head.kind == TG_MPI_CALL ? site : 0,
    };
    struct tg_unread rest = reader_after(&record->head, sizeof *record);
    struct tg_spooled_operation spooled;
    for (uint32_t i = 0; i < record->operation_count && tg_read_bytes(&rest, &spooled, sizeof spooled); i++) {
        spooled.operation.communicator =
            add_communicator(packer->control, batch, spooled.communicator, spooled.members);
        if (batch->communicators.items[spooled.operation.communicator].library != TG_LIBRARY_NCCL)
            spooled.operation.peer = known_peer(packer->control, spooled.operation.peer);
        *new_operation(batch) = spooled.operation;
    }
    add_labelled(batch, event, &record->head, rest);
}

void tg_add_call(struct tg_packer *packer, const struct tg_record_context *context,
                 const struct tg_short_call *record, uint32_t site)
{
    static uint32_t guesses[TG_CALL_NAME_COUNT];
    struct tg_batch *batch = tg_packer_batch(packer, context->window_step);
    uint32_t name = add_name(batch, tg_call_name(record->call), &guesses[record->call]);
    struct tg_event *event = new_event(batch, context, TG_MPI_CALL, name);
    event->start = context->epoch + record->start;
    event->duration = record->duration;
    event->operation_count = record->operation_count;
    event->flags = record->flags;
    event->site = site;
    for (const struct tg_short_operation *next = record->operations;
         next < record->operations + record->operation_count; next++) {
        uint32_t communicator =
            add_communicator(packer->control, batch, context->communicator, context->members);
        *new_operation(batch) =
            (struct tg_operation){.bytes = next->bytes,
                                  .sequence = (int64_t)next->sequence_plus_one - 1,
                                  .request = next->request,
                                  .communicator = communicator,
                                  .peer = known_peer(packer->control, (int32_t)next->peer_plus_one - 1),
                                  .tag = next->tag,
                                  .kind = next->kind,
                                  .phase = next->phase};
    }
}

void tg_add_device(struct tg_packer *packer, const struct tg_value_record *record)
{
    struct tg_device_note note = {.rank = packer->control->launch.rank, .device = (int32_t)record->value};
    struct tg_unread label = reader_after(&record->head, sizeof *record);
    tg_copy_text(note.name, sizeof note.name, read_text(&label));
    uint8_t type;
    for (int i = 0; i < record->head.arg_count && tg_read_bytes(&label, &type, 1) && type == TG_ARG_TEXT;
         i++) {
        const char *key = read_text(&label), *text = read_text(&label);
        if (strcmp(key, TG_KEY_UUID) == 0)
            tg_copy_text(note.uuid, sizeof note.uuid, text);
        else if (strcmp(key, TG_KEY_BUS_ID) == 0)
            tg_copy_text(note.bus_id, sizeof note.bus_id, text);
    }
    if (note.bus_id[0])
        tg_note_gpu_address(note.device, note.bus_id);
    tg_packer_add_device(packer, &note);
}
