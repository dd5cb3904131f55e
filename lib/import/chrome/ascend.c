#include "import/chrome/ascend.h"

#include <string.h>

#include "core/text.h"

enum layer {
    OTHER,
    FRAMEWORK,
    CANN,
    HARDWARE,
    COMMUNICATION,
    OVERLAP,
};

enum {
    DEVICE_BITS = 5, /* the low bits of a pid */
    /* The other layers number their rows as the hardware numbers its streams. */
    STREAMS_IN_LAYER = 100000,
};

static enum layer layer_of(const struct tg_document *document, int64_t pid)
{
    static const struct {
        const char *name;
        enum layer layer;
    } layers[] = {{"Python", FRAMEWORK},         {"CANN", CANN},
                  {"Ascend Hardware", HARDWARE}, {"Communication", COMMUNICATION},
                  {"HCCL", COMMUNICATION},       {"Overlap Analysis", OVERLAP}};
    const char *name = tg_document_name(document, &document->process_names, (uint64_t)pid);
    for (size_t i = 0; i < TG_COUNT(layers); i++)
        if (strcmp(name, layers[i].name) == 0)
            return layers[i].layer;
    return OTHER;
}

struct tg_ascend tg_ascend_detect(const struct tg_document *document)
{
    struct tg_ascend ascend = {.hardware_process = TG_NONE};
    bool has_several_devices = false;
    for (size_t i = 0; i < document->threads.count; i++) {
        int64_t pid = document->threads.items[i].pid;
        enum layer layer = layer_of(document, pid);
        ascend.is_present |= layer == HARDWARE || layer == CANN;
        ascend.lists_operations |= layer == COMMUNICATION;
        if (layer == FRAMEWORK || (layer == CANN && !ascend.host_process))
            ascend.host_process = pid;
        if (layer == HARDWARE) {
            has_several_devices |= ascend.hardware_process != TG_NONE && ascend.hardware_process != pid;
            ascend.hardware_process = pid;
        }
    }
    ascend.hardware_process = has_several_devices ? TG_NONE : ascend.hardware_process;
    return ascend;
}

static enum tg_event_kind task_kind(const struct tg_ascend *ascend, const char *name, const char *type)
{
    static const char *const controls[] = {"WAIT",   "RECORD",       "EVENT_", "NOTIFY", "WRITE_VALUE",
                                           "PROFIL", "PLACE_HOLDER", "MODEL_", "LABEL",  "STREAM_"};
    /* The tasks that carry out an operation would count its time twice. */
    if (ascend->lists_operations && (tg_starts_with(name, "hcom_") || strcmp(type, "COMMUNICATION") == 0))
        return TG_GPU_RANGE;
    if (tg_starts_with(name, "hcom_"))
        return TG_KERNEL;
    for (size_t i = 0; i < TG_COUNT(controls); i++)
        if (strstr(type, controls[i]))
            return TG_GPU_SYNC;
    return strstr(type, "MEMCPY") || strstr(type, "DMA") ? TG_MEMCPY
           : strstr(type, "MEMSET")                      ? TG_MEMSET
                                                         : TG_KERNEL;
}

static int32_t device_of(const struct tg_document *document, int64_t pid)
{
    const char *label = tg_document_name(document, &document->process_labels, (uint64_t)pid);
    int64_t device = (int64_t)((uint64_t)pid % (1U << DEVICE_BITS));
    if (tg_starts_with(label, "NPU "))
        tg_parse_number(label + strlen("NPU "), INT32_MAX, &device);
    return (int32_t)device;
}

void tg_ascend_meaning(const struct tg_ascend *ascend, const struct tg_document *document,
                       const struct tg_file_record *record, struct tg_meaning *meaning)
{
    const struct tg_interned *interned = &document->interned;
    const struct tg_file_thread *thread = &document->threads.items[record->thread];
    enum layer layer = layer_of(document, thread->pid);
    const char *name = tg_record_text(record, interned, record->name);
    /* The names of processes are lost with the end of a file. */
    if (layer == OTHER && record->category == TG_STRING_EMPTY)
        layer = *tg_record_string(record, interned, TG_STRING_TASK_TYPE) ? HARDWARE
                : tg_starts_with(name, "hcom_")                          ? COMMUNICATION
                                                                         : OTHER;
    /* Any program may call a process Communication. */
    bool is_foreign = layer > HARDWARE && !ascend->is_present && !tg_starts_with(name, "hcom_");
    if (layer <= FRAMEWORK || is_foreign || record->type != TG_RECORD_SLICE)
        return;
    meaning->track = (struct tg_track){ascend->host_process, thread->tid, TG_NONE};
    meaning->starts_step = false;
    if (layer == CANN) {
        meaning->kind = TG_RUNTIME_CALL;
        meaning->flags |= strstr(name, "Synchronize") ? TG_EVENT_SYNC : 0;
    } else {
        meaning->kind = layer == HARDWARE
                            ? task_kind(ascend, name, tg_record_string(record, interned, TG_STRING_TASK_TYPE))
                        : layer == COMMUNICATION && tg_starts_with(name, "hcom_") ? TG_KERNEL
                                                                                  : TG_GPU_RANGE;
        meaning->track.device =
            device_of(document, ascend->hardware_process != TG_NONE ? ascend->hardware_process : thread->pid);
        meaning->track.id += (int64_t)(layer - HARDWARE) * STREAMS_IN_LAYER;
    }
    /* Connections count from 0, which for a correlation id means none. */
    int64_t connection = tg_record_integer(record, interned, TG_STRING_CONNECTION_ID, TG_NONE);
    if (connection >= 0 && connection != UINT32_MAX && connection != INT64_MAX &&
        meaning->kind != TG_GPU_RANGE)
        meaning->correlation = connection + 1;
}

/* The row is "Group NAME Communication". Failing that, NAME ends in the 428 of hcom_allReduce__428_0_1. */
uint64_t tg_ascend_group(const struct tg_document *document, const struct tg_file_record *record)
{
    const char *row = tg_names_get(&document->names, document->threads.items[record->thread].name);
    if (tg_starts_with(row, "Group "))
        return tg_text_key(row);
    const char *ending = strstr(tg_record_text(record, &document->interned, record->name), "__");
    return ending ? tg_hash_bytes(0, ending + 2, strcspn(ending + 2, "_")) : 0;
}
