#include "agent/sampling/counters/usage.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/sampling/counters/proc.h"
#include "core/files.h"

enum {
    MAX_PROCESSES = 64, /* Each takes two descriptors. */
};

static const enum tg_reading_name names[] = {TG_SYSTEM_TIME, TG_MINOR_FAULTS, TG_MAJOR_FAULTS, TG_IO_BYTES,
                                             TG_DISK_BYTES};

struct counts {
    int64_t of[TG_COUNT(names)];
};

struct tg_process_usage {
    pid_t id;
    int stat, io;
    int64_t pid_namespace;
    struct counts counts;
};

/* A file that cannot be read gives zeros, which add nothing. */
static struct counts read_counts(const struct tg_process_usage *process)
{
    struct tg_stat stat = {0};
    char io[256];
    tg_read_stat(process->stat, &stat);
    tg_reread(process->io, io, sizeof io);
    return (struct counts){{stat.system_time, stat.minor_faults, stat.major_faults,
                            tg_counter_in(io, "rchar:") + tg_counter_in(io, "wchar:"),
                            tg_counter_in(io, "read_bytes:") + tg_counter_in(io, "write_bytes:")}};
}

static int open_file(pid_t process, const char *name)
{
    return open(tg_path_format("/proc/%d/%s", process, name).text, O_RDONLY | O_CLOEXEC);
}

/* The ids are those of the agent's own namespace. */
static struct tg_process_usage open_process(pid_t id)
{
    struct stat pid_namespace = {0};
    stat("/proc/self/ns/pid", &pid_namespace);
    struct tg_process_usage process = {id, open_file(id, "stat"), open_file(id, "io"),
                                       (int64_t)pid_namespace.st_ino};
    process.counts = read_counts(&process);
    return process;
}

static void close_process(const struct tg_process_usage *process)
{
    if (process->stat >= 0)
        close(process->stat);
    if (process->io >= 0)
        close(process->io);
}

static void add_growth(struct tg_process_usage *process, struct counts *sums)
{
    struct counts now = read_counts(process);
    for (size_t i = 0; i < TG_COUNT(names); i++)
        if (now.of[i] > process->counts.of[i]) {
            sums->of[i] += now.of[i] - process->counts.of[i];
            process->counts.of[i] = now.of[i];
        }
}

static void follow(struct tg_usage *usage, const pid_t *processes, size_t count)
{
    bool is_known[MAX_PROCESSES] = {0};
    size_t kept = 0;
    for (size_t i = 0; i < usage->processes.count; i++) {
        size_t named = 0;
        while (named < count && processes[named] != usage->processes.items[i].id)
            named++;
        if (named == count) {
            close_process(&usage->processes.items[i]);
            continue;
        }
        is_known[named] = true;
        usage->processes.items[kept++] = usage->processes.items[i];
    }
    usage->processes.count = kept;
    for (size_t i = 0; i < count; i++)
        if (!is_known[i])
            TG_APPEND(usage->processes, open_process(processes[i]));
}

void tg_read_usage(struct tg_usage *usage, const pid_t *processes, size_t count, struct tg_rows_out out)
{
    struct counts sums = {0};
    for (size_t i = 0; i < usage->processes.count; i++)
        add_growth(&usage->processes.items[i], &sums);
    for (size_t i = 0; i < TG_COUNT(names); i++)
        tg_add_count(out, names[i], sums.of[i]);
    follow(usage, processes, TG_MIN(count, MAX_PROCESSES));
    for (size_t i = 0; i < usage->processes.count; i++) {
        const struct tg_process_usage *process = &usage->processes.items[i];
        tg_add_reading(out, TG_OWN_PROCESS, (struct tg_value){process->pid_namespace, TG_NONE, process->id});
    }
}

void tg_usage_close(struct tg_usage *usage)
{
    follow(usage, NULL, 0);
    free(usage->processes.items);
}
