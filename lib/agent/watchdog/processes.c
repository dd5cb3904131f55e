#include "agent/watchdog/processes.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "core/text.h"
#include "runtime/control/helpers.h"

/* These are the positions of numbers in the file "stat", counted from the first after the state. */
enum {
    PARENT_FIELD = 0,
    THREAD_COUNT_FIELD = 16,
};

struct tg_task tg_task_of(pid_t process, pid_t thread)
{
    char line[1024];
    tg_read_start_of(tg_path_format("/proc/%d/task/%d/stat", process, thread).text, line, sizeof line);
    char *name = strchr(line, '('), *rest = strrchr(line, ')');
    if (!name || !rest || rest < name || strlen(rest) < strlen(") R"))
        return (struct tg_task){0};
    struct tg_task task = {.id = thread, .state = rest[strlen(") ")]};
    *rest = '\0';
    tg_copy_text(task.name, sizeof task.name, name + 1);
    rest += strlen(") R");
    long fields[THREAD_COUNT_FIELD + 1];
    for (size_t i = 0; i < TG_COUNT(fields); i++)
        fields[i] = strtol(rest, &rest, 10);
    task.parent = (pid_t)fields[PARENT_FIELD];
    task.thread_count = (int)fields[THREAD_COUNT_FIELD];
    return task;
}

static struct tg_tasks processes_of_node(void)
{
    struct tg_tasks all = {0};
    DIR *folder = opendir("/proc");
    int64_t id;
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (tg_parse_number(entry->d_name, INT_MAX, &id))
            TG_APPEND(all, tg_task_of((pid_t)id, (pid_t)id));
    if (folder)
        closedir(folder);
    return all;
}

static bool is_of_program(const struct tg_control *control, const struct tg_task *task)
{
    return task->id && (task->state != 'Z' || task->thread_count > 1) && task->id != control->shared.agent &&
           task->id != control->shared.proxy && strcmp(task->name, TG_WITNESS_NAME) != 0;
}

static void move_children(const struct tg_control *control, pid_t parent, struct tg_tasks *from,
                          struct tg_tasks *to)
{
    for (size_t i = 0; i < from->count; i++) {
        if (from->items[i].parent == parent && is_of_program(control, &from->items[i])) {
            TG_APPEND(*to, from->items[i]);
            from->items[i] = (struct tg_task){0};
        }
    }
}

struct tg_tasks tg_processes_of_rank(const struct tg_control *control)
{
    struct tg_task owner = tg_task_of(control->setup.owner, control->setup.owner);
    struct tg_tasks own = {0};
    if (!is_of_program(control, &owner))
        return own;
    struct tg_tasks all = processes_of_node();
    if (control->setup.owner_is_run)
        move_children(control, owner.id, &all, &own);
    else
        TG_APPEND(own, owner);
    for (size_t i = 0; i < own.count; i++)
        move_children(control, own.items[i].id, &all, &own);
    free(all.items);
    return own;
}

pid_t tg_known_main_process(const struct tg_control *control)
{
    const pid_t known[] = {control->windows.stepping_process, control->program.profiler,
                           control->live_state.comm_owners[TG_NO_LIVE_COMM + 1]};
    for (size_t i = 0; i < TG_COUNT(known); i++)
        if (known[i] > 0 && tg_process_exists(known[i]))
            return known[i];
    return 0;
}

/* A script's process is named after the script, so the executable tells more. */
static bool is_wrapper(pid_t process)
{
    static const char *const wrappers[] = {"sh",   "bash", "dash", "zsh",     "ksh", "csh",
                                           "tcsh", "fish", "time", "timeout", "uv",  "busybox"};
    struct tg_path program = {0};
    if (readlink(tg_path_format("/proc/%d/exe", process).text, program.text, sizeof program.text - 1) < 0)
        return false;
    for (size_t i = 0; i < TG_COUNT(wrappers); i++)
        if (strcmp(basename(program.text), wrappers[i]) == 0)
            return true;
    return false;
}

/* A program that communicates has threads for that, which its launchers and workers lack. */
pid_t tg_likely_main_process(const struct tg_tasks *processes)
{
    const struct tg_task *best = NULL;
    for (size_t i = 0; i < processes->count; i++) {
        const struct tg_task *task = &processes->items[i];
        if ((!best || task->thread_count > best->thread_count) && !is_wrapper(task->id))
            best = task;
    }
    return best ? best->id : processes->count > 0 ? processes->items->id : 0;
}
