#include "import/chrome/ascend.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "core/files.h"
#include "core/text.h"
#include "import/chrome/ascend_tasks.h"
#include "import/chrome/hccl.h"
#include "import/text.h"

enum layer {
    OTHER,
    FRAMEWORK,
    CANN,
    HARDWARE,
    COMMUNICATION,
    OVERLAP,
    DETAIL, /* It is any other layer of an NPU, and shows the work of the streams again. */
};

struct tg_ascend_row {
    enum layer layer;
    int32_t device;
    bool lists_operations;
    bool follows_notify; /* The stream has had a notify, and since then only tasks that may be HCCL's. */
};

#define OUTPUT_FOLDER "ASCEND_PROFILER_OUTPUT"

/* The low bits of a pid are its device. */
#define DEVICE_BITS 5

/* Every layer on a device numbers its rows from 0, so these are added to keep their tracks apart. */
static const int64_t first_streams[] = {
    [HARDWARE] = 0, [COMMUNICATION] = 100000, [OVERLAP] = 200000, [DETAIL] = 300000};

bool tg_ascend_hides(const FTSENT *entry)
{
    /* CANN's own folders repeat the events of trace_view.json. */
    if (entry->fts_info == FTS_D)
        return tg_starts_with(entry->fts_name, "PROF_") &&
               access(tg_path_format("%s/" OUTPUT_FOLDER, tg_path_folder(entry->fts_path).text).text, F_OK) ==
                   0;
    return tg_starts_with(entry->fts_name, "profiler_info") ||
           strcmp(entry->fts_name, TG_ASCEND_METADATA) == 0 ||
           (strcmp(entry->fts_parent->fts_name, OUTPUT_FOLDER) == 0 &&
            !strstr(entry->fts_name, "trace_view") &&
            !tg_starts_with(entry->fts_name, "ascend_pytorch_profiler"));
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
    } layers[] = {{"Python", FRAMEWORK},         {"MindSpore", FRAMEWORK},         {"CANN", CANN},
                  {"Ascend Hardware", HARDWARE}, {"Communication", COMMUNICATION}, {"HCCL", COMMUNICATION},
                  {"Overlap Analysis", OVERLAP}};
    const char *name = tg_document_name(document, &document->process_names, (uint64_t)pid);
    for (size_t i = 0; i < TG_COUNT(layers); i++)
        if (strcmp(name, layers[i].name) == 0)
            return layers[i].layer;
    return tg_starts_with(tg_document_name(document, &document->process_labels, (uint64_t)pid), "NPU")
               ? DETAIL
               : OTHER;
}

static int32_t device_of(const struct tg_document *document, int64_t pid)
{
    const char *label = tg_document_name(document, &document->process_labels, (uint64_t)pid);
    int64_t device = (int64_t)((uint64_t)pid % (1U << DEVICE_BITS));
    if (tg_starts_with(label, "NPU "))
        tg_parse_number(label + strlen("NPU "), INT32_MAX, &device);
    return (int32_t)device;
}

static void find_processes(struct tg_ascend *ascend)
{
    for (size_t i = 0; i < ascend->document->threads.count; i++) {
        int64_t pid = ascend->document->threads.items[i].pid;
        enum layer layer = ascend->rows[i].layer = layer_of(ascend->document, pid);
        ascend->is_present |= layer == HARDWARE || layer == CANN;
        ascend->has_calls |= layer == CANN && ascend->document->has_connections;
        if (layer == FRAMEWORK || (layer == CANN && !ascend->host_process))
            ascend->host_process = pid;
        if (layer == HARDWARE) {
            ascend->has_several_devices |=
                ascend->hardware_process != TG_NONE && ascend->hardware_process != pid;
            ascend->hardware_process = pid;
        }
    }
}

