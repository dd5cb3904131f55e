#include "agent/sampling/harvest.h"

#include <string.h>

#include "agent/sampling/counters/rows.h"
#include "runtime/control/windows.h"

enum {
    MAX_SPOTS = 4 << 20,
    MAX_ROWS = 1 << 20,
    /* Times are rounded to these nanoseconds, so that their lowest bytes take no room in the trace. */
    INSTANT_GRAIN = 1 << 8,
    LENGTH_GRAIN = 1 << 16,
    /* Neighbouring intervals are stored as one if each is in the same state for all but this part of it. */
    IMPURE_PART = 50,
};

struct tg_harvested_sample {
    struct tg_sample row;
    uint32_t depth;
};

static uint32_t index_of(struct tg_harvest *harvest, const struct tg_harvested_thread *thread)
{
    uint64_t *entry = tg_map_add(&harvest->thread_index, (uint64_t)thread->id);
    if (*entry == 0)
        *entry = TG_APPEND(harvest->threads, *thread) + 1;
    return (uint32_t)(*entry - 1);
}

void tg_harvest_sample(struct tg_harvest *harvest, const struct tg_control *control,
                       const struct tg_harvested_thread *thread, struct tg_sample sample,
                       const uint64_t *spots, size_t depth)
{
    uint64_t window_step = tg_windows_window_step_at(control, sample.time);
    if (!window_step || harvest->spots.count > MAX_SPOTS || harvest->samples.count > MAX_ROWS)
        return;
    sample.step = tg_step_of(window_step);
    sample.track = index_of(harvest, thread);
    sample.frame = (uint32_t)harvest->spots.count;
    for (size_t i = 0; i < depth; i++)
        TG_APPEND(harvest->spots, spots[i]);
    TG_APPEND(harvest->samples, (struct tg_harvested_sample){sample, (uint32_t)depth});
}

bool tg_was_recording(const struct tg_control *control, int64_t begin, int64_t end)
{
    const struct tg_window_state *windows = &control->windows;
    if (tg_windows_window_step_at(control, end))
        return true;
    for (int64_t i = windows->closed_count; i-- > TG_MAX(windows->closed_count - TG_HISTORY / 2, 0);)
        if (windows->closed[i % TG_HISTORY].begin < end)
            return windows->closed[i % TG_HISTORY].end > begin;
    return tg_windows_window_step_at(control, begin) != 0;
}

void tg_harvest_time(struct tg_harvest *harvest, const struct tg_control *control,
                     const struct tg_harvested_thread *thread, struct tg_thread_time time)
{
    if (time.duration == 0 || harvest->times.count > MAX_ROWS ||
        !tg_was_recording(control, time.start, time.start + time.duration))
        return;
    time.track = index_of(harvest, thread);
    TG_APPEND(harvest->times, time);
}

static bool overlaps(struct tg_interval time, int64_t start, int64_t duration)
{
    return start < time.end && start + duration >= time.first;
}

void tg_harvest_copy(struct tg_harvest *to, const struct tg_harvest *from, struct tg_interval time)
{
    for (size_t i = 0; i < from->samples.count; i++) {
        struct tg_harvested_sample sample = from->samples.items[i];
        if (!overlaps(time, sample.row.time, 0))
            continue;
        size_t first = to->spots.count;
        for (uint32_t level = 0; level < sample.depth; level++)
            TG_APPEND(to->spots, from->spots.items[sample.row.frame + level]);
        sample.row.frame = (uint32_t)first;
        sample.row.track = index_of(to, &from->threads.items[sample.row.track]);
        TG_APPEND(to->samples, sample);
    }
    for (size_t i = 0; i < from->times.count; i++) {
        struct tg_thread_time row = from->times.items[i];
        if (!overlaps(time, row.start, row.duration))
            continue;
        row.track = index_of(to, &from->threads.items[row.track]);
        TG_APPEND(to->times, row);
    }
    for (size_t i = 0; i < from->readings.readings.count; i++) {
        struct tg_reading row = from->readings.readings.items[i];
        if (overlaps(time, row.start, row.duration))
            tg_copy_reading(&to->readings, &from->readings, row);
    }
}

size_t tg_harvest_size(const struct tg_harvest *harvest)
{
    return harvest->samples.capacity * sizeof *harvest->samples.items +
           harvest->spots.capacity * sizeof *harvest->spots.items +
           harvest->times.capacity * sizeof *harvest->times.items +
           harvest->readings.readings.capacity * sizeof *harvest->readings.readings.items;
}

