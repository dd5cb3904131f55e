#include "import/chrome/ascend.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "core/files.h"
#include "core/text.h"
#include "import/text.h"

enum layer {
    OTHER,
    FRAMEWORK,
    CANN,
    HARDWARE,
    COMMUNICATION,
    OVERLAP,
};

#define OUTPUT_FOLDER "ASCEND_PROFILER_OUTPUT"

/* The low bits of a pid are its device. */
#define DEVICE_BITS 5

/* Every layer on a device numbers its rows from 0, so these are added to keep their tracks apart. */
static const int64_t first_streams[] = {[HARDWARE] = 0, [COMMUNICATION] = 100000, [OVERLAP] = 200000};

bool tg_ascend_hides(const FTSENT *entry)
{
    /* CANN's own folders repeat the events of trace_view.json. */
    if (entry->fts_info == FTS_D)
        return tg_starts_with(entry->fts_name, "PROF_") &&
               access(tg_path_format("%s/" OUTPUT_FOLDER, tg_path_folder(entry->fts_path).text).text, F_OK) ==
                   0;
    return tg_starts_with(entry->fts_name, "profiler_info") ||
           strcmp(entry->fts_name, "profiler_metadata.json") == 0 ||
           (strcmp(entry->fts_parent->fts_name, OUTPUT_FOLDER) == 0 &&
            !strstr(entry->fts_name, "trace_view"));
}

int64_t tg_ascend_rank_beside(const char *path)
{
    if (!tg_starts_with(basename(path), "trace_view.json"))
        return TG_NONE;
    DIR *entries = opendir(tg_path_format("%s/..", tg_path_folder(path).text).text);
    if (!entries)
        return TG_NONE;
    int64_t rank = TG_NONE;
    for (struct dirent *entry; rank == TG_NONE && (entry = readdir(entries));)
        rank = tg_number_after(entry->d_name, strlen(entry->d_name), "profiler_info", TG_PREFIX_AT_START);
    closedir(entries);
    return rank;
}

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
    /* Where the collectives are listed apart, the tasks that carry them out would count their time twice. */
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
    /* A file that is truncated loses the names of its processes, so the layer is guessed from the event. */
    if (layer == OTHER && record->category == TG_STRING_EMPTY)
        layer = *tg_record_string(record, interned, TG_STRING_TASK_TYPE) ? HARDWARE
                : tg_starts_with(name, "hcom_")                          ? COMMUNICATION
                                                                         : OTHER;
    /* Any program may name a process Communication, so that name alone does not make it Ascend's. */
    bool is_foreign =
        (layer == COMMUNICATION || layer == OVERLAP) && !ascend->is_present && !tg_starts_with(name, "hcom_");
    if (layer == OTHER || layer == FRAMEWORK || is_foreign || record->type != TG_RECORD_SLICE)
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
        meaning->track.id += first_streams[layer];
    }
    /* Connection ids count from 0, but a correlation id of 0 means none. */
    int64_t connection = tg_record_integer(record, interned, TG_STRING_CONNECTION_ID, TG_NONE);
    if (connection >= 0 && connection != UINT32_MAX && connection != INT64_MAX &&
        meaning->kind != TG_GPU_RANGE)
        meaning->correlation = connection + 1;
}

/* The thread is named "Group NAME Communication". Failing that, the 428 in a name such as
 * hcom_allReduce__428_0_1 is the end of NAME. */
uint64_t tg_ascend_group(const struct tg_document *document, const struct tg_file_record *record)
{
    const char *row = tg_names_get(&document->names, document->threads.items[record->thread].name);
    if (tg_starts_with(row, "Group "))
        return tg_text_key(row);
    const char *ending = strstr(tg_record_text(record, &document->interned, record->name), "__");
    return ending ? tg_hash_bytes(0, ending + 2, strcspn(ending + 2, "_")) : 0;
}
