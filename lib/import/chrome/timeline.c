#include "import/chrome/timeline.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/clock.h"
#include "core/text.h"
#include "import/chrome/ascend.h"
#include "import/chrome/collectives.h"
#include "import/chrome/doubts.h"
#include "import/chrome/exported.h"
#include "import/chrome/flows.h"
#include "import/json/numbers.h"
#include "import/report.h"
#include "import/steps.h"
#include "import/text.h"
#include "store/schema.h"

struct timeline {
    struct tg_import_task *task;
    struct tg_document *document;
    const struct tg_execution_trace *execution;
    struct tg_ascend ascend;
    struct tg_category_cache category;
    struct tg_flows flows;
    struct tg_doubts doubts;
    struct tg_bytes text;

    bool has_doubts; /* The notes of doubts.h apply to this file. */
    bool has_used_execution;

    /* The rest is of the rank trace that is being built. */
    struct tg_builder builder;
    struct tg_collectives collectives;
    struct tg_map unfinished_operations;
    struct tg_steps steps;
};

static void start_rank_trace(struct timeline *timeline, int64_t rank)
{
    const struct tg_document *document = timeline->document;
    struct tg_rank_trace *rank_trace = &timeline->builder.rank_trace;
    tg_builder_start(&timeline->builder, timeline->task->scratch, rank);
    timeline->builder.sink = timeline->task->sink;
    rank_trace->world_size = document->world_size;
    rank_trace->base = document->base;
    rank_trace->has_base = document->has_base;
    rank_trace->is_truncated = document->is_truncated;
    /* Some versions of Kineto write a base, although their times include it already. */
    if (document->base > TG_MAX_TIME / 2 && document->first_positive > TG_MAX_TIME / 2 &&
        document->first_positive != INT64_MAX)
        rank_trace->base = 0;
    tg_copy_text(rank_trace->host, sizeof rank_trace->host, tg_names_get(&document->names, document->host));
    if (document->is_export)
        tg_exported_host(document, rank_trace);
    timeline->collectives = (struct tg_collectives){document, rank_trace};
}

static void finish_rank_trace(struct timeline *timeline)
{
    tg_collectives_finish(&timeline->collectives);

    tg_map_free(&timeline->unfinished_operations);
    tg_steps_free(&timeline->steps);
    memcpy(timeline->builder.rank_trace.lost, timeline->document->lost,
           sizeof timeline->builder.rank_trace.lost);
    memset(timeline->document->lost, 0, sizeof timeline->document->lost);
    TG_APPEND(timeline->task->rank_traces, tg_builder_finish(&timeline->builder));
}

static int64_t find_step(struct timeline *timeline, const struct tg_event *event,
                         const struct tg_meaning *meaning)
{
    if (meaning->starts_step) {
        timeline->builder.rank_trace.stepping_process = meaning->track.process;
        tg_begin_step(&timeline->steps, meaning->step, tg_event_end(event));
    }
    return meaning->step != TG_NONE || timeline->document->is_export ? meaning->step
                                                                     : tg_step_of(&timeline->steps, event);
}

