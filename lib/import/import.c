#include "import/import.h"

#include <inttypes.h>

#include "core/log.h"
#include "import/alignment/alignment.h"
#include "import/formats.h"
#include "import/groups.h"
#include "import/layout.h"
#include "import/report.h"
#include "import/text.h"
#include "import/transfer.h"
#include "work/progress.h"

struct reading {
    struct tg_job *job;
    struct tg_import_files *files;
    struct tg_import_task *tasks; /* one for each trace file */
};

static void report_losses(const struct tg_import_task *task)
{
    for (int loss = 0; loss < TG_LOSS_COUNT; loss++) {
        int64_t lost = 0;
        for (size_t i = 0; i < task->rank_traces.count; i++)
            lost += task->rank_traces.items[i].lost[loss];
        if (lost > 0)
            tg_report(task->file->path, "warning: dropped %" PRId64 " event%s: %s", lost, tg_plural(lost),
                      tg_loss_reason(loss));
    }
}

static bool run_task(void *context, size_t index)
{
    const struct reading *reading = context;
    struct tg_import_task *task = &reading->tasks[index];
    if (!tg_format_of(task->file)->read(task) || !tg_scratch_check(task->scratch))
        return false;
    report_losses(task);
    return true;
}

static void transfer_result(void *context, size_t index, const struct tg_route *route)
{
    const struct reading *reading = context;
    struct tg_import_task *task = &reading->tasks[index];
    tg_transfer(route, &task->used_companion, sizeof task->used_companion);
    tg_transfer_rank_traces(route, &task->rank_traces, task->scratch);
}

static bool take_result(void *context, size_t index)
{
    const struct reading *reading = context;
    struct tg_import_task *task = &reading->tasks[index];
    if (task->used_companion != TG_NONE)
        reading->files->companions.items[task->used_companion].is_used = true;
    for (size_t i = 0; i < task->rank_traces.count; i++) {
        task->rank_traces.items[i].path = task->file->path;
        task->rank_traces.items[i].iteration = task->file->iteration;
        task->rank_traces.items[i].replica = task->file->replica;
        TG_APPEND(reading->job->rank_traces, task->rank_traces.items[i]);
    }
    task->rank_traces.count = 0;
    return tg_scratch_check(task->scratch);
}

static bool read_files(struct tg_job *job, struct tg_import_files *files, const struct tg_team *team)
{
    struct tg_route broadcast = tg_team_broadcast_route(team);
    tg_transfer_import_files(&broadcast, files);
    struct reading reading = {job, files, tg_allocate(files->traces.count, sizeof *reading.tasks)};
    struct tg_tasks tasks = {files->traces.count, &reading, run_task, transfer_result, take_result};
    int64_t bytes = 0;
    for (size_t i = 0; i < files->companions.count; i++)
        bytes += files->companions.items[i].size;
    for (size_t i = 0; i < tasks.count; i++) {
        const struct tg_import_file *file = &files->traces.items[i];
        reading.tasks[i] = (struct tg_import_task){file,          files,           i,
                                                   &job->scratch, job->step_range, .used_companion = TG_NONE};
        bytes += file->size;
        /* Only the leader can read a pipe. */
        if (file->size == TG_NONE)
            tasks.are_for_leader = true;
    }
    tg_progress_stage("reading the files", tasks.are_for_leader ? 0 : bytes / (team->others + 1));
    bool read = tg_team_work(team, &tasks);
    for (size_t i = 0; i < tasks.count; i++)
        tg_rank_traces_free(&reading.tasks[i].rank_traces);
    free(reading.tasks);
    return read;
}

static bool has_events(const struct tg_job *job)
{
    bool any = false;
    for (size_t i = 0; i < job->rank_traces.count; i++) {
        if (job->rank_traces.items[i].events == 0)
            tg_report(job->rank_traces.items[i].path, "it holds no event");
        any |= job->rank_traces.items[i].events > 0;
    }
    return any || tg_fail("there is nothing to import");
}

/* Where a group is only the ranks that show it, nothing reveals that a member's file is missing. */
static void doubt_the_size(const struct tg_job *job)
{
    bool is_stated = false, has_groups_of_users = false;
    for (size_t i = 0; i < job->rank_traces.count; i++)
        is_stated |= job->rank_traces.items[i].world_size > 0;
    for (size_t i = 0; i < job->groups.count; i++)
        has_groups_of_users |= job->groups.items[i].is_of_users && job->groups.items[i].size <= 0;
    if (!is_stated && has_groups_of_users)
        tg_log("the files do not say how many ranks the job has; a wait for one that has no file counts as a "
               "transfer");
}

bool tg_import_read(struct tg_job *job, struct tg_import_files *files, const struct tg_team *team)
{
    bool read = read_files(job, files, team);
    if (!read || !tg_team_leads(team))
        return read;
    tg_progress_stage("aligning the clocks", 0);
    for (size_t i = 0; i < files->companions.count; i++) {
        const struct tg_import_file *companion = &files->companions.items[i];
        if (!companion->is_used)
            tg_report(companion->path, "skipped: %s", tg_format_of(companion)->note_if_unused);
    }
    if (!has_events(job) || !tg_lay_out(job))
        return false;
    bool has_steps = false;
    for (size_t i = 0; i < job->rank_traces.count; i++)
        has_steps |= job->rank_traces.items[i].first_step != TG_NONE;
    if (job->step_range && !has_steps)
        tg_report("--step-range", "warning: no export of Nsight Systems has a range named %s",
                  job->step_range);
    tg_merge_groups(job);
    doubt_the_size(job);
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
    tg_rank_traces_free(&job->rank_traces);
    for (size_t i = 0; i < job->groups.count; i++)
        free(job->groups.items[i].rank_ranges.items);
    free(job->groups.items);
    tg_scratch_close(&job->scratch);
}
