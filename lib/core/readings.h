/* The names of the readings (core/samples.h) that describe a rank's surroundings. docs/format.md explains
 * each. A count is stored only if it is not 0. A gauge has one row for as long as it keeps its value. */
#ifndef TG_CORE_READINGS_H
#define TG_CORE_READINGS_H

#include "core/model.h"

/* X(enumerator, name in the trace) */
#define TG_READING_NAMES(X) \
    X(TG_LOAD, "load") \
    X(TG_RUNNABLE_TIME, "runnable") \
    X(TG_SYSTEM_TIME, "system_time") \
    X(TG_MINOR_FAULTS, "minor_faults") \
    X(TG_MAJOR_FAULTS, "major_faults") \
    X(TG_IO_BYTES, "io_bytes") \
    X(TG_DISK_BYTES, "disk_bytes") \
    X(TG_THROTTLED_TIME, "throttled") \
    X(TG_STEAL_TIME, "steal") \
    X(TG_ALLOWED_CORES, "cores") \
    X(TG_ALL_THREADS, "threads") \
    X(TG_BUSY_THREADS, "busy_threads") \
    X(TG_OWN_PROCESS, "process") \
    X(TG_NEIGHBOUR_SCAN, "scan") \
    X(TG_NEIGHBOUR_TIME, "neighbour") \
    X(TG_GPU_CLOCK, "gpu_clock") \
    X(TG_GPU_MAX_CLOCK, "gpu_max_clock") \
    X(TG_GPU_THROTTLED_TIME, "gpu_throttled") \
    X(TG_INFINIBAND_WAITS, "infiniband_waits") \
    X(TG_INFINIBAND_ERRORS, "infiniband_errors")

enum tg_reading_name {
    TG_READING_NAMES(TG_ENUMERATOR) TG_READING_NAME_COUNT
};

static inline const char *tg_reading_name(enum tg_reading_name name)
{
#define TG_NAME_OF_READING(enumerator, text) text,
    static const char *const names[] = {TG_READING_NAMES(TG_NAME_OF_READING)};
#undef TG_NAME_OF_READING
    return names[name];
}

/* Why a GPU runs below its clock. The detail of "gpu_throttled" lists such names, with commas between. */
enum tg_throttle_reason {
    TG_POWER_CAP,
    TG_TEMPERATURE,
    TG_POWER_BRAKE,
    TG_HARDWARE_SLOWDOWN,
    TG_CLOCK_SETTING,
    TG_THROTTLE_REASON_COUNT,
};

static inline const char *tg_throttle_reason_name(enum tg_throttle_reason reason)
{
    static const char *const names[] = {"power_cap", "temperature", "power_brake", "hardware_slowdown",
                                        "clock_setting"};
    return names[reason];
}

#endif
