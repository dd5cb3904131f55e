#include "import/chrome/timeline.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/clock.h"
#include "core/text.h"
#include "import/chrome/ascend.h"
#include "import/chrome/collectives.h"
#include "import/chrome/exported.h"
#include "import/chrome/flows.h"
#include "import/json/numbers.h"
#include "import/report.h"
#include "store/schema.h"

/* Far more than a GPU's queues hold. */
#define REMEMBERED_LAUNCHES 16384

struct timeline {
    struct tg_scratch *scratch;
    struct tg_recording_list *recordings;
    struct tg_document *document;
    const struct tg_execution_trace *execution;
    struct tg_ascend ascend;
    struct tg_category_cache category;
    struct tg_flows flows;
    struct tg_bytes text;

    struct tg_recording recording;
    /* A summary reads the arguments of marks, counters and spans alone, so those have batches of their own.
     */
    struct tg_builder plain, marks, held;
    struct tg_collectives collectives;
    struct tg_map unfinished_operations;
    int64_t step, step_end;
    struct tg_map launch_steps[2]; /* by correlation id: the newer, and the older */
};

static void start_recording(struct timeline *timeline, int64_t rank)
{
    const struct tg_document *document = timeline->document;
    struct tg_recording *recording = &timeline->recording;
    *recording = (struct tg_recording){.path = document->path,
                                       .rank = rank,
                                       .world_size = document->world_size,
                                       .base = document->base,
                                       .first_step = TG_NONE,
                                       .last_step = TG_NONE,
                                       .has_base = document->has_base,
                                       .is_cut = document->is_cut};
    /* Some versions write a base and then leave it out of the times. */
    if (document->base > TG_MAX_TIME / 2 && document->first_positive > TG_MAX_TIME / 2 &&
        document->first_positive != INT64_MAX)
        recording->base = 0;
    tg_copy_text(recording->host, sizeof recording->host, tg_names_get(&document->names, document->host));
    if (document->is_export)
        tg_exported_host(document, recording);
    timeline->plain = timeline->marks = timeline->held =
        (struct tg_builder){&document->interned, timeline->scratch, recording};
    timeline->held.holds = true;
    timeline->collectives = (struct tg_collectives){document, recording};
    timeline->step = TG_NONE;
}

static void finish_recording(struct timeline *timeline)
{
    struct tg_builder *builders[] = {&timeline->plain, &timeline->marks, &timeline->held};
    for (size_t i = 0; i < TG_COUNT(builders); i++) {
        tg_builder_flush(builders[i]);
        tg_builder_free(builders[i]);
    }
    tg_collectives_finish(&timeline->collectives);
    tg_map_free(&timeline->recording.group_index);
    tg_map_free(&timeline->unfinished_operations);
    tg_map_free(&timeline->launch_steps[0]);
    tg_map_free(&timeline->launch_steps[1]);
    memcpy(timeline->recording.lost, timeline->document->lost, sizeof timeline->recording.lost);
    memset(timeline->document->lost, 0, sizeof timeline->document->lost);
    TG_APPEND(*timeline->recordings, timeline->recording);
}

static int64_t find_step(struct timeline *timeline, const struct tg_file_record *record,
                         const struct tg_meaning *meaning)
{
    if (meaning->starts_step) {
        timeline->recording.stepping_process = meaning->track.process;
        timeline->step = meaning->step;
        timeline->step_end = record->start + record->duration;
    }
    if (meaning->step != TG_NONE || timeline->document->is_export)
        return meaning->step;
    bool is_in_step =
        record->start + (record->duration > 0) <= timeline->step_end && meaning->kind != TG_SPAN;
    int64_t step = is_in_step ? timeline->step : TG_NONE;
    struct tg_map *launches = timeline->launch_steps;
    if (meaning->correlation && tg_is_cuda_call(meaning->kind)) {
        if (launches[0].count == REMEMBERED_LAUNCHES) {
            struct tg_map oldest = launches[1];
            launches[1] = launches[0];
            launches[0] = oldest;
            tg_map_clear(&launches[0]);
        }
        *tg_map_add(&launches[0], (uint64_t)meaning->correlation) = (uint64_t)step;
    } else if (meaning->correlation) {
        const uint64_t *found = tg_map_find(&launches[0], (uint64_t)meaning->correlation);
        found = found ? found : tg_map_find(&launches[1], (uint64_t)meaning->correlation);
        step = found ? (int64_t)*found : step;
    }
    return step;
}

/* A range on a stream has no launch, and takes the step of the work that it starts with. */
static void share_step(struct timeline *timeline, const struct tg_file_record *record, int64_t step)
{
    if (!tg_flows_enclosing(&timeline->flows, record))
        return;
    const struct tg_thread_flows *thread = &timeline->flows.threads[record->thread];
    for (size_t i = thread->open.count; i > 0; i--) {
        struct tg_event *range =
            tg_builder_event(thread->open.items[i - 1].builder, thread->open.items[i - 1].number);
        if (!range || range->kind != TG_GPU_RANGE || record->start - range->start > TG_MICROSECOND)
            break;
        range->step = step;
    }
}

