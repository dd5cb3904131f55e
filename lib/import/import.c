#include "import/import.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "core/log.h"
#include "import/alignment/alignment.h"
#include "import/chrome/timeline.h"
#include "import/groups.h"
#include "import/layout.h"
#include "import/report.h"
#include "import/transfer.h"
#include "work/progress.h"

/* What one file gives. */
struct yield {
    struct tg_recording_list recordings;
    int64_t used_execution; /* or TG_NONE */
};

struct reading {
    struct tg_job *job;
    struct tg_import_files *files;
    struct yield *yields; /* by source */
};

const char *tg_loss_reason(enum tg_loss loss)
{
    static const char *const reasons[] = {
        [TG_LOSS_NO_TIME] = "the time was zero, missing or impossible",
        [TG_LOSS_BACKWARDS] = "the duration was negative",
        [TG_LOSS_NO_BEGIN] = "an end had no begin",
        [TG_LOSS_PHASE] = "the phase is not one that is imported",
    };
    return reasons[loss];
}

static size_t shared_prefix(const char *a, const char *b)
{
    size_t length = 0;
    while (a[length] && a[length] == b[length])
        length++;
    return length;
}

/* 0 if the execution trace cannot be this file's. Hosts repeat pids, so the names decide first. */
static size_t kinship(const struct tg_import_files *files, const struct tg_import_file *execution,
                      const struct tg_import_file *trace, const struct tg_document *document)
{
    bool has_process = false;
    for (size_t i = 0; i < document->threads.count; i++)
        has_process |= execution->process != TG_NONE && document->threads.items[i].pid == execution->process;
    bool has_rank =
        execution->rank != TG_NONE && (execution->rank == document->rank || execution->rank == trace->rank);
    bool are_alone = files->traces.count == 1 && files->companions.count == 1;
    if (document->is_export ||
        (execution->iteration != TG_NONE && trace->iteration != TG_NONE &&
         execution->iteration != trace->iteration) ||
        !(has_rank || (execution->rank == TG_NONE && (has_process || are_alone))))
        return 0;
    return 1 + shared_prefix(execution->path, trace->path) + (size_t)(has_rank * 2 + has_process) * PATH_MAX;
}

static struct tg_import_file *find_execution(const struct tg_import_files *files,
                                             const struct tg_import_file *trace,
                                             const struct tg_document *document)
{
    struct tg_import_file *best = NULL;
    for (size_t i = 0, most = 0; i < files->companions.count; i++) {
        size_t found = kinship(files, &files->companions.items[i], trace, document);
        best = found > most ? &files->companions.items[i] : best;
        most = TG_MAX(most, found);
    }
    return best;
}

static bool read_source(void *context, size_t index)
{
    const struct reading *reading = context;
    const struct tg_import_file *file = &reading->files->traces.items[index];
    struct yield *yield = &reading->yields[index];
    struct tg_document document;
    struct tg_execution_trace execution = {0};
    bool valid = tg_document_read(&document, file->path, reading->job->scratch.folder);
    document.rank = document.rank != TG_NONE ? document.rank : file->rank;
    const struct tg_import_file *host = valid ? find_execution(reading->files, file, &document) : NULL;
    valid = valid && (!host || tg_execution_trace_read(&execution, host->path)) &&
            tg_follow_document(&document, &execution, index, &reading->job->scratch, &yield->recordings);
    int64_t lost[TG_LOSS_COUNT] = {0};
    yield->used_execution = TG_NONE;
    for (size_t i = 0; i < yield->recordings.count; i++) {
        if (host && yield->recordings.items[i].dependent_events > 0)
            yield->used_execution = host - reading->files->companions.items;
        for (int loss = 0; loss < TG_LOSS_COUNT; loss++)
            lost[loss] += yield->recordings.items[i].lost[loss];
    }
    for (int loss = 0; valid && loss < TG_LOSS_COUNT; loss++)
        if (lost[loss] > 0)
            tg_report(file->path, "warning: dropped %" PRId64 " event%s: %s", lost[loss],
                      lost[loss] == 1 ? "" : "s", tg_loss_reason(loss));
    tg_execution_trace_free(&execution);
    tg_document_free(&document);
    return valid;
}

