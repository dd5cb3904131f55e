/* The perfetto export: the timeline in Perfetto's own protobuf. A slice is one message for its begin and one
 * for its end. An arrow is an id on two messages, which Perfetto connects in the order of their times. A
 * rank's stack samples and readings follow its events. */
#include <stdio.h>

#include "export/perfetto/callstacks.h"
#include "export/perfetto/readings.h"
#include "export/timeline/scene.h"

struct open_slice {
    int64_t end;
    size_t first_arrival;
};

struct track {
    uint64_t uuid;
    uint32_t name; /* The name with which the track was last described. */
    TG_ARRAY(struct open_slice) open;
    /* The arrows that arrive after their slice's start, and so are attached to its end. */
    TG_ARRAY(uint64_t) arrivals;
};

struct perfetto {
    struct tg_packets packets;
    struct tg_scene scene;
    struct tg_callstacks callstacks;
    struct tg_reading_tracks readings;
    struct tg_interval drawn;      /* The events of the rank span this time. */
    uint64_t last_uuid;            /* A rank's uuid is its pid, and a lane's is its tid. All must differ. */
    TG_ARRAY(struct track) tracks; /* They are indexed by lane. */
    struct tg_map counters;        /* It maps a hash of a counter's title to its uuid. */
    TG_ARRAY(uint64_t) departures, arrivals;
    struct tg_bytes title, repaired;
};

static char *valid_text(struct perfetto *perfetto, const char *text)
{
    return (char *)tg_utf8_repair(text, &perfetto->repaired);
}

static void describe_rank(struct perfetto *perfetto, int rank)
{
    Perfetto__Process process = PERFETTO__PROCESS__INIT;
    process.pid = rank + 1;
    process.name = valid_text(perfetto, tg_scene_rank_title(&perfetto->scene, rank, &perfetto->title));
    Perfetto__Track track = PERFETTO__TRACK__INIT;
    track.uuid = (uint64_t)process.pid;
    track.process = &process;
    tg_packets_write_track(&perfetto->packets, &track);
}

static void describe_lane(struct perfetto *perfetto, size_t index)
{
    const struct tg_lanes *lanes = &perfetto->scene.lanes;
    Perfetto__Track track = PERFETTO__TRACK__INIT;
    Perfetto__Thread thread = PERFETTO__THREAD__INIT;
    track.uuid = perfetto->tracks.items[index].uuid;
    track.thread = &thread;
    thread.pid = perfetto->scene.rank + 1;
    thread.tid = (int32_t)track.uuid;
    thread.name = valid_text(perfetto, tg_lane_title(lanes, &lanes->all.items[index], &perfetto->title));
    perfetto->tracks.items[index].name = lanes->all.items[index].track.name;
    tg_packets_write_track(&perfetto->packets, &track);
}

static uint64_t counter_track(struct perfetto *perfetto, const char *name, const char *key)
{
    TG_RESERVE(perfetto->title, strlen(name) + strlen(key) + 2);
    int length =
        snprintf(perfetto->title.items, perfetto->title.capacity, *key ? "%s %s" : "%s%s", name, key);
    uint64_t *uuid = tg_map_add(&perfetto->counters, tg_hash_bytes(0, perfetto->title.items, (size_t)length));
    if (*uuid == 0) {
        *uuid = ++perfetto->last_uuid;
        tg_packets_write_counter_track(&perfetto->packets, *uuid, (uint64_t)perfetto->scene.rank + 1,
                                       perfetto->title.items);
    }
    return *uuid;
}

static void write_event(struct perfetto *perfetto, int64_t time, Perfetto__Event *event)
{
    tg_packets_write_event(&perfetto->packets, time - perfetto->scene.export->trace->origin, event);
}

