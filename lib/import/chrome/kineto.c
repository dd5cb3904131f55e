#include "import/chrome/kineto.h"

#include <string.h>
#include <strings.h>

#include "core/schedule.h"
#include "core/text.h"
#include "import/steps.h"
#include "import/text.h"

static const struct category {
    const char *name;
    enum tg_event_kind kind;
    bool is_implied; /* The kind says all that the category does. */
} categories[] = {
    {"", TG_RANGE, true},
    {"user_annotation", TG_RANGE, true},
    {"cpu_op", TG_OPERATOR, true},
    {"Operator", TG_OPERATOR, true},
    {"python_function", TG_PYTHON_CALL, true},
    {"cuda_runtime", TG_RUNTIME_CALL, true},
    {"Runtime", TG_RUNTIME_CALL, true},
    {"cuda_driver", TG_DRIVER_CALL, true},
    {"kernel", TG_KERNEL, true},
    {"gpu_memcpy", TG_MEMCPY, true},
    {"Memcpy", TG_MEMCPY, true},
    {"gpu_memset", TG_MEMSET, true},
    {"Memset", TG_MEMSET, true},
    {"cuda_sync", TG_GPU_SYNC, true},
    {"gpu_user_annotation", TG_GPU_RANGE, true},
    {"overhead", TG_OVERHEAD, true},
    {"Trace", TG_SPAN, false},
    {"xpu_runtime", TG_RUNTIME_CALL, false},
    {"xpu_driver", TG_DRIVER_CALL, false},
    {"mtia_runtime", TG_RUNTIME_CALL, false},
    {"privateuse1_runtime", TG_RUNTIME_CALL, false},
    {"privateuse1_driver", TG_DRIVER_CALL, false},
    {"enqueue", TG_OPERATOR, false},
    {"dequeue", TG_OPERATOR, false},
};

static struct category find_category(const char *name, bool is_export)
{
    for (size_t i = 0; i < TG_COUNT(categories); i++)
        if (strcasecmp(name, categories[i].name) == 0)
            return categories[i];
    for (int kind = 0; is_export && kind < TG_EVENT_KIND_COUNT; kind++)
        if (strcmp(name, tg_event_category(kind)) == 0)
            return (struct category){name, kind, true};
    return (struct category){name, TG_RANGE, false};
}

bool tg_is_launch_category(const char *category)
{
    return tg_is_cuda_call(find_category(category, false).kind);
}

static void set_device_track(const struct tg_document *document, const struct tg_file_record *record,
                             struct tg_track *track)
{
    int64_t device = tg_record_integer(record, &document->interned, TG_STRING_DEVICE, track->process);
    track->device = device >= 0 && device <= INT32_MAX ? (int32_t)device : 0;
    const char *title = tg_names_get(&document->names, document->threads.items[record->thread].name);
    if (tg_starts_with(title, "stream "))
        tg_parse_number(title + strlen("stream "), INT32_MAX, &track->id);
    track->id = tg_record_integer(record, &document->interned, TG_STRING_STREAM, track->id);
    if (document->has_launch && !document->is_export)
        track->process = document->host_process;
}

static void read_exported_details(const struct tg_document *document, const struct tg_file_record *record,
                                  const char *name, struct tg_meaning *meaning)
{
    const struct tg_interned *interned = &document->interned;
    int64_t step = tg_record_integer(record, interned, TG_STRING_STEP, TG_NONE);
    meaning->step = step >= 0 && step < 2 * TG_STEP_LIMIT ? step : TG_NONE;
    meaning->starts_step = false;
    if (*tg_record_string(record, interned, TG_STRING_UNFINISHED))
        meaning->flags |= TG_EVENT_UNFINISHED;
    if (meaning->kind != TG_MPI_CALL)
        return;
    if (strcmp(name, "MPI_Init") == 0 || strcmp(name, "MPI_Init_thread") == 0 ||
        strcmp(name, "MPI_Session_init") == 0)
        meaning->flags |= TG_EVENT_SETUP;
    bool polls = tg_starts_with(name, "MPI_Test") ||
                 (tg_starts_with(name, "MPI_I") && strstr(name, "probe")) ||
                 tg_starts_with(name, "MPI_Request_get_status") || strcmp(name, "MPI_Win_test") == 0 ||
                 strcmp(name, "MPI_Parrived") == 0;
    if (polls && !*tg_record_string(record, interned, TG_STRING_OPERATION) &&
        !*tg_record_string(record, interned, TG_STRING_OPERATIONS))
        meaning->flags |= TG_EVENT_EMPTY_POLL;
}

