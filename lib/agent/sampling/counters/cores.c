#include "agent/sampling/counters/cores.h"

#include <stdio.h>
#include <string.h>

#include "agent/sampling/counters/proc.h"
#include "core/clock.h"
#include "core/text.h"

#define STEAL_PERIOD TG_SECOND
#define BARE_METAL_PERIOD (60 * TG_SECOND)

enum {
    STEAL_PART = 20000, /* /proc/stat is long on a large node. */
    STEAL_COLUMN = 8,
};

/* A rank with no busy thread has the cores of its processes' main threads. */
static void read_affinity(struct tg_cores *cores, const struct tg_rank_activity *activity)
{
    const pid_t *threads = activity->busy_threads > 0 ? activity->busy : activity->processes;
    size_t count = activity->busy_threads > 0 ? (size_t)activity->busy_threads : activity->process_count;
    cpu_set_t all = {0}, own;
    for (size_t i = 0; i < count; i++)
        if (sched_getaffinity(threads[i], sizeof own, &own) == 0)
            CPU_OR(&all, &all, &own);
    if (CPU_COUNT(&all) == 0 || CPU_EQUAL(&all, &cores->allowed))
        return;
    int numbers[CPU_SETSIZE];
    size_t listed = 0;
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &all))
            numbers[listed++] = core;
    cores->allowed = all;
    tg_list_format(cores->list, sizeof cores->list, numbers, listed);
}

/* Takes a line such as "cpu3 1 2 3 ...", and returns the ticks that the rank's cores have newly lost in it.
 */
static int64_t follow_steal(struct tg_cores *cores, const char *line)
{
    int64_t core, ticks = 0;
    line += strlen("cpu");
    if (!tg_take_number(&line, CPU_SETSIZE - 1, &core))
        return 0;
    for (int column = 0; column < STEAL_COLUMN; column++)
        if (*line++ != ' ' || !tg_take_number(&line, INT64_MAX, &ticks))
            return 0;
    while (cores->stolen.count <= (size_t)core)
        TG_APPEND(cores->stolen, ticks);
    int64_t growth = ticks - cores->stolen.items[core];
    cores->stolen.items[core] = ticks;
    return CPU_ISSET(core, &cores->allowed) ? growth : 0;
}

static void read_steal(struct tg_cores *cores, struct tg_rows_out out)
{
    FILE *stat = fopen("/proc/stat", "re");
    char line[512];
    int64_t ticks = 0;
    while (stat && fgets(line, sizeof line, stat) && strncmp(line, "cpu", strlen("cpu")) == 0)
        ticks += follow_steal(cores, line);
    if (stat)
        fclose(stat);
    tg_add_count(tg_since_last(out, &cores->steal_pace), TG_STEAL_TIME,
                 tg_ticks_to_nanoseconds(ticks) / CPU_COUNT(&cores->allowed));
    bool was_ever_stolen = false;
    for (size_t i = 0; i < cores->stolen.count; i++)
        was_ever_stolen |= cores->stolen.items[i] > 0;
    tg_pace_end(&cores->steal_pace, out.end, was_ever_stolen ? STEAL_PERIOD : BARE_METAL_PERIOD, STEAL_PART);
}

void tg_read_cores(struct tg_cores *cores, const struct tg_rank_activity *activity, struct tg_rows_out out)
{
    read_affinity(cores, activity);
    int count = CPU_COUNT(&cores->allowed);
    if (count == 0)
        return;
    tg_add_reading(out, TG_ALLOWED_CORES, (struct tg_value){count, TG_NONE, .detail = cores->list});
    if (tg_pace_begin(&cores->steal_pace, out.end))
        read_steal(cores, out);
}

void tg_cores_close(struct tg_cores *cores)
{
    free(cores->stolen.items);
}