static void write_sample(struct perfetto *perfetto)
{
    const struct tg_scene *scene = &perfetto->scene;
    for (size_t i = 0; i < scene->fields.all.count; i++) {
        const struct tg_field *field = &scene->fields.all.items[i];
        Perfetto__Event event = PERFETTO__EVENT__INIT;
        event.type = PERFETTO__EVENT__TYPE__COUNTER;
        event.track =
            counter_track(perfetto, scene->item->name, scene->fields.all.count > 1 ? field->key : "");
        if (field->type == TG_ARG_REAL || (field->type == TG_ARG_UNSIGNED && field->number < 0)) {
            event.sample_case = PERFETTO__EVENT__SAMPLE_REAL;
            event.real =
                field->type == TG_ARG_REAL ? tg_bits_to_real(field->number) : (double)(uint64_t)field->number;
        } else {
            event.sample_case = PERFETTO__EVENT__SAMPLE_INTEGER;
            event.integer = field->number;
        }
        write_event(perfetto, scene->item->event->start, &event);
    }
}

static void end_slices(struct perfetto *perfetto, struct track *track, int64_t until)
{
    while (track->open.count > 0 && TG_LAST(track->open).end <= until) {
        struct open_slice slice = track->open.items[--track->open.count];
        Perfetto__Event event = PERFETTO__EVENT__INIT;
        event.type = PERFETTO__EVENT__TYPE__END;
        event.track = track->uuid;
        event.n_arrivals = track->arrivals.count - slice.first_arrival;
        event.arrivals = event.n_arrivals ? track->arrivals.items + slice.first_arrival : NULL;
        track->arrivals.count = slice.first_arrival;
        write_event(perfetto, slice.end, &event);
    }
}

static void add_arrows(struct perfetto *perfetto, struct track *track, Perfetto__Event *event)
{
    const struct tg_scene *scene = &perfetto->scene;
    perfetto->departures.count = perfetto->arrivals.count = 0;
    for (size_t i = 0; i < scene->arrows.count; i++) {
        const struct tg_arrow_end *end = &scene->arrows.items[i];
        if (end->departs)
            TG_APPEND(perfetto->departures, end->id);
        else if (end->time == scene->item->event->start)
            TG_APPEND(perfetto->arrivals, end->id);
        else
            TG_APPEND(track->arrivals, end->id);
    }
    event->n_departures = perfetto->departures.count;
    event->departures = perfetto->departures.items;
    event->n_arrivals = perfetto->arrivals.count;
    event->arrivals = perfetto->arrivals.items;
}

static void write_slice_or_instant(struct perfetto *perfetto, struct track *track)
{
    const struct tg_scene *scene = &perfetto->scene;
    end_slices(perfetto, track, scene->item->event->start);
    if (scene->shape == TG_SHAPE_SLICE)
        TG_APPEND(track->open, (struct open_slice){tg_event_end(scene->item->event), track->arrivals.count});
    Perfetto__Event event = PERFETTO__EVENT__INIT;
    event.type =
        scene->shape == TG_SHAPE_SLICE ? PERFETTO__EVENT__TYPE__BEGIN : PERFETTO__EVENT__TYPE__INSTANT;
    event.track = track->uuid;
    event.has_name = event.has_category = true;
    event.name = tg_packets_intern(&perfetto->packets, TG_TEXT_NAME, scene->item->name);
    event.category = tg_packets_intern(&perfetto->packets, TG_TEXT_CATEGORY, scene->fields.category);
    tg_packets_annotate(&perfetto->packets, &event, &scene->fields);
    add_arrows(perfetto, track, &event);
    write_event(perfetto, scene->item->event->start, &event);
}

static struct track *track_of_lane(struct perfetto *perfetto, size_t lane)
{
    while (perfetto->tracks.count <= lane)
        describe_lane(perfetto, TG_APPEND(perfetto->tracks, (struct track){++perfetto->last_uuid}));
    return &perfetto->tracks.items[lane];
}

static bool draw(void *context)
{
    struct perfetto *perfetto = context;
    const struct tg_scene *scene = &perfetto->scene;
    struct track *track = track_of_lane(perfetto, scene->lane);
    perfetto->drawn.first = TG_MIN(perfetto->drawn.first, scene->item->event->start);
    perfetto->drawn.end = TG_MAX(perfetto->drawn.end, tg_event_end(scene->item->event));
    if (scene->shape == TG_SHAPE_SAMPLE)
        write_sample(perfetto);
    else
        write_slice_or_instant(perfetto, track);
    return !perfetto->packets.output->error;
}

