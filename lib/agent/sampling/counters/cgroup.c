#include "agent/sampling/counters/cgroup.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/sampling/counters/proc.h"
#include "core/clock.h"
#include "core/files.h"

#define SEARCH_PERIOD (10 * TG_SECOND)

enum {
    SEARCH_PART = 5000,
};

struct throttling {
    int64_t periods, time;
};

/* The cgroup may use `quota` of CPU time in each `period`. */
struct tg_cpu_limit {
    int stat;
    int64_t quota, period;
    struct throttling counted;
};

static struct throttling read_throttling(int stat)
{
    char text[1024];
    tg_reread(stat, text, sizeof text);
    return (struct throttling){tg_counter_in(text, "nr_throttled "),
                               tg_counter_in(text, "throttled_time ") +
                                   tg_counter_in(text, "throttled_usec ") * TG_MICROSECOND};
}

/* No limit reads as "max" in version 2, and as -1 in version 1. */
static int64_t read_microseconds(const char *folder, const char *name, bool second)
{
    char text[64];
    tg_read_start_of(tg_path_format("%s/%s", folder, name).text, text, sizeof text);
    return strtoll(second ? text + strcspn(text, " ") : text, NULL, 10) * TG_MICROSECOND;
}

static void add_limit(struct tg_cgroup *cgroup, const char *folder, bool is_version_1)
{
    struct tg_cpu_limit limit = {
        .quota = read_microseconds(folder, is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", false)};
    if (limit.quota <= 0)
        return;
    limit.period = read_microseconds(folder, is_version_1 ? "cpu.cfs_period_us" : "cpu.max", !is_version_1);
    limit.stat = open(tg_path_format("%s/cpu.stat", folder).text, O_RDONLY | O_CLOEXEC);
    if (limit.stat < 0)
        return;
    limit.counted = read_throttling(limit.stat);
    TG_APPEND(cgroup->limits, limit);
}

static bool lists_cpu(const char *controllers)
{
    return strstr(tg_path_format(",%s,", controllers).text, ",cpu,") != NULL;
}

/* A line is "ID:CONTROLLERS:PATH". Version 2 names no controllers, and has "cpu" unless version 1 does. */
static struct tg_path cgroup_of(pid_t process, bool *is_version_1)
{
    struct tg_path path = {""};
    char text[2 * PATH_MAX], *rest = text;
    tg_read_start_of(tg_path_format("/proc/%d/cgroup", process).text, text, sizeof text);
    *is_version_1 = false;
    for (char *line; !*is_version_1 && (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line || (*controllers && !lists_cpu(controllers)))
            continue;
        *is_version_1 = *controllers != '\0';
        path = tg_path_format("%s", line);
    }
    return path;
}

/* A line is "ID PARENT DEVICE ROOT FOLDER ... - TYPE SOURCE OPTIONS". In a container, the root is often the
 * container's own cgroup. Returns the length of the mount's folder, or 0 if it does not hold the cgroup. */
static size_t find_in_mount(char *line, const char *cgroup, bool is_version_1, struct tg_path *folder)
{
    char *tail = strstr(line, is_version_1 ? " - cgroup " : " - cgroup2 "), *fields[5];
    line[strcspn(line, "\n")] = '\0';
    if (!tail || (is_version_1 && !lists_cpu(strrchr(tail, ' ') + 1)))
        return 0;
    for (size_t i = 0; i < TG_COUNT(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!fields[4])
        return 0;
    size_t root = strcmp(fields[3], "/") == 0 ? 0 : strlen(fields[3]);
    if (strncmp(cgroup, fields[3], root) != 0 || (cgroup[root] != '/' && cgroup[root] != '\0'))
        return 0;
    *folder = tg_path_format("%s%s", fields[4], strcmp(cgroup + root, "/") == 0 ? "" : cgroup + root);
    return strlen(fields[4]);
}

static void find_limits(struct tg_cgroup *cgroup, pid_t process)
{
    bool is_version_1;
    struct tg_path path = cgroup_of(process, &is_version_1), folder = {""};
    FILE *mounts = path.text[0] ? fopen("/proc/self/mountinfo", "re") : NULL;
    if (!mounts)
        return;
    char *line = NULL;
    size_t size = 0, top = 0;
    while (top == 0 && getline(&line, &size, mounts) > 0)
        top = find_in_mount(line, path.text, is_version_1, &folder);
    free(line);
    fclose(mounts);
    for (char *end = strchr(folder.text, '\0'); end && end > folder.text && end >= folder.text + top;
         end = strrchr(folder.text, '/')) {
        *end = '\0';
        add_limit(cgroup, folder.text, is_version_1);
    }
}

/* The kernel sums the stopped time over all cores. In a period that hits the limit, those cores together run
 * for the quota, so the ratio of the two gives the share of the period that was lost. */
static int64_t time_lost(struct tg_cpu_limit *limit)
{
    struct throttling now = read_throttling(limit->stat);
    double periods = (double)(now.periods - limit->counted.periods);
    double stopped = (double)(now.time - limit->counted.time);
    if (periods <= 0 || stopped <= 0)
        return 0;
    limit->counted = now;
    return (int64_t)(periods * (double)limit->period * stopped / (stopped + periods * (double)limit->quota));
}

static void forget_limits(struct tg_cgroup *cgroup)
{
    while (cgroup->limits.count > 0)
        close(cgroup->limits.items[--cgroup->limits.count].stat);
}

void tg_read_cgroup(struct tg_cgroup *cgroup, pid_t process, bool waits, struct tg_rows_out out)
{
    int64_t longest = 0;
    for (size_t i = 0; i < cgroup->limits.count; i++) {
        int64_t lost = time_lost(&cgroup->limits.items[i]);
        longest = TG_MAX(longest, lost);
    }
    tg_add_count(out, TG_THROTTLED_TIME, TG_MIN(longest, out.end - out.start));
    if ((waits || !cgroup->search.read_at) && tg_pace_begin(&cgroup->search, out.end)) {
        forget_limits(cgroup);
        find_limits(cgroup, process);
        tg_pace_end(&cgroup->search, out.end, SEARCH_PERIOD, SEARCH_PART);
    }
}

void tg_cgroup_close(struct tg_cgroup *cgroup)
{
    forget_limits(cgroup);
    free(cgroup->limits.items);
}
