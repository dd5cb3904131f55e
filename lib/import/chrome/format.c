/* Chrome's trace-event format, with the dialects of those who write it: PyTorch's profiler (kineto.h),
 * torch_npu (ascend.h) and tracegather's own export (exported.h). A file is read in two passes:
 *
 *   JSON -> parser.h, events.h, begin_end.h -> a document: its records, sorted by time
 *   the document -> timeline.h -> builder.h
 *
 * In the second pass, kineto.h and ascend.h say what each record is, flows.h binds the arrows, and
 * collectives.h or exported.h finds the operations. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "import/chrome/ascend.h"
#include "import/chrome/parser.h"
#include "import/chrome/timeline.h"
#include "import/json/scanner.h"
#include "import/text.h"

/* A bare list is a trace if its first object that is not empty has a phase. */
static bool is_list_of_events(struct tg_scanner *scanner)
{
    while (tg_scan_item(scanner) && tg_scan_enter(scanner, TG_TOKEN_OBJECT)) {
        bool is_empty = true;
        for (; tg_scan_key(scanner); is_empty = false) {
            if (tg_scanned(scanner, "ph"))
                return true;
            tg_scan_skip(scanner, tg_scan_value(scanner));
        }
        if (!is_empty)
            break;
    }
    return false;
}

/* A file of Kineto's that breaks off before its events is a trace too. */
static bool is_trace_object(struct tg_scanner *scanner)
{
    bool is_kineto = false;
    while (tg_scan_key(scanner)) {
        if (tg_scanned(scanner, "traceEvents"))
            return true;
        if (tg_scanned(scanner, "deviceProperties") || tg_scanned(scanner, "distributedInfo"))
            is_kineto = true;
        tg_scan_skip(scanner, tg_scan_value(scanner));
    }
    return is_kineto && scanner->state != TG_SCAN_VALID;
}

static bool is_named_for_a_rank(const char *path)
{
    const char *name = basename(path);
    return strcasestr(name, ".json") &&
           (tg_number_after(name, strlen(name), "rank", TG_PREFIX_ANYWHERE) != TG_NONE ||
            tg_number_after(name, strlen(name), "-TP", TG_PREFIX_ANYWHERE) != TG_NONE);
}

static bool recognises(struct tg_import_probe *probe)
{
    struct tg_scanner scanner;
    if (!tg_scanner_open(&scanner, probe->file->path)) {
        snprintf(probe->objection, sizeof probe->objection, "%s", strerror(errno));
        return false;
    }
    enum tg_token token = tg_scan_value(&scanner);
    bool is_trace = (token == TG_TOKEN_ARRAY && is_list_of_events(&scanner)) ||
                    (token == TG_TOKEN_OBJECT && is_trace_object(&scanner));
    if (scanner.state == TG_SCAN_VALID) {
        snprintf(probe->objection, sizeof probe->objection, "no list of events at byte %" PRIu64 " or before",
                 tg_scanner_offset(&scanner));
    } else {
        snprintf(probe->objection, sizeof probe->objection, "at byte %" PRIu64 ", %s", scanner.stopped_at,
                 scanner.state == TG_SCAN_FAILED ? scanner.failure : "it ends");
        /* To skip a rank's file would hide that it is empty or damaged. */
        is_trace = is_trace || is_named_for_a_rank(probe->file->path);
    }
    tg_scanner_close(&scanner);
    return is_trace;
}

static size_t shared_prefix(const char *a, const char *b)
{
    size_t length = 0;
    while (a[length] && a[length] == b[length])
        length++;
    return length;
}

static bool has_process(const struct tg_document *document, int64_t pid)
{
    for (size_t i = 0; pid != TG_NONE && i < document->threads.count; i++)
        if (document->threads.items[i].pid == pid)
            return true;
    return false;
}

/* Scores how likely an execution trace is to belong to the task's file; 0 says that it cannot. Nodes repeat
 * each other's pids, so an equal rank counts most, then an equal pid, and then a similar path. */
static size_t affinity(const struct tg_import_task *task, const struct tg_document *document,
                       const struct tg_import_file *execution)
{
    const struct tg_import_file *trace = task->file;
    if (strcmp(execution->format, tg_execution_trace_format.name) != 0 ||
        (execution->iteration != TG_NONE && trace->iteration != TG_NONE &&
         execution->iteration != trace->iteration))
        return 0;
    bool shares_process = has_process(document, execution->process);
    size_t score = 1 + shared_prefix(execution->path, trace->path) + (shares_process ? PATH_MAX : 0);
    if (execution->rank != TG_NONE) {
        bool shares_rank = execution->rank == document->rank || execution->rank == trace->rank;
        return shares_rank ? score + 2 * (size_t)PATH_MAX : 0;
    }
    bool are_alone = task->all_files->traces.count == 1 && task->all_files->companions.count == 1;
    return shares_process || are_alone ? score : 0;
}

/* Returns the index of the file's execution trace among the companions, or TG_NONE. */
static int64_t find_execution_trace(const struct tg_import_task *task, const struct tg_document *document)
{
    int64_t best = TG_NONE;
    size_t best_score = 0;
    for (size_t i = 0; !document->is_export && i < task->all_files->companions.count; i++) {
        size_t score = affinity(task, document, &task->all_files->companions.items[i]);
        if (score > best_score) {
            best = (int64_t)i;
            best_score = score;
        }
    }
    return best;
}

static bool interpret(struct tg_import_task *task, struct tg_document *document)
{
    if (document->rank == TG_NONE)
        document->rank = task->file->rank;
    int64_t companion = find_execution_trace(task, document);
    struct tg_execution_trace execution = {0};
    bool is_used = false;
    bool valid = (companion == TG_NONE ||
                  tg_execution_trace_read(&execution, task->all_files->companions.items[companion].path)) &&
                 tg_interpret_document(document, &execution, task, &is_used);
    if (is_used)
        task->used_companion = companion;
    tg_execution_trace_free(&execution);
    return valid;
}

static bool read_file(struct tg_import_task *task)
{
    struct tg_document document;
    tg_document_start(&document, task->file->path, task->scratch->folder);
    bool valid = tg_parse_document(&document) && interpret(task, &document);
    tg_document_free(&document);
    return valid;
}

const struct tg_import_format tg_chrome_format = {.name = "chrome",
                                                  .endings = {".json", ".trace"},
                                                  .recognises = recognises,
                                                  .read = read_file,
                                                  .takes_pipes = true,
                                                  .hides = tg_ascend_hides,
                                                  .rank_beside = tg_ascend_rank_beside};