void tg_ascend_start(struct tg_ascend *ascend, struct tg_document *document)
{
    size_t count = document->threads.count;
    *ascend = (struct tg_ascend){document, .hardware_process = TG_NONE,
                                 .rows = tg_allocate(count, sizeof *ascend->rows),
                                 .launches.arrivals = tg_allocate(count, sizeof *ascend->launches.arrivals),
                                 .operation_end = INT64_MIN};
    find_processes(ascend);
    bool has_one_device = ascend->hardware_process != TG_NONE && !ascend->has_several_devices;
    for (size_t i = 0; i < count; i++) {
        const struct tg_file_thread *thread = &document->threads.items[i];
        struct tg_ascend_row *row = &ascend->rows[i];
        /* Any program may name a process Communication, so that name alone does not make it Ascend's. */
        row->layer = ascend->is_present || row->layer == FRAMEWORK ? row->layer : OTHER;
        row->device = device_of(document, has_one_device ? ascend->hardware_process : thread->pid);
        row->lists_operations = strstr(tg_names_get(&document->names, thread->name), "Communication") != NULL;
    }
    if (ascend->is_present)
        tg_hccl_read_members(document);
}

/* Returns TG_NONE for any of the ways in which CANN writes that it has no id. */
static int64_t id_of(const struct tg_ascend *ascend, const struct tg_file_record *record,
                     enum tg_known_string key)
{
    int64_t id = tg_record_integer(record, &ascend->document->interned, key, TG_NONE);
    return id < 0 || id == UINT32_MAX || id == INT64_MAX ? TG_NONE : id;
}

static bool serves_hccl(struct tg_ascend *ascend, const struct tg_file_record *record,
                        enum tg_ascend_task task, bool is_named_for_its_kind)
{
    struct tg_ascend_row *row = &ascend->rows[record->thread];
    if (task == TG_TASK_NOTIFIES || task == TG_TASK_COMPUTES || task == TG_TASK_CONTROLS)
        row->follows_notify = task == TG_TASK_NOTIFIES;
    if (task == TG_TASK_COMMUNICATES)
        return true;
    /* On HCCL's further streams, older releases tie no task to its operation. */
    int64_t connection = id_of(ascend, record, TG_STRING_CONNECTION_ID);
    if (connection == TG_NONE)
        return row->follows_notify;
    /* A graph's operators may have the connection of the graph's launch, and so that of its operations. */
    bool is_operator_of_graph =
        !is_named_for_its_kind && id_of(ascend, record, TG_STRING_MODEL_ID) != TG_NONE;
    return !is_operator_of_graph && tg_map_find(&ascend->document->hccl_connections, (uint64_t)connection);
}

static void read_task(struct tg_ascend *ascend, const struct tg_file_record *record, const char *name,
                      struct tg_meaning *meaning)
{
    static const uint8_t kinds[] = {[TG_TASK_COMPUTES] = TG_KERNEL,
                                    [TG_TASK_COPIES] = TG_MEMCPY,
                                    [TG_TASK_FILLS] = TG_MEMSET,
                                    [TG_TASK_NOTIFIES] = TG_GPU_SYNC,
                                    [TG_TASK_CONTROLS] = TG_GPU_SYNC};
    const char *type = tg_record_string(record, &ascend->document->interned, TG_STRING_TASK_TYPE);
    /* What has no type is no task, but a range of mstx, an iteration, or a phase of a fused operator. */
    if (!*type)
        return;
    enum tg_ascend_task task = tg_ascend_task(name, type);
    if (!serves_hccl(ascend, record, task, tg_is_named_for_its_kind(name, type)))
        meaning->kind = kinds[task];
    else if (ascend->document->hccl_connections.count == 0 && tg_starts_with(name, "hcom_"))
        meaning->is_hccl_operation = true;
    else if (record->start < ascend->operation_end)
        meaning->step = ascend->operation_step;
}

static void add_to_totals(struct tg_ascend *ascend, const struct tg_file_record *record, enum layer layer,
                          const char *name, const struct tg_meaning *meaning)
{
    struct tg_ascend_totals *totals = &ascend->totals;
    struct tg_covered_time *total = NULL;
    if (meaning->kind == TG_KERNEL)
        total = meaning->is_hccl_operation ? &totals->ours.communication : &totals->ours.compute;
    else if (layer == OVERLAP && strcmp(name, "Computing") == 0)
        total = &totals->vendors.compute;
    else if (layer == OVERLAP && strcmp(name, "Communication") == 0)
        total = &totals->vendors.communication;
    if (total)
        tg_covered_time_add(total, record->start, record->duration);
}

