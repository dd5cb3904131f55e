#include "import/chrome/collectives.h"

#include <string.h>

#include "core/batch.h"
#include "core/keywords.h"
#include "import/chrome/kineto.h"
#include "import/groups.h"
#include "import/text.h"

/* A gloo range looks for its call among this many. */
#define CALLS_TRIED 4096
/* This many names of kernels are cached. A file can name each kernel anew, and memory must not grow with it.
 */
#define REMEMBERED_NAMES 4096

static bool is_message(const struct tg_file_call *call)
{
    return call->kind == TG_SEND || call->kind == TG_RECEIVE;
}

static struct tg_host_call *last_call(const struct tg_collectives *collectives,
                                      const struct tg_seen_event *seen)
{
    const uint64_t *index = tg_map_find(&collectives->last_calls, seen->record->thread);
    return index ? &collectives->calls.items[*index] : NULL;
}

/* Returns the call that the event is nested in, or else starts one. */
static struct tg_host_call *enter_call(struct tg_collectives *collectives, const struct tg_seen_event *seen)
{
    const struct tg_event *event = seen->event;
    struct tg_host_call *last = last_call(collectives, seen);
    if (last && event->start < last->end)
        return last;
    /* batch_isend_irecv launches one kernel after all of its calls. */
    bool is_batched = last && is_message(&last->call) && !last->is_launched;
    struct tg_host_call call = {.call = tg_unknown_call,
                                .start = event->start,
                                .end = tg_event_end(event),
                                .step = event->step,
                                .operator_event = TG_NONE,
                                .batched_with = is_batched ? last - collectives->calls.items : TG_NONE,
                                .last_copy = TG_NONE};
    *tg_map_add(&collectives->last_calls, seen->record->thread) = TG_APPEND(collectives->calls, call);
    return &TG_LAST(collectives->calls);
}

static void see_launch(struct tg_collectives *collectives, const struct tg_seen_event *seen, const char *name)
{
    struct tg_host_call *call = last_call(collectives, seen);
    if (!call)
        return;
    bool is_inside = seen->event->start <= call->end;
    if (strstr(name, "Launch") && (is_inside || (!call->is_launched && is_message(&call->call))))
        call->is_launched = true;
    else if (!is_inside || !call->is_for_gpu || !strstr(name, "Memcpy"))
        return;
    *tg_map_add(&collectives->launches, (uint64_t)seen->event->correlation) =
        (uint64_t)(call - collectives->calls.items);
}

static struct tg_comm_work *add_work(struct tg_collectives *collectives, const struct tg_seen_event *seen,
                                     int64_t kind)
{
    TG_APPEND(collectives->work, (struct tg_comm_work){tg_unknown_call, *seen->event, seen->number, kind,
                                                       tg_track_key(seen->track), .has_process_group = true});
    return &TG_LAST(collectives->work);
}

static bool see_kernel(struct tg_collectives *collectives, const struct tg_seen_event *seen, const char *name)
{
    if (collectives->named.count == REMEMBERED_NAMES) {
        tg_map_clear(&collectives->kernels);
        collectives->named.count = 0;
    }
    uint64_t *entry = tg_map_add(&collectives->kernels, tg_text_key(name));
    if (*entry == 0)
        *entry = TG_APPEND(collectives->named, tg_comm_kernel_named(name, NULL)) + 1;
    struct tg_comm_kernel named = collectives->named.items[*entry - 1];
    if (!named.communicates)
        return false;
    struct tg_comm_work *kernel = add_work(collectives, seen, named.kind);
    kernel->has_process_group = named.family != TG_FAMILY_CUSTOM;
    tg_call_from_parameters(&kernel->call, collectives->document, collectives->rank_trace, seen->record);
    return true;
}

/* NCCL can leave a collective to the copy engines. The call then launches no kernel, and its last copy stands
 * for the operation. */
static bool see_copy(struct tg_collectives *collectives, const struct tg_seen_event *seen)
{
    const uint64_t *found = tg_map_find(&collectives->launches, (uint64_t)seen->event->correlation);
    struct tg_host_call *call = found ? &collectives->calls.items[*found] : NULL;
    if (!call || call->is_launched || call->call.kind == TG_NONE || is_message(&call->call))
        return false;
    call->last_copy = (int64_t)collectives->work.count;
    add_work(collectives, seen, call->call.kind);
    return true;
}

