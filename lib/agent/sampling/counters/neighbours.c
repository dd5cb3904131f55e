#include "agent/sampling/counters/neighbours.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "agent/sampling/counters/proc.h"
#include "agent/stacks/capture.h"
#include "core/clock.h"
#include "core/files.h"
#include "core/text.h"

#define PERIOD (500 * TG_MILLISECOND)
/* Scans go on for this long after the last wait, so that a wait that comes again finds a fresh baseline. */
#define WATCHFUL_TIME (5 * TG_SECOND)
#define OLDEST_BASELINE (2 * TG_SECOND)

enum {
    CPU_PART = 1000,
    MAX_PROCESSES = 1 << 15,
    MAX_THREADS = 4096, /* of all processes, in the second stage */
    MAX_STORED = 8,
    NOTABLE_PART = 50, /* of a core */
    MAX_OWN_THREADS = 64,
};

struct user {
    pid_t process;
    int64_t time;
    int core;
    char name[32];
};

struct scan {
    const struct tg_rank_activity *activity;
    int64_t elapsed;
    cpu_set_t cores;
    TG_ARRAY(struct user) users;
    struct tg_map thread_times;
    size_t threads;
};

/* This is what clock_getcpuclockid returns, without its system call. */
static clockid_t clock_of(pid_t process)
{
    return (clockid_t)(~(unsigned)process << 3 | 2);
}

static bool is_own(const struct tg_rank_activity *activity, pid_t process)
{
    for (size_t i = 0; i < activity->process_count; i++)
        if (activity->processes[i] == process)
            return true;
    return false;
}

/* A process that the last scan did not see has started since. */
static void list_users(struct tg_neighbours *neighbours, struct scan *scan)
{
    struct tg_map times = {0};
    DIR *folder = opendir("/proc");
    for (struct dirent *entry; folder && times.count < MAX_PROCESSES && (entry = readdir(folder));) {
        int64_t id;
        struct timespec clock;
        if (!tg_parse_number(entry->d_name, INT32_MAX, &id) ||
            clock_gettime(clock_of((pid_t)id), &clock) != 0)
            continue;
        const uint64_t *before = tg_map_find(&neighbours->process_times, (uint64_t)id);
        int64_t time = tg_nanoseconds(clock) - (before ? (int64_t)*before : 0);
        *tg_map_add(&times, (uint64_t)id) = (uint64_t)tg_nanoseconds(clock);
        if (time > scan->elapsed / NOTABLE_PART && !is_own(scan->activity, (pid_t)id))
            TG_APPEND(scan->users, (struct user){(pid_t)id, time});
    }
    if (folder)
        closedir(folder);
    tg_map_free(&neighbours->process_times);
    neighbours->process_times = times;
}

/* A rank that may use many cores waits only for those on which its threads are. */
static cpu_set_t cores_in_use(const struct tg_rank_activity *activity, const cpu_set_t *allowed)
{
    if (CPU_COUNT(allowed) == 1 || activity->busy_threads > MAX_OWN_THREADS)
        return *allowed;
    cpu_set_t used = {0};
    struct tg_stat stat;
    for (int i = 0; i < activity->busy_threads; i++)
        if (tg_read_thread_stat(activity->busy[i], activity->busy[i], &stat))
            CPU_SET(stat.last_core, &used);
    return CPU_COUNT(&used) > 0 ? used : *allowed;
}

static bool may_run_on(const struct tg_thread_ids *threads, const cpu_set_t *cores)
{
    for (size_t i = 0; i < threads->count; i++) {
        cpu_set_t allowed;
        if (sched_getaffinity(threads->items[i], sizeof allowed, &allowed) != 0)
            continue;
        CPU_AND(&allowed, &allowed, cores);
        if (CPU_COUNT(&allowed) > 0)
            return true;
    }
    return false;
}

/* Returns the thread's claim to its process's CPU time. At first sight only its state can tell. Its whole
 * life counts a little, which decides if all threads sleep. */
static double weigh(const struct tg_neighbours *neighbours, struct scan *scan, pid_t thread,
                    const struct tg_stat *stat)
{
    int64_t lifetime = stat->user_time + stat->system_time;
    const uint64_t *before = tg_map_find(&neighbours->thread_times, (uint64_t)thread);
    *tg_map_add(&scan->thread_times, (uint64_t)thread) = (uint64_t)lifetime;
    int64_t recent = stat->is_runnable ? scan->elapsed : 0;
    if (before)
        recent = TG_MAX(lifetime - (int64_t)*before, 0);
    return (double)recent + 1e-9 * (double)(lifetime + 1);
}

