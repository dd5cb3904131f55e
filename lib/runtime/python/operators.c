/* Hands the files of PyTorch's profiler to the agent (agent/operators.h). */
#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/control/windows.h"
#include "runtime/entry.h"
#include "runtime/python/binding.h"
#include "runtime/record.h"
#include "runtime/thread.h"

static struct tg_path path_of(int64_t id, enum tg_operators_file file)
{
    return tg_operators_path(tg_session->setup.folder.text, id, file);
}

const char *tracegather_binding_operators_path(int64_t id, int file)
{
    static struct tg_path path;
    path = path_of(id, (enum tg_operators_file)file);
    return path.text;
}

void tracegather_binding_hold(bool holds)
{
    tg_session->program.holds_operators = holds;
}

static void drop(int64_t id, enum tg_drop_reason reason)
{
    unlink(path_of(id, TG_PROFILERS_FILE).text);
    unlink(path_of(id, TG_EXECUTION_TRACE_FILE).text);
    tg_record_dropped(reason, 1);
}

void tracegather_binding_drop_operators(int64_t id)
{
    drop(id, TG_DROP_UNREAD);
}

/* Returns the size of the other runs' files, which the agent has not shipped yet. */
static int64_t backlog_beside(int64_t id)
{
    int64_t size = 0;
    DIR *folder = opendir(tg_session->setup.folder.text);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        struct stat status;
        if (strncmp(entry->d_name, TG_FILE_OPERATORS, strlen(TG_FILE_OPERATORS)) == 0 &&
            strtoll(entry->d_name + strlen(TG_FILE_OPERATORS), NULL, 10) != id &&
            fstatat(dirfd(folder), entry->d_name, &status, 0) == 0)
            size += status.st_size;
    }
    if (folder)
        closedir(folder);
    return size;
}

/* Returns NULL if memory runs out. The caller frees the record. */
static struct tg_operators_record *make_record(const struct tg_profiler_run *run)
{
    const struct tg_window_state *windows = &tg_session->windows;
    int64_t end = windows->change_count, first = end;
    while (first > TG_MAX(end - TG_HISTORY, 0) &&
           windows->changes[(first - 1) % TG_HISTORY].time > run->before.ours)
        first--;
    struct tg_operators_record *record =
        malloc(sizeof *record + (size_t)(end - first + 1) * sizeof *record->steps);
    if (!record)
        return NULL;
    *record = (struct tg_operators_record){{.type = TG_RECORD_OPERATORS}, *run, windows->closed_count};
    struct tg_step_start *next = record->steps;
    *next++ =
        (struct tg_step_start){run->before.ours, tg_windows_window_step_at(tg_session, run->before.ours)};
    for (; first < end && windows->changes[first % TG_HISTORY].time < run->end; first++)
        *next++ = (struct tg_step_start){windows->changes[first % TG_HISTORY].time,
                                         windows->changes[first % TG_HISTORY].window_step};
    record->head.size = (uint32_t)((char *)next - (char *)record);
    return record;
}

/* The file may have events in any of the record's steps, so none of those may be withdrawn. */
static void mark_steps_as_used(const struct tg_operators_record *record)
{
    for (size_t i = 0; i < tg_operators_step_count(record); i++)
        if (record->steps[i].window_step > tg_session->windows.used_window_step)
            tg_session->windows.used_window_step = record->steps[i].window_step;
}

void tracegather_binding_hand_over(const struct tg_profiler_run *run)
{
    if (backlog_beside(run->id) >= tg_session->settings.spool_limit) {
        drop(run->id, TG_DROP_SPOOL_LIMIT);
        return;
    }
    struct tg_operators_record *record = make_record(run);
    bool barred = tg_bar_handlers();
    struct tg_thread *thread = record ? tg_this_thread() : NULL;
    if (thread && tg_spool_write_large(thread->control, &thread->writer, &record->head))
        mark_steps_as_used(record);
    else
        drop(run->id, thread ? thread->writer.failure : TG_DROP_MEMORY);
    tg_admit_handlers(barred);
    free(record);
}