bool tg_collectives_see(struct tg_collectives *collectives, const struct tg_seen_event *seen)
{
    const struct tg_file_record *record = seen->record;
    const struct tg_interned *interned = &collectives->document->interned;
    const char *name = tg_record_text(record, interned, record->name);
    enum tg_event_kind kind = seen->event->kind;
    if (seen->is_hccl_operation) {
        tg_call_from_task(&add_work(collectives, seen, TG_NEIGHBOR_EXCHANGE)->call, collectives->document,
                          collectives->rank_trace, record);
        return true;
    }
    if (kind == TG_KERNEL)
        return see_kernel(collectives, seen, name);
    if (kind == TG_MEMCPY)
        return see_copy(collectives, seen);
    if (tg_is_cuda_call(kind))
        see_launch(collectives, seen, name);
    if (kind != TG_OPERATOR && kind != TG_RANGE)
        return false;
    if (tg_gloo_operation(name) != TG_NONE) {
        tg_call_from_range(&add_work(collectives, seen, tg_gloo_operation(name))->call, interned, record);
        struct tg_host_call *around = last_call(collectives, seen);
        if (around)
            around->is_launched = true;
        return true;
    }
    if (tg_starts_with(name, "c10d::") && tg_operation_in_name(name) != TG_NONE) {
        struct tg_host_call *call = enter_call(collectives, seen);
        tg_call_from_operator(&call->call, interned, record);
        call->operator_event = seen->number;
        return true;
    }
    if (tg_starts_with(name, "nccl:")) {
        struct tg_host_call *call = enter_call(collectives, seen);
        tg_call_from_range(&call->call, interned, record);
        call->operator_event = TG_NONE;
        call->is_for_gpu = true;
    } else if (record->name == TG_STRING_PARAM_COMMS &&
               strcmp(tg_record_string(record, interned, TG_STRING_COLLECTIVE_NAME), "wait") != 0) {
        struct tg_host_call *call = enter_call(collectives, seen);
        tg_call_from_parameters(&call->call, collectives->document, collectives->rank_trace, record);
        call->operator_event = TG_NONE;
        call->is_for_gpu = true;
    }
    return false;
}

struct finisher {
    struct tg_collectives *collectives;
    struct tg_map stream_groups;
    int64_t default_host_group, default_gpu_group; /* or TG_NONE until needed */
    size_t first_waiting[TG_OPERATION_KIND_COUNT]; /* by kind, the first call that may lack its range */
    struct tg_host_call last_post; /* the call that the last range claimed, as it was before */
};

static uint32_t default_group(struct finisher *finisher, bool on_host)
{
    const struct tg_collectives *collectives = finisher->collectives;
    if (on_host && finisher->default_host_group == TG_NONE)
        finisher->default_host_group = tg_default_group(collectives->document, collectives->rank_trace, true);
    if (!on_host && finisher->default_gpu_group == TG_NONE)
        finisher->default_gpu_group = tg_default_group(collectives->document, collectives->rank_trace, false);
    return (uint32_t)(on_host ? finisher->default_host_group : finisher->default_gpu_group);
}

static uint32_t find_group(struct finisher *finisher, const struct tg_comm_work *work,
                           const struct tg_file_call *call)
{
    struct tg_rank_trace *rank_trace = finisher->collectives->rank_trace;
    if (call->group != TG_NONE)
        return (uint32_t)call->group;
    if (!work->has_process_group)
        return tg_unnamed_group(rank_trace);
    /* A group keeps to one stream, so the stream tells the group of a kernel that was launched before the
     * recording began. */
    const uint64_t *usual = tg_map_find(&finisher->stream_groups, work->stream);
    if (usual)
        return (uint32_t)*usual;
    uint32_t fallback = default_group(finisher, !tg_is_on_gpu(work->event.kind));
    return rank_trace->groups.items[fallback].is_assumed && !is_message(call) ? tg_unnamed_group(rank_trace)
                                                                              : fallback;
}

static struct tg_file_operation *add_operation(struct finisher *finisher, const struct tg_comm_work *work,
                                               const struct tg_file_call *call)
{
    struct tg_rank_trace *rank_trace = finisher->collectives->rank_trace;
    int64_t kind = call->kind != TG_NONE ? call->kind : work->kind_in_name;
    struct tg_file_operation operation =
        tg_blocking_operation(kind, find_group(finisher, work, call), &work->event, work->number);
    operation.bytes = kind == TG_BARRIER ? 0 : TG_MAX(call->bytes, 0);
    operation.number = call->number;
    operation.peer_is_comm_rank = call->peer == TG_NONE;
    operation.peer = tg_rank_or_tag(operation.peer_is_comm_rank ? call->peer_comm_rank : call->peer);
    if (operation.peer_is_comm_rank)
        operation.comm_rank_in_title = tg_rank_or_tag(call->comm_rank_in_title);
    if (operation.on_host)
        operation.tag = tg_rank_or_tag(call->tag);
    TG_APPEND(rank_trace->operations, operation);
    return &TG_LAST(rank_trace->operations);
}

/* Gloo does a reduce-scatter by one all-reduce for each of its tensors. */
static bool is_part_of_scatter(const struct tg_comm_work *range, const struct tg_file_call *call)
{
    return call->kind == TG_REDUCE_SCATTER && range->kind_in_name == TG_ALL_REDUCE;
}

