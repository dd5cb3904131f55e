#include "agent/sampling/processes.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/stacks/capture.h"
#include "core/clock.h"

enum {
    MAX_PROCESSES = 16,
    MAX_THREADS = 192,
    FILES_OF_A_THREAD = 4,
    /* The rest of the agent must never lack a descriptor for the sampler's sake. */
    RESERVED_FILES = 256,
};

size_t tg_max_sampled_threads(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return TG_MIN((TG_MAX(limit.rlim_cur, RESERVED_FILES) - RESERVED_FILES) / FILES_OF_A_THREAD, MAX_THREADS);
}

static struct tg_sampled_process *find_or_open(struct tg_sampled_processes *processes,
                                               const struct tg_sampling *sampling, pid_t id)
{
    for (size_t i = 0; i < processes->each.count; i++)
        if (processes->each.items[i].id == id)
            return &processes->each.items[i];
    if (processes->each.count == MAX_PROCESSES || processes->sampled_threads >= tg_max_sampled_threads() ||
        !tg_process_runs(id))
        return NULL;
    struct tg_sampled_process process = {
        id, open(tg_path_format("/proc/%d/task", id).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (process.task_folder < 0)
        return NULL;
    if (sampling->takes_stacks)
        process.code = (struct tg_sampled_code){tg_address_space_open(id), tg_python_open(id)};
    TG_APPEND(processes->each, process);
    return &TG_LAST(processes->each);
}

static struct tg_sampled_thread *find_or_open_thread(struct tg_sampled_processes *processes,
                                                     struct tg_sampled_process *process, pid_t id)
{
    for (size_t i = 0; i < process->threads.count; i++)
        if (process->threads.items[i].identity.id == id)
            return &process->threads.items[i];
    struct tg_sampled_thread thread;
    if (processes->sampled_threads >= tg_max_sampled_threads() ||
        !tg_sampled_thread_open(&thread, process->id, id, tg_now()))
        return NULL;
    processes->sampled_threads++;
    TG_APPEND(process->threads, thread);
    return &TG_LAST(process->threads);
}

static void open_recording_threads(struct tg_sampled_processes *processes, const struct tg_sampling *sampling)
{
    int count = TG_MIN(tg_live_entry_count(&processes->view), MAX_THREADS);
    for (int i = 0; i < count; i++) {
        struct tg_live_entry entry = tg_live_entry_at(&processes->view, i);
        pid_t owner = entry.owner ? *entry.owner : 0;
        struct tg_sampled_process *process = owner > 0 ? find_or_open(processes, sampling, owner) : NULL;
        struct tg_sampled_thread *thread =
            process ? find_or_open_thread(processes, process, (pid_t)entry.live->thread) : NULL;
        if (thread)
            thread->records = true;
    }
}

static size_t close_threads(struct tg_sampled_process *process, struct tg_sampling *sampling, bool only_ended)
{
    size_t kept = 0, before = process->threads.count;
    for (size_t i = 0; i < before; i++) {
        struct tg_sampled_thread *thread = &process->threads.items[i];
        if (only_ended && !thread->has_ended) {
            process->threads.items[kept++] = *thread;
            continue;
        }
        tg_drain_thread(thread, process->code, sampling);
        tg_sampled_thread_close(thread, sampling);
    }
    process->threads.count = kept;
    return before - kept;
}

/* The folder has a link for each thread, so it is listed only when their number has changed or one has ended.
 */
static void follow_threads(struct tg_sampled_processes *processes, struct tg_sampled_process *process,
                           struct tg_sampling *sampling)
{
    size_t ended = close_threads(process, sampling, true);
    processes->sampled_threads -= ended;
    struct stat status;
    if (ended == 0 && fstat(process->task_folder, &status) == 0 &&
        status.st_nlink == process->thread_count + 2)
        return;
    struct tg_thread_ids ids = tg_list_threads(process->id);
    for (size_t i = 0; i < ids.count && processes->sampled_threads < MAX_THREADS; i++)
        find_or_open_thread(processes, process, ids.items[i]);
    process->thread_count = ids.count;
    free(ids.items);
}

static void close_process(struct tg_sampled_processes *processes, size_t index, struct tg_sampling *sampling)
{
    struct tg_sampled_process *process = &processes->each.items[index];
    processes->sampled_threads -= close_threads(process, sampling, false);
    free(process->threads.items);
    close(process->task_folder);
    if (process->code.python)
        tg_python_close(process->code.python);
    if (process->code.space)
        tg_address_space_close(process->code.space);
    *process = processes->each.items[--processes->each.count];
}

void tg_follow_processes(struct tg_sampled_processes *processes, struct tg_sampling *sampling)
{
    open_recording_threads(processes, sampling);
    for (size_t i = processes->each.count; i-- > 0;) {
        follow_threads(processes, &processes->each.items[i], sampling);
        if (processes->each.items[i].threads.count == 0)
            close_process(processes, i, sampling);
    }
}

void tg_close_processes(struct tg_sampled_processes *processes, struct tg_sampling *sampling)
{
    while (processes->each.count > 0)
        close_process(processes, processes->each.count - 1, sampling);
}