static uint32_t add_track(struct timeline *timeline, struct tg_batch *batch,
                          const struct tg_file_record *record, const struct tg_track *track)
{
    const struct tg_document *document = timeline->document;
    size_t known = batch->tracks.count;
    uint32_t index = tg_batch_add_track(batch, *track);
    if (index < known)
        return index;
    /* Without a name of its own a stream is shown with its device. */
    const char *name = tg_names_get(&document->names, document->threads.items[record->thread].name);
    bool is_plain = track->device != TG_NONE && (tg_starts_with(name, "stream ") || document->is_export);
    batch->tracks.items[index].name = tg_names_add(&batch->strings, is_plain ? "" : name);

    struct tg_recording *recording = &timeline->recording;
    bool is_new = track->device != TG_NONE;
    for (size_t i = 0; i < recording->devices.count; i++)
        is_new &= recording->devices.items[i].device != track->device;
    for (size_t i = 0; is_new && i < document->devices.count; i++)
        if (document->devices.items[i].device == track->device)
            TG_APPEND(recording->devices, document->devices.items[i]);
    return index;
}

static void add_arg(struct tg_builder *builder, const struct tg_file_record *record, struct tg_arg arg)
{
    arg.key = tg_builder_string(builder, record, arg.key);
    if (tg_arg_is_string(arg.type))
        arg.value = tg_builder_string(builder, record, (uint32_t)arg.value);
    TG_APPEND(builder->batch.args, arg);
}

static void add_dependencies(struct timeline *timeline, struct tg_builder *builder,
                             const struct tg_file_record *record)
{
    const struct tg_interned *interned = builder->interned;
    /* Before PyTorch 2.3 the two ids were one. */
    int64_t function = tg_record_integer(record, interned, TG_STRING_RECORD_FUNCTION_ID,
                                         tg_record_integer(record, interned, TG_STRING_EXTERNAL_ID, 0));
    int64_t id = tg_execution_trace_find(timeline->execution, function,
                                         tg_record_text(record, interned, record->name), &timeline->text);
    if (id == TG_NONE)
        return;
    add_arg(builder, record, (struct tg_arg){id, TG_STRING_ET_ID, TG_ARG_INTEGER});
    struct tg_arg sources = {tg_names_add(&builder->batch.strings, timeline->text.items),
                             tg_builder_string(builder, record, TG_STRING_ET_DEPENDS_ON), TG_ARG_JSON};
    TG_APPEND(builder->batch.args, sources);
    timeline->recording.dependent_events++;
}

static void add_args(struct timeline *timeline, struct tg_builder *builder,
                     const struct tg_file_record *record, const struct tg_meaning *meaning)
{
    const struct tg_document *document = timeline->document;
    for (const struct tg_arg *arg = record->args; arg < record->args + record->arg_count; arg++) {
        if (tg_meaning_covers(document, meaning, arg) ||
            (builder->holds && document->is_export && tg_is_exported_operation_key(arg->key)))
            continue;
        add_arg(builder, record, *arg);
        if (arg->key == TG_STRING_COPY_SIZE && meaning->kind == TG_MEMCPY)
            add_arg(builder, record, (struct tg_arg){arg->value, TG_STRING_BYTES, arg->type});
    }
    if (meaning->keeps_category && meaning->kind != TG_COUNTER)
        add_arg(builder, record, (struct tg_arg){record->category, TG_STRING_CAT, TG_ARG_TEXT});
    if (timeline->execution->nodes.count > 0 && (meaning->kind == TG_OPERATOR || meaning->kind == TG_RANGE))
        add_dependencies(timeline, builder, record);
}

/* Each argument of a counter is a series. The model's counters have one value. */
static void add_series(struct timeline *timeline, const struct tg_file_record *record, struct tg_event event)
{
    struct tg_builder *builder = &timeline->marks;
    const char *name = tg_record_text(record, builder->interned, record->name);
    for (const struct tg_arg *arg = record->args; arg < record->args + record->arg_count; arg++) {
        const char *series = tg_record_text(record, builder->interned, arg->key);
        char title[1024];
        snprintf(title, sizeof title, "%s %s", name, series);
        event.name = tg_names_add(&builder->batch.strings, title);
        event.arg_count = 1;
        add_arg(builder, record, *arg);
        tg_batch_add_event(&builder->batch, event);
    }
    timeline->recording.events += record->arg_count - 1;
}

static void widen(struct tg_recording *recording, const struct tg_event *event)
{
    bool is_first = recording->events++ == 0;
    recording->begin = is_first ? event->start : recording->begin;
    recording->end = is_first ? tg_event_end(event) : TG_MAX(recording->end, tg_event_end(event));
    if (event->step != TG_NONE && (recording->first_step == TG_NONE || event->step < recording->first_step))
        recording->first_step = event->step;
    recording->last_step = TG_MAX(recording->last_step, event->step);
}