static void transfer_yield(void *context, size_t index, const struct tg_route *route)
{
    const struct reading *reading = context;
    struct yield *yield = &reading->yields[index];
    tg_transfer(route, &yield->used_execution, sizeof yield->used_execution);
    tg_transfer_recordings(route, &yield->recordings, &reading->job->scratch);
}

static bool take_yield(void *context, size_t index)
{
    const struct reading *reading = context;
    const struct tg_import_file *file = &reading->files->traces.items[index];
    struct yield *yield = &reading->yields[index];
    if (yield->used_execution != TG_NONE)
        reading->files->companions.items[yield->used_execution].is_used = true;
    for (size_t i = 0; i < yield->recordings.count; i++) {
        yield->recordings.items[i].path = file->path;
        yield->recordings.items[i].iteration = file->iteration;
        TG_APPEND(reading->job->recordings, yield->recordings.items[i]);
    }
    yield->recordings.count = 0;
    return tg_scratch_check(&reading->job->scratch);
}

static void free_recordings(struct tg_recording_list *recordings)
{
    for (size_t i = 0; i < recordings->count; i++) {
        struct tg_recording *recording = &recordings->items[i];
        for (size_t k = 0; k < recording->groups.count; k++)
            free(recording->groups.items[k].ranges.items);
        free(recording->groups.items);
        free(recording->devices.items);
        free(recording->packets.items);
        free(recording->held.items);
        free(recording->operations.items);
        free(recording->clock.items);
    }
    free(recordings->items);
}

static bool read_sources(struct tg_job *job, struct tg_import_files *files, const struct tg_team *team)
{
    struct tg_route broadcast = tg_team_broadcast_route(team);
    tg_transfer_import_files(&broadcast, files);
    struct reading reading = {job, files, tg_allocate(files->traces.count, sizeof *reading.yields)};
    struct tg_tasks tasks = {files->traces.count, &reading, read_source, transfer_yield, take_yield};
    int64_t bytes = 0;
    for (size_t i = 0; i < files->companions.count; i++)
        bytes += files->companions.items[i].size;
    for (size_t i = 0; i < tasks.count; i++) {
        bytes += files->traces.items[i].size;
        tasks.are_for_leader |= files->traces.items[i].size == TG_NONE;
    }
    tg_progress_stage("reading the files", tasks.are_for_leader ? 0 : bytes / (team->others + 1));
    bool read = tg_team_work(team, &tasks);
    for (size_t i = 0; i < tasks.count; i++)
        free_recordings(&reading.yields[i].recordings);
    free(reading.yields);
    return read;
}

static bool has_events(const struct tg_job *job)
{
    bool any = false;
    for (size_t i = 0; i < job->recordings.count; i++) {
        if (job->recordings.items[i].events == 0)
            tg_report(job->recordings.items[i].path, "it holds no event");
        any |= job->recordings.items[i].events > 0;
    }
    return any || tg_fail("there is nothing to import");
}

bool tg_import_read(struct tg_job *job, struct tg_import_files *files, const struct tg_team *team)
{
    bool read = read_sources(job, files, team);
    if (!read || !tg_team_leads(team))
        return read;
    tg_progress_stage("aligning the clocks", 0);
    for (size_t i = 0; i < files->companions.count; i++)
        if (!files->companions.items[i].is_used)
            tg_report(files->companions.items[i].path,
                      "skipped: no trace has the operators of this execution trace");
    if (!has_events(job) || !tg_lay_out(job))
        return false;
    tg_merge_groups(job);
    tg_align_job(job);
    bool is_assumed = false;
    for (size_t i = 0; i < job->groups.count; i++)
        is_assumed |= job->groups.items[i].is_assumed;
    if (is_assumed)
        tg_log(
            "warning: the job has several process groups, and some operations do not name theirs; the groups "
            "of collectives are inferred from their times, and messages are taken for the whole job's");
    return true;
}

void tg_import_free(struct tg_job *job)
{
    free_recordings(&job->recordings);
    for (size_t i = 0; i < job->groups.count; i++)
        free(job->groups.items[i].ranges.items);
    free(job->groups.items);
    tg_scratch_close(&job->scratch);
}