static int64_t rounded(int64_t time, int64_t grain)
{
    return (time + grain / 2) / grain * grain;
}

static int samples_in_order(const void *left, const void *right)
{
    const struct tg_sample *a = left, *b = right;
    return a->track != b->track ? TG_COMPARE(a->track, b->track) : TG_COMPARE(a->time, b->time);
}

static int times_in_order(const void *left, const void *right)
{
    const struct tg_thread_time *a = left, *b = right;
    return a->track != b->track ? TG_COMPARE(a->track, b->track) : TG_COMPARE(a->start, b->start);
}

static bool is_nearly_all(int64_t part, int64_t whole)
{
    return whole - part <= whole / IMPURE_PART;
}

static bool continues(const struct tg_thread_time *last, const struct tg_thread_time *next)
{
    return last->track == next->track && last->start + last->duration == next->start &&
           ((is_nearly_all(last->running, last->duration) && is_nearly_all(next->running, next->duration)) ||
            (is_nearly_all(last->blocked, last->duration) && is_nearly_all(next->blocked, next->duration)));
}

static void round_times(struct tg_thread_time *row)
{
    int64_t end = rounded(row->start + row->duration, LENGTH_GRAIN);
    row->start = rounded(row->start, LENGTH_GRAIN);
    row->duration = end - row->start;
    row->running = TG_MIN(rounded(row->running, LENGTH_GRAIN), row->duration);
    row->runnable = TG_MIN(rounded(row->runnable, LENGTH_GRAIN), row->duration - row->running);
    row->blocked = TG_MIN(rounded(row->blocked, LENGTH_GRAIN), row->duration - row->running - row->runnable);
}

static void pack_times(struct tg_harvest *harvest, struct tg_batch *batch)
{
    TG_SORT(harvest->times, times_in_order);
    for (size_t i = 0; i < harvest->times.count; i++) {
        const struct tg_thread_time *next = &harvest->times.items[i];
        if (i == 0 || !continues(&TG_LAST(batch->thread_times), next)) {
            TG_APPEND(batch->thread_times, *next);
            continue;
        }
        struct tg_thread_time *last = &TG_LAST(batch->thread_times);
        last->duration += next->duration;
        last->running += next->running;
        last->runnable += next->runnable;
        last->blocked += next->blocked;
    }
    for (size_t i = 0; i < batch->thread_times.count; i++)
        round_times(&batch->thread_times.items[i]);
}

static void pack_samples(struct tg_harvest *harvest, struct tg_packer *packer)
{
    TG_SORT(harvest->samples, samples_in_order);
    for (size_t i = 0; i < harvest->samples.count; i++) {
        struct tg_sample row = harvest->samples.items[i].row;
        uint32_t depth = harvest->samples.items[i].depth;
        row.frame =
            depth ? tg_frame_of(&packer->frames, harvest->spots.items + row.frame, depth, &packer->sampled)
                  : 0;
        row.time = rounded(row.time, INSTANT_GRAIN);
        TG_APPEND(packer->sampled.samples, row);
    }
}

static void pack_readings(const struct tg_batch *readings, struct tg_batch *batch)
{
    for (size_t i = 0; i < readings->readings.count; i++) {
        struct tg_reading row = readings->readings.items[i];
        int64_t end = rounded(row.start + row.duration, LENGTH_GRAIN);
        row.start = rounded(row.start, LENGTH_GRAIN);
        row.duration = end - row.start;
        tg_copy_reading(batch, readings, row);
    }
}

/* The batch has no tracks yet, so they get the indices of the harvest's threads. */
void tg_harvest_pack(struct tg_harvest *harvest, struct tg_packer *packer)
{
    for (size_t i = 0; i < harvest->threads.count; i++) {
        const struct tg_harvested_thread *thread = &harvest->threads.items[i];
        TG_APPEND(packer->sampled.tracks,
                  (struct tg_track){thread->process, thread->id, TG_NONE,
                                    tg_names_add(&packer->sampled.strings, thread->name)});
    }
    pack_samples(harvest, packer);
    pack_times(harvest, &packer->sampled);
    pack_readings(&harvest->readings, &packer->sampled);
}

void tg_harvest_free(struct tg_harvest *harvest)
{
    free(harvest->threads.items);
    free(harvest->samples.items);
    free(harvest->times.items);
    free(harvest->spots.items);
    tg_map_free(&harvest->thread_index);
    tg_batch_free(&harvest->readings);
    *harvest = (struct tg_harvest){0};
}