static void add_event(struct timeline *timeline, const struct tg_file_record *record,
                      const struct tg_meaning *meaning)
{
    struct tg_event event = {.start = record->start,
                             .duration = record->duration,
                             .step = find_step(timeline, record, meaning),
                             .correlation = meaning->correlation,
                             .kind = meaning->kind,
                             .flags = meaning->flags};
    struct tg_seen_event seen = {record, &event, &meaning->track,
                                 timeline->held.first_event + (int64_t)timeline->held.batch.events.count};
    bool communicates = timeline->document->is_export
                            ? tg_exported_operations(timeline->document, &timeline->recording,
                                                     &timeline->unfinished_operations, &seen)
                            : tg_collectives_see(&timeline->collectives, &seen);
    bool is_apart = event.kind == TG_MARK || event.kind == TG_COUNTER || event.kind == TG_SPAN;
    struct tg_builder *builder = communicates ? &timeline->held
                                 : is_apart   ? &timeline->marks
                                              : &timeline->plain;
    tg_builder_make_room(builder, event.start);
    widen(&timeline->recording, &event);
    event.track = add_track(timeline, &builder->batch, record, &meaning->track);
    if (event.kind == TG_COUNTER && record->arg_count > 1 && !timeline->document->is_export) {
        add_series(timeline, record, event);
        return;
    }
    size_t earlier_args = builder->batch.args.count;
    add_args(timeline, builder, record, meaning);
    event.arg_count = (uint32_t)(builder->batch.args.count - earlier_args);
    event.name = tg_builder_string(builder, record, record->name);
    tg_batch_add_event(&builder->batch, event);
    if (tg_is_gpu_work(event.kind) && !timeline->document->is_export)
        share_step(timeline, record, event.step);
    if (record->type == TG_RECORD_SLICE)
        tg_flows_add_slice(&timeline->flows, record, builder,
                           builder->first_event + (int64_t)builder->batch.events.count - 1);
}

/* Kineto writes 0 for a time that it does not have. In other files 0 may be where the clock starts. */
static bool has_true_time(const struct timeline *timeline, const struct tg_file_record *record,
                          const struct tg_meaning *meaning)
{
    const struct tg_document *document = timeline->document;
    int64_t start = timeline->recording.base + record->start;
    if (llabs(start) > TG_MAX_TIME || start + record->duration > TG_MAX_TIME ||
        record->start + record->duration > TG_MAX_TIME)
        return false;
    if (record->start > 0 || document->is_export || document->first_positive == INT64_MAX)
        return true;
    bool is_kineto = document->has_base || tg_is_on_gpu(meaning->kind) || tg_is_cuda_call(meaning->kind);
    return document->first_positive < (is_kineto ? 60 : 24 * 3600) * TG_SECOND;
}

static bool take(struct timeline *timeline, const struct tg_file_record *record, bool is_first)
{
    struct tg_document *document = timeline->document;
    int64_t rank = document->is_export ? document->threads.items[record->thread].pid - 1 : document->rank;
    if (document->is_export && (rank < 0 || rank >= document->world_size)) {
        tg_report(document->path, "the pid %" PRId64 " is no rank plus one, as those of our exports are",
                  rank + 1);
        return false;
    }
    if (rank != timeline->recording.rank) {
        if (!is_first)
            finish_recording(timeline);
        start_recording(timeline, rank);
    }
    if (record->type >= TG_RECORD_FLOW_START) {
        tg_flows_add_flow(&timeline->flows, record,
                          record->start < timeline->step_end ? timeline->step : TG_NONE);
        return true;
    }
    struct tg_meaning meaning = tg_kineto_meaning(document, record, &timeline->category);
    if (timeline->ascend.is_present || record->category == TG_STRING_EMPTY)
        tg_ascend_meaning(&timeline->ascend, document, record, &meaning);
    if (has_true_time(timeline, record, &meaning))
        add_event(timeline, record, &meaning);
    else
        document->lost[TG_LOSS_NO_TIME]++;
    return true;
}

bool tg_follow_document(struct tg_document *document, const struct tg_execution_trace *execution,
                        size_t number, struct tg_scratch *scratch, struct tg_recording_list *recordings)
{
    struct timeline timeline = {scratch, recordings, document, execution, tg_ascend_detect(document)};
    timeline.flows =
        (struct tg_flows){.document = document,
                          .threads = tg_allocate(document->threads.count, sizeof *timeline.flows.threads),
                          .last_id = (uint64_t)number << 32};
    start_recording(&timeline, document->rank);
    bool valid = true, is_first = true;
    for (const struct tg_file_record *record; valid && (record = tg_sorter_next(&document->records));
         is_first = false)
        valid = take(&timeline, record, is_first);
    finish_recording(&timeline);
    if (timeline.flows.unbound > 0)
        tg_report(document->path,
                  "warning: %" PRId64 " ends of arrows are left out, being too far into their slices",
                  timeline.flows.unbound);
    tg_flows_free(&timeline.flows);
    free(timeline.text.items);
    return valid && tg_scratch_check(&document->records.scratch) && tg_scratch_check(scratch);
}
