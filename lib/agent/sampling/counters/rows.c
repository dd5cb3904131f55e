#include "agent/sampling/counters/rows.h"

#include <string.h>

#include "core/clock.h"

enum {
    LOOK_BACK = 128, /* rows, for a gauge's last one */
};

static bool is_gauge(const char *name)
{
    static const enum tg_reading_name gauges[] = {TG_ALLOWED_CORES, TG_ALL_THREADS, TG_BUSY_THREADS,
                                                  TG_OWN_PROCESS, TG_GPU_MAX_CLOCK};
    for (size_t i = 0; i < TG_COUNT(gauges); i++)
        if (strcmp(name, tg_reading_name(gauges[i])) == 0)
            return true;
    return false;
}

static bool prolong(struct tg_batch *batch, const struct tg_reading *next)
{
    for (size_t i = batch->readings.count; i > 0 && batch->readings.count - i < LOOK_BACK; i--) {
        struct tg_reading *last = &batch->readings.items[i - 1];
        if (last->name != next->name || last->unit != next->unit || last->process != next->process)
            continue;
        if (last->value != next->value || last->detail != next->detail || next->start < last->start)
            return false;
        last->duration = next->start + next->duration - last->start;
        return true;
    }
    return false;
}

static void append(struct tg_batch *batch, struct tg_reading reading, const char *name, const char *detail)
{
    reading.name = tg_names_add(&batch->strings, name);
    reading.detail = tg_names_add(&batch->strings, detail);
    if (!is_gauge(name) || !prolong(batch, &reading))
        TG_APPEND(batch->readings, reading);
}

void tg_add_reading(struct tg_rows_out out, enum tg_reading_name name, struct tg_value value)
{
    if (out.batch && out.end > out.start)
        append(out.batch,
               (struct tg_reading){out.start, out.end - out.start, value.value, value.process, value.unit},
               tg_reading_name(name), value.detail ? value.detail : "");
}

void tg_add_count(struct tg_rows_out out, enum tg_reading_name name, int64_t count)
{
    if (count > 0)
        tg_add_reading(out, name, (struct tg_value){count, TG_NONE});
}

void tg_copy_reading(struct tg_batch *to, const struct tg_batch *from, struct tg_reading reading)
{
    append(to, reading, tg_batch_string(from, reading.name), tg_batch_string(from, reading.detail));
}

static int64_t own_cpu_time(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return tg_nanoseconds(time);
}

bool tg_pace_begin(struct tg_pace *pace, int64_t now)
{
    if (now < pace->due_at)
        return false;
    pace->cpu_time_before = own_cpu_time();
    return true;
}

/* The sampler's calls come a little early or late, and one that is a little early should count. */
void tg_pace_end(struct tg_pace *pace, int64_t now, int64_t period, int part)
{
    int64_t cost = own_cpu_time() - pace->cpu_time_before;
    pace->read_at = now;
    pace->due_at = now + TG_MAX(period / 10 * 9, cost * part);
}