/* The kernel cuts a name short, and the executable's may go on from there. */
static void set_name(struct user *user, const struct tg_stat *stat)
{
    char path[PATH_MAX] = "";
    if (strlen(stat->name) == sizeof stat->name - 1)
        (void)!readlink(tg_path_format("/proc/%d/exe", user->process).text, path, sizeof path - 1);
    bool goes_on = strncmp(basename(path), stat->name, sizeof stat->name - 1) == 0;
    tg_copy_text(user->name, sizeof user->name, goes_on ? basename(path) : stat->name);
}

/* Cuts the user's time down to that on the rank's cores, and names the core where most of it was. */
static void locate(const struct tg_neighbours *neighbours, struct scan *scan, struct user *user)
{
    struct tg_thread_ids threads = {0};
    if (scan->threads < MAX_THREADS)
        threads = tg_list_threads(user->process);
    threads.count = TG_MIN(threads.count, MAX_THREADS);
    scan->threads += threads.count;
    double all = 0, here = 0, heaviest = 0;
    for (size_t i = 0, count = may_run_on(&threads, &scan->cores) ? threads.count : 0; i < count; i++) {
        struct tg_stat stat;
        if (!tg_read_thread_stat(user->process, threads.items[i], &stat))
            continue;
        if (threads.items[i] == user->process)
            set_name(user, &stat);
        double weight = weigh(neighbours, scan, threads.items[i], &stat);
        all += weight;
        if (!CPU_ISSET(stat.last_core, &scan->cores))
            continue;
        here += weight;
        if (weight > heaviest) {
            heaviest = weight;
            user->core = stat.last_core;
        }
    }
    user->time = here > 0 ? (int64_t)((double)user->time * here / all) : 0;
    user->time = TG_MIN(user->time, scan->elapsed * CPU_COUNT(&scan->cores));
    free(threads.items);
}

static int by_time(const void *left, const void *right)
{
    return TG_COMPARE(((const struct user *)right)->time, ((const struct user *)left)->time);
}

/* Milliseconds are exact enough, and take less room. */
static int64_t rounded(int64_t time)
{
    return time >> 20 << 20;
}

static void store_users(const struct tg_neighbours *neighbours, struct scan *scan, struct tg_rows_out out)
{
    TG_SORT(scan->users, by_time);
    for (size_t i = 0; i < scan->users.count; i++)
        locate(neighbours, scan, &scan->users.items[i]);
    TG_SORT(scan->users, by_time);
    tg_add_count(out, TG_NEIGHBOUR_SCAN, rounded(neighbours->runnable));
    for (size_t i = 0; i < TG_MIN(scan->users.count, MAX_STORED); i++) {
        const struct user *user = &scan->users.items[i];
        if (user->time > scan->elapsed / NOTABLE_PART)
            tg_add_reading(out, TG_NEIGHBOUR_TIME,
                           (struct tg_value){rounded(user->time), user->core, user->process, user->name});
    }
}

void tg_read_neighbours(struct tg_neighbours *neighbours, const struct tg_rank_activity *activity,
                        const cpu_set_t *allowed, int64_t runnable, struct tg_rows_out out)
{
    struct tg_pace *pace = &neighbours->pace;
    if (runnable > 0 && out.batch) {
        neighbours->runnable += runnable;
        neighbours->waited_at = out.end;
    }
    bool is_watchful = neighbours->waited_at && out.end - neighbours->waited_at < WATCHFUL_TIME;
    if ((pace->read_at && !is_watchful && neighbours->runnable == 0) || !tg_pace_begin(pace, out.end))
        return;
    bool has_baseline = pace->read_at && out.start - pace->due_at < OLDEST_BASELINE;
    struct scan scan = {activity, out.end - pace->read_at};
    list_users(neighbours, &scan);
    if (has_baseline && neighbours->runnable > 0 && out.batch) {
        scan.cores = cores_in_use(activity, allowed);
        store_users(neighbours, &scan, tg_since_last(out, pace));
    }
    free(scan.users.items);
    tg_map_free(&neighbours->thread_times);
    neighbours->thread_times = scan.thread_times;
    neighbours->runnable = 0;
    /* A job may be short, so the scan that follows a baseline comes soon. */
    tg_pace_end(pace, out.end, has_baseline ? PERIOD : PERIOD / 4, has_baseline ? CPU_PART : 0);
}

void tg_neighbours_close(struct tg_neighbours *neighbours)
{
    tg_map_free(&neighbours->process_times);
    tg_map_free(&neighbours->thread_times);
}
