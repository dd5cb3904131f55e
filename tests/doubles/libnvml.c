/* A double of NVML, for the two GPUs of libcuda.c. The one at B0 is healthy. The one at AF, which CUDA
 * numbers 1, runs at 1,100 MHz under its power cap.
 *
 * NVML_DOUBLE says what else is so: "old" keeps no totals, "stuck" never answers, and "refuses" does not
 * start. If it is set, the file nvml.started appears at the start, and nvml.read at the third reading. */
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    NOT_SUPPORTED = 3,
    NOT_FOUND = 6,
    DRIVER_NOT_LOADED = 9,
};

struct field {
    unsigned id, scope;
    long long time, latency;
    int type, result;
    unsigned long long value;
};

static struct gpu {
    const char *address;
    unsigned clock;
    unsigned long long reasons;
} gpus[] = {{"0000:AF:00.0", 1100, 0x4}, {"0000:B0:00.0", 1980, 0}};

int nvmlInit_v2(void);
int nvmlDeviceGetHandleByPciBusId_v2(const char *address, struct gpu **gpu);
int nvmlDeviceGetClockInfo(const struct gpu *gpu, int domain, unsigned *clock);
int nvmlDeviceGetMaxClockInfo(const struct gpu *gpu, int domain, unsigned *clock);
int nvmlDeviceGetCurrentClocksThrottleReasons(const struct gpu *gpu, unsigned long long *reasons);
int nvmlDeviceGetFieldValues(const struct gpu *gpu, int count, struct field *fields);

static bool is(const char *what)
{
    const char *setting = getenv("NVML_DOUBLE");
    return setting && strcmp(setting, what) == 0;
}

static void announce(const char *file)
{
    if (getenv("NVML_DOUBLE"))
        close(open(file, O_WRONLY | O_CREAT, 0644));
}

int nvmlInit_v2(void)
{
    announce("nvml.started");
    while (is("stuck"))
        pause();
    return is("refuses") ? DRIVER_NOT_LOADED : 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, struct gpu **gpu)
{
    for (*gpu = gpus; *gpu < gpus + 2; ++*gpu)
        if (strcmp((*gpu)->address, address) == 0)
            return 0;
    return NOT_FOUND;
}

int nvmlDeviceGetClockInfo(const struct gpu *gpu, int domain, unsigned *clock)
{
    static int readings;
    if (++readings == 3)
        announce("nvml.read");
    *clock = gpu->clock;
    return domain == 1 ? 0 : NOT_SUPPORTED;
}

int nvmlDeviceGetMaxClockInfo(const struct gpu *gpu, int domain, unsigned *clock)
{
    (void)gpu;
    *clock = 1980;
    return domain == 1 ? 0 : NOT_SUPPORTED;
}

/* With totals, the cap is never seen to hold at the moment, so that only they can tell of it. */
int nvmlDeviceGetCurrentClocksThrottleReasons(const struct gpu *gpu, unsigned long long *reasons)
{
    *reasons = is("old") ? gpu->reasons : 0;
    return 0;
}

int nvmlDeviceGetFieldValues(const struct gpu *gpu, int count, struct field *fields)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    for (struct field *field = fields; field < fields + count; field++) {
        field->result = field->id == 74 && !is("old") ? 0 : NOT_SUPPORTED;
        field->type = 3;
        field->value = gpu->reasons ? (unsigned long long)(now.tv_sec * 1000000000LL + now.tv_nsec) : 0;
    }
    return 0;
}
