#include "call.h"

#include <string.h>

#include "runtime/entry.h"
#include "runtime/ranges.h"

struct tg_call tg_call_begin_slowly(enum tg_call_name name, struct tg_call_event *event)
{
    return tg_call_begin(name, event);
}

/* MPICH's error codes hold more than their class. */
bool tg_error_leaves_an_effect(int result)
{
    int class = result;
    tg_mpi.Error_class(result, &class);
    return class == MPI_ERR_TRUNCATE || class == MPI_ERR_IN_STATUS;
}

static void free_operations(struct tg_call_event *event)
{
    if (!TG_LIKELY(event->operations == event->few))
        free(event->operations);
}

bool tg_call_enlarge(struct tg_call_event *event)
{
    struct tg_spooled_operation *larger = reallocarray(NULL, 4 * (size_t)event->capacity, sizeof *larger);
    if (larger)
        memcpy(larger, event->operations, event->capacity * sizeof *larger);
    free_operations(event);
    if (!larger)
        tg_record_dropped(TG_DROP_MEMORY, 1);
    event->operations = larger;
    event->capacity *= 4;
    return larger != NULL;
}

_Static_assert(sizeof(struct tg_short_call) == 12 && sizeof(struct tg_short_operation) == 20,
               "released spools hold short records of this layout");
_Static_assert(TG_OPERATION_KIND_COUNT <= 1 << 6, "a short operation has 6 bits for its kind");

/* Whether all numbers fit the short record, and all operations are on one communicator. The numbers are
 * ORed together so that one comparison tests them all. A peer has only 24 bits, hence its shift. */
static bool has_short_form(const struct tg_call_event *event)
{
    uint64_t wide = event->operation_count > UINT8_MAX ? UINT64_MAX : (uint64_t)(event->end - event->start),
             others = 0;
    for (uint32_t i = 0; i < event->operation_count; i++) {
        const struct tg_operation *operation = &event->operations[i].operation;
        wide |= (uint64_t)(operation->bytes | (operation->sequence + 1) | operation->request) |
                (uint64_t)(operation->peer + 1) << 8;
        others |= event->operations[i].communicator ^ event->operations[0].communicator;
    }
    return wide <= UINT32_MAX && !others;
}

/* A short record names no communicator. It has that of the last such declaration by its thread. */
static bool declare_communicator(struct tg_thread *thread, const struct tg_spooled_operation *operation)
{
    struct tg_communicator_record record = {
        {.type = TG_RECORD_COMMUNICATOR, .size = sizeof record}, operation->communicator, operation->members};
    if (!tg_spool_append(thread->control, &thread->writer, &record, sizeof record))
        return false;
    thread->communicator = record.id;
    return true;
}

/* Returns false if the call needs the long record. A call that finds the spool full has been counted as
 * dropped, and needs nothing more. */
static bool record_short(struct tg_thread *thread, const struct tg_call_event *event, enum tg_call_name name,
                         uint8_t flags)
{
    uint32_t count = event->operation_count;
    if (name > UINT8_MAX || !has_short_form(event))
        return false;
    if (count > 0 && event->operations->communicator != thread->communicator &&
        !declare_communicator(thread, event->operations))
        return false;
    uint32_t size = (uint32_t)sizeof(struct tg_short_site) + tg_short_call_size(count);
    uintptr_t address = tg_site_of(event->caller);
    struct tg_short_site *site = tg_thread_reserve_short(thread, event->window_step, event->start, size);
    if (!site)
        return true;
    *site = (struct tg_short_site){TG_RECORD_SITE, address};
    struct tg_short_call *record = (struct tg_short_call *)(site + 1);
    *record = (struct tg_short_call){TG_RECORD_CALL,
                                     (uint8_t)name,
                                     flags,
                                     (uint8_t)count,
                                     (uint32_t)(event->start - thread->epoch),
                                     (uint32_t)(event->end - event->start)};
    for (uint32_t i = 0; i < count; i++) {
        const struct tg_operation *operation = &event->operations[i].operation;
        record->operations[i] =
            (struct tg_short_operation){.bytes = (uint32_t)operation->bytes,
                                        .sequence_plus_one = (uint32_t)(operation->sequence + 1),
                                        .request = (uint32_t)operation->request,
                                        .tag = operation->tag,
                                        .peer_plus_one = (uint32_t)(operation->peer + 1),
                                        .kind = operation->kind,
                                        .phase = operation->phase};
    }
    tg_spool_submit(&thread->writer, size);
    return true;
}

static void record_long(const struct tg_call_event *event, struct tg_label label, uint8_t flags)
{
    tg_record_event(event->window_step, &(struct tg_new_event){.kind = TG_MPI_CALL,
                                                               .flags = flags,
                                                               .label = label,
                                                               .start = event->start,
                                                               .end = event->end,
                                                               .site = tg_site_of(event->caller),
                                                               .operations = event->operations,
                                                               .operation_count = event->operation_count});
}

void tg_call_record(struct tg_call_event *event, enum tg_call_name name, uint8_t flags)
{
    bool entered = tg_enter_to_record();
    if (entered && !TG_LIKELY(record_short(tg_thread, event, name, flags)))
        record_long(event, (struct tg_label){tg_call_name(name)}, flags);
    if (entered)
        tg_leave();
    free_operations(event);
    tg_engine_progress(event->end);
}

void tg_call_record_with_args(struct tg_call_event *event, struct tg_label label)
{
    if (tg_enter_to_record()) {
        record_long(event, label, 0);
        tg_leave();
    }
    free_operations(event);
    tg_engine_progress(event->end);
}

void tg_call_record_poll(struct tg_call_event *event, enum tg_call_name name, uint8_t flags)
{
    struct tg_polls *polls = &tg_thread->polls;
    bool was_pending = polls->is_pending;
    if (!tg_polls_merge(tg_thread, event->window_step, name, event->start, event->end)) {
        tg_call_record(event, name, flags);
        return;
    }
    if (!was_pending)
        polls->site = tg_site_of(event->caller);
    tg_engine_progress(event->end);
}

static void begin_step(uint64_t unused)
{
    (void)unused;
    tg_record_step_now(NULL);
}

void tg_call_begin_step(void)
{
    if (!tg_enter_now_or_soon(begin_step, 0))
        tg_count_turned_away();
}
