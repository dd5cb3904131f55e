#include "agent/sampling/counters/gpus.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "core/clock.h"
#include "core/text.h"

/* These numbers are NVML's. */
enum {
    SM_CLOCK = 1,
    UNSIGNED_LONG_LONG = 3,
    IDLE = 0x1,
    CLOCK_SETTING = 0x2,
    POWER_CAP = 0x4,
    HARDWARE_SLOWDOWN = 0x8,
    SOFTWARE_THERMAL = 0x20,
    HARDWARE_THERMAL = 0x40,
    POWER_BRAKE = 0x80,
};

/* A field counts the nanoseconds for which its reason has held. The last two reasons have none. */
static const struct {
    unsigned bit, field;
    enum tg_throttle_reason reason;
} causes[] = {
    {POWER_CAP, 74, TG_POWER_CAP},
    {SOFTWARE_THERMAL, 269, TG_TEMPERATURE},
    {HARDWARE_THERMAL, 270, TG_TEMPERATURE},
    {POWER_BRAKE, 271, TG_POWER_BRAKE},
    {HARDWARE_SLOWDOWN, 0, TG_HARDWARE_SLOWDOWN},
    {CLOCK_SETTING, 0, TG_CLOCK_SETTING},
};

/* An address is written once, before its bit is set. */
static char addresses[TG_MAX_GPUS][32];
static _Atomic uint64_t addressed, worked_on;

void tg_note_gpu_address(int64_t device, const char *pci_address)
{
    if (device < 0 || device >= TG_MAX_GPUS || addressed >> device & 1)
        return;
    tg_copy_text(addresses[device], sizeof addresses[device], pci_address);
    addressed |= UINT64_C(1) << device;
}

void tg_note_gpu_work(int32_t device)
{
    if (device >= 0 && device < TG_MAX_GPUS && !(worked_on >> device & 1))
        worked_on |= UINT64_C(1) << device;
}

bool tg_has_gpus(void)
{
    return (addressed & worked_on) != 0;
}

static bool has_total(const struct tg_nvml_field *field)
{
    return field->result == 0 && field->type == UNSIGNED_LONG_LONG;
}

static void read_totals(const struct tg_nvml *nvml, struct tg_gpu *gpu)
{
    for (size_t i = 0; i < TG_COUNT(gpu->totals); i++)
        gpu->totals[i] = (struct tg_nvml_field){.id = causes[i].field};
    if (nvml->get_fields && nvml->get_fields(gpu->handle, TG_COUNT(gpu->totals), gpu->totals) != 0)
        memset(gpu->totals, 0, sizeof gpu->totals);
}

/* Where the driver keeps no total, a reason that holds now stands for the whole time. */
static int64_t time_of_cause(size_t cause, const struct tg_gpu *before, const struct tg_gpu *now,
                             unsigned long long bits)
{
    uint64_t elapsed = (uint64_t)(now->read_at - before->read_at);
    if (!causes[cause].field || !has_total(&before->totals[cause]) || !has_total(&now->totals[cause]))
        return bits & causes[cause].bit ? (int64_t)elapsed : 0;
    if (now->totals[cause].value < before->totals[cause].value)
        return 0;
    return (int64_t)TG_MIN(now->totals[cause].value - before->totals[cause].value, elapsed);
}

static void add_throttling(struct tg_rows_out out, int device, const struct tg_gpu *before,
                           const struct tg_gpu *now, unsigned long long bits)
{
    /* The general bit comes with either of those that say more. */
    if (bits & (HARDWARE_THERMAL | POWER_BRAKE))
        bits &= ~(unsigned long long)HARDWARE_SLOWDOWN;
    char reasons[96] = "";
    int64_t longest = 0;
    for (size_t i = 0; i < TG_COUNT(causes); i++) {
        int64_t time = time_of_cause(i, before, now, bits);
        const char *name = tg_throttle_reason_name(causes[i].reason);
        size_t used = strlen(reasons);
        if (time > 0 && !strstr(reasons, name))
            snprintf(reasons + used, sizeof reasons - used, "%s%s", used ? "," : "", name);
        longest = TG_MAX(longest, time);
    }
    if (longest > 0)
        tg_add_reading(out, TG_GPU_THROTTLED_TIME, (struct tg_value){longest, device, .detail = reasons});
}

static void read_gpu(const struct tg_nvml *nvml, struct tg_gpu *gpu, int device, struct tg_batch *batch)
{
    if (!gpu->handle && nvml->find_device(addresses[device], &gpu->handle) != 0) {
        gpu->handle = NULL;
        return;
    }
    if (!gpu->read_at)
        nvml->get_max_clock(gpu->handle, SM_CLOCK, &gpu->max_clock);
    unsigned clock;
    unsigned long long bits;
    if (nvml->get_clock(gpu->handle, SM_CLOCK, &clock) != 0)
        return;
    if (nvml->get_reasons(gpu->handle, &bits) != 0)
        bits = 0;
    struct tg_gpu before = *gpu;
    read_totals(nvml, gpu);
    gpu->read_at = tg_now();
    /* An idle GPU lowers its clock, which slows nothing. */
    if (!before.read_at || bits & IDLE)
        return;
    struct tg_rows_out out = {batch, before.read_at, gpu->read_at};
    tg_add_reading(out, TG_GPU_CLOCK, (struct tg_value){clock, device});
    tg_add_reading(out, TG_GPU_MAX_CLOCK, (struct tg_value){gpu->max_clock, device});
    add_throttling(out, device, &before, gpu, bits);
}

void tg_read_gpus(struct tg_gpus *gpus, struct tg_batch *batch)
{
    uint64_t wanted = addressed & worked_on;
    if (wanted && !gpus->has_tried) {
        gpus->has_tried = true;
        gpus->has_nvml = tg_nvml_open(&gpus->nvml) == 0;
    }
    for (int device = 0; gpus->has_nvml && device < TG_MAX_GPUS; device++)
        if (wanted >> device & 1)
            read_gpu(&gpus->nvml, &gpus->each[device], device, batch);
}