/* A range on a GPU's stream has no launch, so it takes the step of the work that it starts with. */
static void share_step(struct timeline *timeline, const struct tg_file_record *record, int64_t step)
{
    if (!tg_flows_enclosing(&timeline->flows, record))
        return;
    const struct tg_thread_flows *thread = &timeline->flows.threads[record->thread];
    for (size_t i = thread->open.count; i > 0; i--) {
        struct tg_event *range =
            tg_open_batch_event(thread->open.items[i - 1].batch, thread->open.items[i - 1].number);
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
    /* A stream with a generic name is stored with none, and exports then name it after its device. */
    const char *name = tg_names_get(&document->names, document->threads.items[record->thread].name);
    bool is_plain = track->device != TG_NONE && (tg_starts_with(name, "stream ") || document->is_export);
    batch->tracks.items[index].name = tg_names_add(&batch->strings, is_plain ? "" : name);

    struct tg_rank_trace *rank_trace = &timeline->builder.rank_trace;
    bool is_new = track->device != TG_NONE;
    for (size_t i = 0; i < rank_trace->devices.count; i++)
        is_new &= rank_trace->devices.items[i].device != track->device;
    for (size_t i = 0; is_new && i < document->devices.count; i++)
        if (document->devices.items[i].device == track->device)
            TG_APPEND(rank_trace->devices, document->devices.items[i]);
    return index;
}

static void add_arg(const struct timeline *timeline, struct tg_open_batch *open,
                    const struct tg_file_record *record, struct tg_arg arg)
{
    const struct tg_interned *interned = &timeline->document->interned;
    arg.key = tg_record_batch_string(record, interned, arg.key, open);
    if (tg_arg_is_string(arg.type))
        arg.value = tg_record_batch_string(record, interned, (uint32_t)arg.value, open);
    TG_APPEND(open->batch.args, arg);
}

static void add_dependencies(struct timeline *timeline, struct tg_open_batch *open,
                             const struct tg_file_record *record)
{
    const struct tg_interned *interned = &timeline->document->interned;
    /* Before PyTorch 2.3, the external id was the record function's id. */
    int64_t function = tg_record_integer(record, interned, TG_STRING_RECORD_FUNCTION_ID,
                                         tg_record_integer(record, interned, TG_STRING_EXTERNAL_ID, 0));
    int64_t id = tg_execution_trace_find(timeline->execution, function,
                                         tg_record_text(record, interned, record->name), &timeline->text);
    if (id == TG_NONE)
        return;
    add_arg(timeline, open, record, (struct tg_arg){id, TG_STRING_ET_ID, TG_ARG_INTEGER});
    struct tg_arg sources = {tg_names_add(&open->batch.strings, timeline->text.items),
                             tg_record_batch_string(record, interned, TG_STRING_ET_DEPENDS_ON, open),
                             TG_ARG_JSON};
    TG_APPEND(open->batch.args, sources);
    timeline->has_used_execution = true;
}

static void add_args(struct timeline *timeline, struct tg_open_batch *open,
                     const struct tg_file_record *record, const struct tg_meaning *meaning)
{
    const struct tg_document *document = timeline->document;
    for (const struct tg_arg *arg = record->args; arg < record->args + record->arg_count; arg++) {
        if (tg_meaning_covers(document, meaning, arg) ||
            (open == &timeline->builder.held && document->is_export &&
             tg_is_exported_operation_key(arg->key)))
            continue;
        add_arg(timeline, open, record, *arg);
        if (arg->key == TG_STRING_COPY_SIZE && meaning->kind == TG_MEMCPY)
            add_arg(timeline, open, record, (struct tg_arg){arg->value, TG_STRING_BYTES, arg->type});
    }
    if (meaning->keeps_category && meaning->kind != TG_COUNTER)
        add_arg(timeline, open, record, (struct tg_arg){record->category, TG_STRING_CAT, TG_ARG_TEXT});
    if (timeline->execution->nodes.count > 0 && (meaning->kind == TG_OPERATOR || meaning->kind == TG_RANGE))
        add_dependencies(timeline, open, record);
}

/* A Chrome counter has one series for each argument. Our counters have one value, so each series becomes one.
 */
static void add_counters(struct timeline *timeline, struct tg_open_batch *open,
                         const struct tg_file_record *record, struct tg_event event)
{
    const char *name = tg_record_text(record, &timeline->document->interned, record->name);
    for (const struct tg_arg *arg = record->args; arg < record->args + record->arg_count; arg++) {
        const char *series = tg_record_text(record, &timeline->document->interned, arg->key);
        char title[1024];
        snprintf(title, sizeof title, "%s %s", name, series);
        event.name = tg_names_add(&open->batch.strings, title);
        event.arg_count = 1;
        add_arg(timeline, open, record, *arg);
        tg_builder_add_event(&timeline->builder, open, event);
    }
}

static void add_event(struct timeline *timeline, const struct tg_file_record *record,
                      const struct tg_meaning *meaning)
{
    struct tg_event event = {.start = record->start,
                             .duration = record->duration,
                             .correlation = meaning->correlation,
                             .kind = meaning->kind,
                             .flags = meaning->flags};
    event.step = find_step(timeline, &event, meaning);
    struct tg_seen_event seen = {record, &event, &meaning->track,
                                 tg_open_batch_next_number(&timeline->builder.held),
                                 meaning->is_hccl_operation};
    bool communicates = timeline->document->is_export
                            ? tg_exported_operations(timeline->document, &timeline->builder.rank_trace,
                                                     &timeline->unfinished_operations, &seen)
                            : tg_collectives_see(&timeline->collectives, &seen);
    struct tg_open_batch *open = tg_builder_batch_for(&timeline->builder, &event, communicates);
    event.track = add_track(timeline, &open->batch, record, &meaning->track);
    if (event.kind == TG_COUNTER && record->arg_count > 1 && !timeline->document->is_export) {
        add_counters(timeline, open, record, event);
        return;
    }
    size_t earlier_args = open->batch.args.count;
    add_args(timeline, open, record, meaning);
    event.arg_count = (uint32_t)(open->batch.args.count - earlier_args);
    event.name = tg_record_batch_string(record, &timeline->document->interned, record->name, open);
    int64_t number = tg_builder_add_event(&timeline->builder, open, event);
    if (tg_is_gpu_work(event.kind) && !timeline->document->is_export)
        share_step(timeline, record, event.step);
    if (record->type == TG_RECORD_SLICE)
        tg_flows_add_slice(&timeline->flows, record, open, number);
}

/* Kineto writes 0 for a time that it does not have. In other files the clock may really start at 0, so such a
 * time is believed if the other times begin soon after it. */
static bool has_true_time(const struct timeline *timeline, const struct tg_file_record *record,
                          const struct tg_meaning *meaning)
{
    const struct tg_document *document = timeline->document;
    int64_t start = timeline->builder.rank_trace.base + record->start;
    if (llabs(start) > TG_MAX_TIME || start + record->duration > TG_MAX_TIME ||
        record->start + record->duration > TG_MAX_TIME)
        return false;
    if (record->start > 0 || document->is_export || document->first_positive == INT64_MAX)
        return true;
    bool is_kineto = document->has_base || tg_is_on_gpu(meaning->kind) || tg_is_cuda_call(meaning->kind);
    return document->first_positive < (is_kineto ? 60 : 24 * 3600) * TG_SECOND;
}

static void take_flow(struct timeline *timeline, const struct tg_file_record *record)
{
    if (record->category == TG_STRING_ASYNC_NPU)
        tg_ascend_carry_step(&timeline->ascend.launches, record, tg_step_at(&timeline->steps, record->start));
    if (record->category != TG_STRING_HOST_TO_DEVICE) {
        tg_flows_add_flow(&timeline->flows, record);
        return;
    }
    struct tg_file_record launch = {record->start, .name = TG_STRING_ARROW_LAUNCH, .thread = record->thread};
    struct tg_meaning meaning;
    if (tg_ascend_launch(&timeline->ascend, record, &meaning) && has_true_time(timeline, &launch, &meaning))
        add_event(timeline, &launch, &meaning);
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
    if (rank != timeline->builder.rank_trace.rank) {
        if (!is_first)
            finish_rank_trace(timeline);
        start_rank_trace(timeline, rank);
    }
    if (tg_is_flow(record->type)) {
        take_flow(timeline, record);
        return true;
    }
    struct tg_meaning meaning = tg_kineto_meaning(document, record, &timeline->category);
    if (timeline->ascend.is_present || record->category == TG_STRING_EMPTY)
        tg_ascend_meaning(&timeline->ascend, record, &meaning);
    if (!has_true_time(timeline, record, &meaning)) {
        document->lost[TG_LOSS_NO_TIME]++;
        return true;
    }
    add_event(timeline, record, &meaning);
    if (timeline->has_doubts && record->type == TG_RECORD_SLICE)
        tg_doubts_see(&timeline->doubts, record, &meaning);
    return true;
}

bool tg_interpret_document(struct tg_document *document, const struct tg_execution_trace *execution,
                           struct tg_import_task *task, bool *has_used_execution)
{
    struct timeline timeline = {task, document, execution};
    if (document->is_export)
        tg_exported_join_rows(document);
    tg_ascend_start(&timeline.ascend, document);
    tg_doubts_start(&timeline.doubts, document);
    /* An NPU's stream may run tasks side by side, and Ascend's files have a check of their own. */
    timeline.has_doubts =
        !timeline.ascend.is_present && !document->is_export && !document->options.is_unattended;
    timeline.flows =
        (struct tg_flows){.document = document,
                          .threads = tg_allocate(document->threads.count, sizeof *timeline.flows.threads),
                          .last_id = (uint64_t)task->index << 32};
    start_rank_trace(&timeline, document->rank);
    bool valid = true, is_first = true;
    for (const struct tg_file_record *record; valid && (record = tg_sorter_next(&document->records));
         is_first = false)
        valid = take(&timeline, record, is_first);
    finish_rank_trace(&timeline);
    if (timeline.flows.unbound > 0)
        tg_report(document->path,
                  "warning: %" PRId64 " ends of arrows are left out, being too far into their slices",
                  timeline.flows.unbound);
    tg_ascend_finish(&timeline.ascend);
    tg_doubts_finish(&timeline.doubts);
    tg_flows_free(&timeline.flows);
    free(timeline.text.items);
    *has_used_execution = timeline.has_used_execution;
    return valid && tg_scratch_check(&document->records.scratch);
}
