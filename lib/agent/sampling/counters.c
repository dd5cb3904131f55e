#include "agent/sampling/counters.h"

#include "agent/sampling/counters/cgroup.h"
#include "agent/sampling/counters/cores.h"
#include "agent/sampling/counters/devices.h"
#include "agent/sampling/counters/neighbours.h"
#include "agent/sampling/counters/usage.h"

enum {
    NOTABLE_PART = 20, /* of the time, for waiting for a core */
};

struct tg_counters {
    int64_t read_at;
    struct tg_usage usage;
    struct tg_cgroup cgroup;
    struct tg_cores cores;
    struct tg_neighbours neighbours;
    struct tg_devices *devices;
};

struct tg_counters *tg_counters_open(const struct tg_control *control)
{
    struct tg_counters *counters = tg_allocate(1, sizeof *counters);
    counters->devices = tg_devices_open(control->launch.local_size);
    return counters;
}

void tg_counters_close(struct tg_counters *counters)
{
    if (!counters)
        return;
    tg_usage_close(&counters->usage);
    tg_cgroup_close(&counters->cgroup);
    tg_cores_close(&counters->cores);
    tg_neighbours_close(&counters->neighbours);
    tg_devices_close(counters->devices);
    free(counters);
}

/* Every thread waits a little when it wakes, so many threads may wait longer in all. */
static int64_t notable_wait(const struct tg_rank_activity *activity, int64_t elapsed)
{
    bool is_notable = activity->runnable > TG_MAX(elapsed, activity->running / 2) / NOTABLE_PART;
    return is_notable ? activity->runnable >> 16 << 16 : 0;
}

void tg_counters_read(struct tg_counters *counters, const struct tg_rank_activity *activity, int64_t now,
                      struct tg_batch *batch)
{
    struct tg_rows_out out = {counters->read_at ? batch : NULL, counters->read_at, now};
    if (now <= out.start || activity->process_count == 0)
        return;
    counters->read_at = now;
    int64_t elapsed = now - out.start, runnable = notable_wait(activity, elapsed);
    int64_t load = (100 * (activity->running + activity->runnable) + elapsed / 2) / elapsed;
    tg_add_reading(out, TG_LOAD, (struct tg_value){TG_MIN(load, 100 * (int64_t)activity->threads), TG_NONE});
    tg_add_count(out, TG_RUNNABLE_TIME, runnable);
    tg_add_count(out, TG_ALL_THREADS, activity->threads);
    tg_add_reading(out, TG_BUSY_THREADS, (struct tg_value){activity->busy_threads, TG_NONE});
    tg_read_usage(&counters->usage, activity->processes, activity->process_count, out);
    tg_read_cores(&counters->cores, activity, out);
    tg_read_cgroup(&counters->cgroup, activity->processes[0], runnable > 0, out);
    tg_read_neighbours(&counters->neighbours, activity, &counters->cores.allowed, runnable, out);
    tg_read_devices(counters->devices, out);
}
