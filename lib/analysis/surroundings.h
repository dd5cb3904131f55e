/* Sums what the system's counters (core/readings.h) say about one rank at certain times. Readings are taken a
 * few times a second at most, so they describe the time around a delay, and not the delay alone. All times
 * are nanoseconds. */
#ifndef TG_ANALYSIS_SURROUNDINGS_H
#define TG_ANALYSIS_SURROUNDINGS_H

#include "core/readings.h"
#include "store/samples.h"

/* Another process that ran on a core for which the rank waited. */
struct tg_neighbour {
    int64_t process;
    char name[32];
    int core; /* It is TG_NONE if there were several. */
    int rank; /* It is TG_NONE if the process is not one of the job's. */
    int64_t time;
};

/* A zeroed struct says that nothing was read. */
struct tg_surroundings {
    int64_t covered; /* The readings span this much time. It is 0 if there are none. */

    /* These two are sums over the rank's threads. Short waits for a core are left out of `runnable`. */
    int64_t running_or_runnable, runnable;
    int64_t system_time;
    int64_t io_bytes;   /* The rank asked to read or write these, from any file, pipe or socket. */
    int64_t disk_bytes; /* These came from a local disk, or are bound for one. */
    int64_t major_faults, minor_faults;
    int64_t throttled; /* The CPU limit of a cgroup stopped the rank for this long. */
    int64_t steal;     /* A hypervisor took this much of `covered` from the average core of the rank. */

    /* Each gauge has the value that it had for the longest time, or 0 if it is unknown. */
    int cores;       /* The busy threads may run on this many. */
    char *core_list; /* It is a list such as "0,4-7", or NULL. */
    int threads, busy_threads;

    /* Neighbours are sought only while the rank waits for a core. Those scans span `scanned`, in which the
     * rank's threads were runnable for `runnable_in_scans`. */
    TG_ARRAY(struct tg_neighbour) neighbours; /* the largest first */
    int64_t scanned, runnable_in_scans;

    /* These describe the GPU that was held back longest. A GPU under full load often meets its power cap, so
     * only a comparison with peers makes that a cause. */
    int64_t gpu_covered; /* It is 0 if no GPU was read while it worked. */
    int gpu;             /* It is CUDA's number for the device. */
    int64_t gpu_throttled;
    unsigned gpu_reasons;         /* It has a bit for each tg_throttle_reason. */
    int gpu_clock, gpu_max_clock; /* They are in MHz, and the first is a mean. */

    /* These count for the whole node. A wait is a tick in which a port had data, but could not send. */
    int64_t infiniband_waits, infiniband_errors;
    char *infiniband_error; /* It names the port and the counter that rose most, or is NULL. */
};

/* Sums the readings that overlap any of the sorted `times`. Each counts whole.
 * The struct needs tg_surroundings_free even after a failure, which
 * means that the trace is damaged. */
bool tg_read_surroundings(struct tg_surroundings *surroundings, const struct tg_trace *trace,
                          const struct tg_selection *selection, int rank, const struct tg_interval *times,
                          size_t count);

/* Does the same quickly for all of the selection, from a few batches. It does not say which neighbours are
 * ranks. */
bool tg_survey_surroundings(struct tg_surroundings *surroundings, const struct tg_trace *trace,
                            const struct tg_selection *selection, int rank);
void tg_surroundings_free(struct tg_surroundings *surroundings);

/* Whether the rank's own threads ask for clearly more CPU time than its cores have. */
bool tg_has_too_many_threads(const struct tg_surroundings *surroundings);

/* Whether a cgroup's limit, or else the neighbours, account for much of the rank's waiting for a core. */
bool tg_is_throttled(const struct tg_surroundings *surroundings);
bool tg_is_crowded(const struct tg_surroundings *surroundings);

#endif