/* Connection ids count from 0, but a correlation id of 0 means none. */
static int64_t correlation_of(const struct tg_ascend *ascend, const struct tg_file_record *record)
{
    return id_of(ascend, record, TG_STRING_CONNECTION_ID) + 1;
}

static void read_npu_slice(struct tg_ascend *ascend, const struct tg_file_record *record, enum layer layer,
                           const char *name, struct tg_meaning *meaning)
{
    const struct tg_ascend_row *row = &ascend->rows[record->thread];
    struct tg_ascend_arrival arrival = tg_ascend_arrival_at(&ascend->launches, record);
    meaning->track.device = row->device;
    if (layer == DETAIL)
        meaning->track.id = record->thread;
    meaning->track.id += first_streams[layer];
    meaning->kind = TG_GPU_RANGE;
    meaning->step = arrival.step;
    if (layer == HARDWARE)
        read_task(ascend, record, name, meaning);
    else if (layer == COMMUNICATION && (row->lists_operations || tg_starts_with(name, "hcom_")))
        meaning->is_hccl_operation = true;
    else if (layer == COMMUNICATION && record->start < ascend->operation_end)
        meaning->step = ascend->operation_step;
    if (meaning->is_hccl_operation) {
        meaning->kind = TG_KERNEL;
        ascend->operation_end = record->start + record->duration;
        ascend->operation_step = meaning->step;
    }
    if (meaning->kind != TG_GPU_RANGE)
        meaning->correlation = ascend->has_calls ? correlation_of(ascend, record) : arrival.correlation;
    add_to_totals(ascend, record, layer, name, meaning);
}

void tg_ascend_meaning(struct tg_ascend *ascend, const struct tg_file_record *record,
                       struct tg_meaning *meaning)
{
    if (record->type != TG_RECORD_SLICE)
        return;
    const struct tg_interned *interned = &ascend->document->interned;
    enum layer layer = ascend->rows[record->thread].layer;
    const char *name = tg_record_text(record, interned, record->name);
    /* A file that is truncated loses the names of its processes, so the layer is guessed from the event. */
    if (layer == OTHER && record->category == TG_STRING_EMPTY) {
        if (*tg_record_string(record, interned, TG_STRING_TASK_TYPE))
            layer = HARDWARE;
        else if (tg_starts_with(name, "hcom_"))
            layer = COMMUNICATION;
    }
    if (layer == OTHER || layer == FRAMEWORK)
        return;
    meaning->track =
        (struct tg_track){ascend->host_process, ascend->document->threads.items[record->thread].tid, TG_NONE};
    meaning->starts_step = false;
    if (layer != CANN) {
        read_npu_slice(ascend, record, layer, name, meaning);
        return;
    }
    meaning->kind = TG_RUNTIME_CALL;
    meaning->flags |= strstr(name, "Synchronize") ? TG_EVENT_SYNC : 0;
    meaning->correlation = correlation_of(ascend, record);
}

bool tg_ascend_launch(struct tg_ascend *ascend, const struct tg_file_record *flow, struct tg_meaning *meaning)
{
    if (ascend->has_calls)
        return false;
    *meaning = (struct tg_meaning){
        .track = {ascend->host_process, ascend->document->threads.items[flow->thread].tid, TG_NONE},
        .correlation = tg_ascend_correlate(&ascend->launches, flow),
        .step = TG_NONE,
        .kind = TG_RUNTIME_CALL};
    return flow->type == TG_RECORD_FLOW_START;
}

void tg_ascend_finish(struct tg_ascend *ascend)
{
    if (!ascend->document->is_truncated)
        tg_ascend_compare_totals(&ascend->totals, ascend->document->path);
    tg_ascend_launches_free(&ascend->launches);
    free(ascend->rows);
}