struct tg_meaning tg_kineto_meaning(const struct tg_document *document, const struct tg_file_record *record,
                                    struct tg_category_cache *categories_seen)
{
    const struct tg_interned *interned = &document->interned;
    struct tg_known_category *cache =
        &categories_seen->known[record->category % TG_COUNT(categories_seen->known)];
    if (!cache->is_known || cache->id != record->category || record->category & TG_OWN_TEXT) {
        struct category found =
            find_category(tg_record_text(record, interned, record->category), document->is_export);
        *cache = (struct tg_known_category){record->category, (uint8_t)found.kind, true, found.is_implied};
    }
    const struct tg_file_thread *thread = &document->threads.items[record->thread];
    struct tg_meaning meaning = {.track = {thread->pid, thread->tid, TG_NONE},
                                 .step = TG_NONE,
                                 .kind = cache->kind,
                                 .flags = record->flags,
                                 .keeps_category = !cache->is_implied};
    if (record->type != TG_RECORD_SLICE) {
        meaning.kind = record->type == TG_RECORD_MARK   ? TG_MARK
                       : record->type == TG_RECORD_SPAN ? TG_SPAN
                                                        : TG_COUNTER;
        meaning.keeps_category |= cache->kind != TG_RANGE && cache->kind != meaning.kind;
    } else if (meaning.kind == TG_COUNTER) {
        meaning.kind = TG_RANGE;
    }
    const char *name = tg_record_text(record, interned, record->name);
    meaning.step = record->type == TG_RECORD_SLICE ? tg_step_in_name(name) : TG_NONE;
    if (meaning.step != TG_NONE) {
        meaning.starts_step = !tg_is_on_gpu(meaning.kind);
        meaning.kind = meaning.starts_step ? TG_RANGE : meaning.kind;
    }
    /* Our export for Kineto's readers has no mark of its origin, and other tools use this category too. */
    if (meaning.kind == TG_RANGE && strcmp(name, TG_COLLECTION_NAME) == 0 &&
        strcmp(tg_record_text(record, interned, record->category),
               tg_event_category(TG_GARBAGE_COLLECTION)) == 0) {
        meaning.kind = TG_GARBAGE_COLLECTION;
        meaning.keeps_category = false;
    }
    meaning.is_hccl_operation = meaning.kind == TG_KERNEL && tg_starts_with(name, "hcom_");
    if (tg_is_on_gpu(meaning.kind))
        set_device_track(document, record, &meaning.track);
    if (tg_is_on_gpu(meaning.kind) || tg_is_cuda_call(meaning.kind))
        meaning.correlation = tg_record_integer(record, interned, TG_STRING_CORRELATION, 0);
    if (tg_is_cuda_call(meaning.kind) && tg_call_waits_for_gpu(name))
        meaning.flags |= TG_EVENT_SYNC;
    if (document->is_export)
        read_exported_details(document, record, name, &meaning);
    return meaning;
}

bool tg_meaning_covers(const struct tg_document *document, const struct tg_meaning *meaning,
                       const struct tg_arg *arg)
{
    switch (arg->key) {
    case TG_STRING_DEVICE:
    case TG_STRING_STREAM:
        return meaning->track.device != TG_NONE;
    case TG_STRING_CORRELATION:
        return meaning->correlation != 0;
    case TG_STRING_STEP:
    case TG_STRING_UNFINISHED:
        return document->is_export && meaning->kind != TG_COUNTER;
    default:
        return false;
    }
}