/* A reading has no step, so the events say whether it lies in the selected ones. */
static bool is_in_steps(const struct perfetto *perfetto, const struct tg_reading *reading)
{
    return perfetto->scene.export->selection->steps.end == 0 ||
           (reading->start < perfetto->drawn.end &&
            reading->start + reading->duration > perfetto->drawn.first);
}

/* Perfetto has no time before 0, so samples from before the trace's first event are left out. */
static bool write_sampled(void *context, const struct tg_batch *batch)
{
    struct perfetto *perfetto = context;
    struct tg_scene *scene = &perfetto->scene;
    for (size_t i = 0; i < batch->samples.count; i++) {
        const struct tg_sample *sample = &batch->samples.items[i];
        const struct tg_track *thread = &batch->tracks.items[sample->track];
        int64_t time = sample->time - scene->export->trace->origin;
        if (sample->frame == 0 || time < 0)
            continue;
        size_t lane = tg_lanes_of_thread(&scene->lanes, thread, tg_batch_string(batch, thread->name));
        tg_write_stack_sample(&perfetto->callstacks, sample, time, (uint32_t)scene->rank + 1,
                              (uint32_t)track_of_lane(perfetto, lane)->uuid);
    }
    for (size_t i = 0; i < batch->readings.count; i++)
        if (is_in_steps(perfetto, &batch->readings.items[i]))
            tg_write_reading(&perfetto->readings, batch, &batch->readings.items[i]);
    return !perfetto->packets.output->error;
}

static bool write_rank(struct perfetto *perfetto, int rank)
{
    describe_rank(perfetto, rank);
    const struct tg_export *export = perfetto->scene.export;
    perfetto->drawn = (struct tg_interval){INT64_MAX, INT64_MIN};
    perfetto->callstacks = (struct tg_callstacks){&perfetto->packets, &perfetto->scene.frames};
    perfetto->readings = (struct tg_reading_tracks){&perfetto->packets, &perfetto->last_uuid,
                                                    (uint64_t)rank + 1, export->trace->origin};
    bool written = tg_scene_draw_rank(&perfetto->scene, rank, draw, perfetto) &&
                   tg_for_each_sampled_batch(export->trace, export->selection, rank, write_sampled, perfetto);
    tg_callstacks_free(&perfetto->callstacks);
    tg_reading_tracks_finish(&perfetto->readings);
    for (size_t i = 0; i < perfetto->tracks.count; i++) {
        struct track *track = &perfetto->tracks.items[i];
        end_slices(perfetto, track, INT64_MAX);
        /* A thread may have got its name after its first event. */
        if (track->name != perfetto->scene.lanes.all.items[i].track.name)
            describe_lane(perfetto, i);
        free(track->open.items);
        free(track->arrivals.items);
    }
    perfetto->tracks.count = 0;
    tg_map_clear(&perfetto->counters);
    return written;
}

bool tg_export_perfetto(const struct tg_export *export)
{
    const struct tg_trace *trace = export->trace;
    struct perfetto perfetto = {.packets = {tg_output_open(export->path)},
                                .last_uuid = (uint64_t)trace->world_size};
    if (!perfetto.packets.output)
        return false;
    tg_scene_begin(&perfetto.scene, export, false);
    bool written = true;
    for (int rank = 0; written && rank < trace->world_size; rank++)
        written = !tg_selects_rank(trace, export->selection, rank) || write_rank(&perfetto, rank);
    if (written)
        tg_report_backward_arrows(perfetto.scene.lookahead.backward);
    tg_scene_free(&perfetto.scene);
    tg_packets_free(&perfetto.packets);
    tg_map_free(&perfetto.counters);
    free(perfetto.tracks.items);
    free(perfetto.departures.items);
    free(perfetto.arrivals.items);
    free(perfetto.title.items);
    free(perfetto.repaired.items);
    return tg_output_close(perfetto.packets.output, written);
}
