#include "export/perfetto/readings.h"

#include <stdio.h>
#include <string.h>

#include "core/readings.h"

enum {
    /* The clocks' alignment moves the starts of intervals that touch, but not their lengths. */
    LEAST_GAP = 1000000,
};

struct tg_reading_track {
    uint64_t uuid;
    int64_t written, end; /* These are the times of its last value, and of that interval's end. */
};

static void write_value(struct tg_reading_tracks *tracks, struct tg_reading_track *track, int64_t time,
                        int64_t value)
{
    Perfetto__Event event = PERFETTO__EVENT__INIT;
    event.type = PERFETTO__EVENT__TYPE__COUNTER;
    event.track = track->uuid;
    event.sample_case = PERFETTO__EVENT__SAMPLE_INTEGER;
    event.integer = value;
    track->written = TG_MAX(track->written, time - tracks->origin);
    tg_packets_write_event(tracks->packets, track->written, &event);
}

static struct tg_reading_track *track_of(struct tg_reading_tracks *tracks, const struct tg_batch *batch,
                                         const struct tg_reading *reading)
{
    char unit[16] = "", process[40] = "";
    if (reading->unit != TG_NONE)
        snprintf(unit, sizeof unit, " %d", reading->unit);
    if (reading->process != 0)
        snprintf(process, sizeof process, " of process %" PRId64, reading->process);
    const char *detail = tg_batch_string(batch, reading->detail);
    char *title = tg_format(*detail ? "os: %s%s%s (%s)" : "os: %s%s%s%s",
                            tg_batch_string(batch, reading->name), unit, process, detail);
    uint32_t index = tg_names_add(&tracks->titles, title);
    if (index == tracks->tracks.count) {
        TG_APPEND(tracks->tracks, (struct tg_reading_track){++*tracks->last_uuid, 0, reading->start});
        tg_packets_write_counter_track(tracks->packets, *tracks->last_uuid, tracks->parent, title);
    }
    free(title);
    return &tracks->tracks.items[index];
}

static bool measures_nothing(const char *name)
{
    return strcmp(name, TG_READING_NO_STACKS) == 0 || strcmp(name, tg_reading_name(TG_OWN_PROCESS)) == 0 ||
           strcmp(name, tg_reading_name(TG_NEIGHBOUR_SCAN)) == 0;
}

void tg_write_reading(struct tg_reading_tracks *tracks, const struct tg_batch *batch,
                      const struct tg_reading *reading)
{
    if (reading->start + reading->duration < tracks->origin ||
        measures_nothing(tg_batch_string(batch, reading->name)))
        return;
    struct tg_reading_track *track = track_of(tracks, batch, reading);
    if (reading->start >= track->end + LEAST_GAP)
        write_value(tracks, track, track->end, 0);
    write_value(tracks, track, reading->start, reading->value);
    track->end = reading->start + reading->duration;
}

void tg_reading_tracks_finish(struct tg_reading_tracks *tracks)
{
    for (size_t i = 0; i < tracks->tracks.count; i++)
        write_value(tracks, &tracks->tracks.items[i], tracks->tracks.items[i].end, 0);
    free(tracks->tracks.items);
    tg_names_free(&tracks->titles);
}