/* Returns the call that posted a range, or NULL. Gloo's threads take their work in the order of the calls,
 * but two of them can note their starts out of order. */
static struct tg_host_call *find_post(struct finisher *finisher, const struct tg_comm_work *range)
{
    struct tg_host_call *calls = finisher->collectives->calls.items;
    size_t count = finisher->collectives->calls.count, *first = &finisher->first_waiting[range->kind_in_name];
    for (size_t i = *first, tried = 0; i < count && calls[i].start <= range->event.start; i++) {
        const struct tg_file_call *call = &calls[i].call;
        bool waits = calls[i].operator_event != TG_NONE &&
                     (call->kind == range->kind_in_name || is_part_of_scatter(range, call));
        bool is_around = !is_message(call) || range->event.start <= calls[i].end;
        if (waits && is_around &&
            (call->elements == TG_NONE || range->call.elements == TG_NONE ||
             call->elements == range->call.elements))
            return &calls[i];
        if ((i == *first && !(waits && is_around)) || ++tried > CALLS_TRIED)
            ++*first;
    }
    return NULL;
}

static void finish_range(struct finisher *finisher, struct tg_comm_work *range)
{
    struct tg_host_call *found = find_post(finisher, range);
    const struct tg_host_call *post = &finisher->last_post;
    if (found) {
        finisher->last_post = *found;
        found->operator_event = TG_NONE;
    } else if (!is_part_of_scatter(range, &post->call)) {
        add_operation(finisher, range, &range->call);
        return;
    }
    tg_call_complete(&range->call, &post->call);
    struct tg_file_operation *operation = add_operation(finisher, range, &range->call);
    operation->posted = post->start;
    operation->step = post->step;
    operation->posting_event = post->operator_event;
}

static void finish_copy(struct finisher *finisher, const struct tg_comm_work *copy)
{
    const struct tg_collectives *collectives = finisher->collectives;
    const struct tg_host_call *call =
        &collectives->calls.items[*tg_map_find(&collectives->launches, (uint64_t)copy->event.correlation)];
    if (!call->is_launched && call->last_copy == copy - collectives->work.items)
        add_operation(finisher, copy, &call->call);
}

static void finish_kernel(struct finisher *finisher, struct tg_comm_work *kernel)
{
    const struct tg_collectives *collectives = finisher->collectives;
    const uint64_t *found = tg_map_find(&collectives->launches, (uint64_t)kernel->event.correlation);
    struct tg_host_call *calls = collectives->calls.items, *last = found ? &calls[*found] : NULL;
    if (!last || last->batched_with == TG_NONE || (last->call.kind != TG_NONE && !is_message(&last->call))) {
        tg_call_complete(&kernel->call, last ? &last->call : &tg_unknown_call);
        add_operation(finisher, kernel, &kernel->call);
        return;
    }
    size_t first_operation = collectives->rank_trace->operations.count;
    for (int64_t i = last - calls, next; i != TG_NONE; i = next) {
        calls[i].call.group = calls[i].call.group != TG_NONE ? calls[i].call.group : kernel->call.group;
        if (is_message(&calls[i].call))
            add_operation(finisher, kernel, &calls[i].call);
        next = calls[i].batched_with;
        calls[i].batched_with = TG_NONE;
    }
    /* The batch was walked from its last call back, so its operations are reversed here. */
    struct tg_file_operation *low = collectives->rank_trace->operations.items + first_operation;
    for (struct tg_file_operation *high = &TG_LAST(collectives->rank_trace->operations); low < high;
         low++, high--) {
        struct tg_file_operation swapped = *low;
        *low = *high;
        *high = swapped;
    }
}

void tg_collectives_finish(struct tg_collectives *collectives)
{
    struct finisher finisher = {collectives, .default_host_group = TG_NONE, .default_gpu_group = TG_NONE};
    struct tg_comm_work *work = collectives->work.items;
    for (size_t i = collectives->work.count; i > 0; i--)
        if (work[i - 1].call.group != TG_NONE)
            *tg_map_add(&finisher.stream_groups, work[i - 1].stream) = (uint64_t)work[i - 1].call.group;
    for (size_t i = 0; i < collectives->work.count; i++) {
        if (!tg_is_on_gpu(work[i].event.kind))
            finish_range(&finisher, &work[i]);
        else if (work[i].event.kind == TG_MEMCPY)
            finish_copy(&finisher, &work[i]);
        else
            finish_kernel(&finisher, &work[i]);
    }

    tg_sort_operations(collectives->rank_trace);
    tg_map_free(&finisher.stream_groups);
    tg_map_free(&collectives->last_calls);
    tg_map_free(&collectives->launches);
    tg_map_free(&collectives->kernels);
    free(collectives->named.items);
    free(collectives->calls.items);
    free(collectives->work.items);
}
