#include "agent/packer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/log.h"
#include "runtime/control/windows.h"

enum {
    MAX_OPEN_BATCHES = 64,
    /* The names of threads are in every checkpoint, so no more than this many are kept without need. */
    MAX_SPARE_NAMES = 4096,
    EVENTS_IN_AN_AGE = 1 << 17,
};

bool tg_packer_open(struct tg_packer *packer, struct tg_control *control)
{
    *packer = (struct tg_packer){.control = control};
    packer->outbox = open(tg_control_file(control, TG_FILE_OUTBOX).text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return packer->outbox >= 0 ||
           tg_fail("cannot write in %s: %s", control->setup.folder.text, strerror(errno));
}

void tg_packer_begin_trace(struct tg_packer *packer)
{
    packer->progress.trace_id = packer->control->agent.trace_id;
    packer->progress.packet_count = 0;
    packer->progress.ends_with_final = false;
    tg_forget_frames(&packer->frames);
    for (size_t at = 0; at < packer->devices.count; at += sizeof(struct tg_device_note))
        tg_notes_add(&packer->notes, TG_DEVICES, packer->devices.items + at);
}

void tg_packer_add_device(struct tg_packer *packer, const struct tg_device_note *note)
{
    for (size_t at = 0; at < packer->devices.count; at += sizeof *note)
        if (memcmp(packer->devices.items + at, note, sizeof *note) == 0)
            return;
    tg_bytes_append(&packer->devices, note, sizeof *note);
    tg_notes_add(&packer->notes, TG_DEVICES, note);
}

static uint64_t key_of_thread(int64_t process, int64_t thread)
{
    return tg_track_key(&(struct tg_track){.process = process, .id = thread, .device = TG_NONE});
}

static void drop_unused_names(struct tg_packer *packer)
{
    struct tg_names used = {0};
    for (size_t i = 0; i < packer->name_of_track.capacity; i++) {
        struct tg_map_slot *slot = &packer->name_of_track.slots[i];
        if (!slot->used)
            continue;
        const char *name = tg_names_get(&packer->thread_names, (uint32_t)(slot->value / 2));
        slot->value = (uint64_t)tg_names_add(&used, name) * 2 + slot->value % 2;
    }
    tg_names_free(&packer->thread_names);
    packer->thread_names = used;
}

void tg_packer_name_thread(struct tg_packer *packer, int64_t process, int64_t thread, const char *name,
                           bool chosen)
{
    uint64_t key = key_of_thread(process, thread), *entry = tg_map_add(&packer->name_of_track, key);
    if (chosen || *entry % 2 == 0)
        *entry = (uint64_t)tg_names_add(&packer->thread_names, name) * 2 + (chosen ? 1 : 0);
    tg_map_remove(&packer->ended_tracks, key);
    if (packer->thread_names.offsets.count > packer->name_of_track.capacity + MAX_SPARE_NAMES)
        drop_unused_names(packer);
}

void tg_packer_end_thread(struct tg_packer *packer, int64_t process, int64_t thread)
{
    tg_map_add(&packer->ended_tracks, key_of_thread(process, thread));
}

/* No batch may be open. An ended thread's name is not dropped at once, since CUPTI delivers its calls late.
 */
static void forget_ended_threads(struct tg_packer *packer)
{
    if (packer->ended_tracks.count <= MAX_SPARE_NAMES)
        return;
    for (size_t i = 0; i < packer->ended_tracks.capacity; i++)
        if (packer->ended_tracks.slots[i].used)
            tg_map_remove(&packer->name_of_track, packer->ended_tracks.slots[i].key);
    tg_map_clear(&packer->ended_tracks);
}

/* Tracks are named as late as possible, since a thread may be named after its first events. The sampler
 * has named those of its own batch, since many of its threads record nothing. */
static void name_tracks(const struct tg_packer *packer, struct tg_batch *batch)
{
    for (size_t i = 0; i < batch->tracks.count; i++) {
        const uint64_t *entry = tg_map_find(&packer->name_of_track, tg_track_key(&batch->tracks.items[i]));
        const char *name = entry ? tg_names_get(&packer->thread_names, (uint32_t)(*entry / 2)) : "";
        if (entry || batch != &packer->sampled)
            batch->tracks.items[i].name = tg_names_add(&batch->strings, name);
    }
}

/* A reader refuses a trace that has one impossible value, so none may get in. */
static bool is_possible(struct tg_packer *packer, int32_t window, struct tg_batch *batch)
{
    const struct tg_control *control = packer->control;
    if (window >
        packer->progress.packet_count + (control->windows.closed_count - control->windows.first_window))
        return false;
    int64_t latest = packer->latest_end;
    for (size_t i = 0; i < batch->events.count; i++) {
        const struct tg_event *event = &batch->events.items[i];
        if (!tg_is_near(event->start, control->setup.started) || !tg_is_near(event->duration, 0))
            return false;
        latest = TG_MAX(latest, tg_event_end(event));
    }
    tg_batch_sort(batch);
    if (!tg_batch_link(batch, control->launch.world_size))
        return false;
    packer->latest_end = latest;
    return true;
}

/* Once the trace cannot be written, nothing takes packets away, and the node's disk must not fill. */
static bool is_backlog_full(const struct tg_packer *packer)
{
    const struct tg_control *control = packer->control;
    uint64_t backlog = packer->progress.outbox_size - tg_outbox_committed(control);
    return tg_root_has_failed(&control->states) && backlog > (uint64_t)control->settings.spool_limit;
}

static void drop(struct tg_packer *packer, struct tg_batch *batch, enum tg_drop_reason reason)
{
    packer->control->shared.dropped[reason] += (int64_t)batch->events.count;
    tg_batch_free(batch);
}

/* Exchanges the largest arrays of two batches, and empties them. Growing new ones would cost more than
 * filling them. */
static void swap_storage(struct tg_batch *a, struct tg_batch *b)
{
    struct tg_batch kept = *a;
    a->events = b->events;
    a->operations = b->operations;
    b->events = kept.events;
    b->operations = kept.operations;
    a->events.count = a->operations.count = b->events.count = b->operations.count = 0;
}

static void count_age(struct tg_packer *packer, const struct tg_batch *batch)
{
    packer->events_in_age += batch->events.count;
    if (batch->events.count == 0 || packer->events_in_age < EVENTS_IN_AN_AGE)
        return;
    packer->events_in_age = 0;
    packer->old_before = packer->age_began;
    packer->age_began = TG_LAST(batch->events).start;
}

static void recycle(struct tg_packer *packer, struct tg_batch *batch)
{
    if (batch->events.capacity > packer->spare.events.capacity)
        swap_storage(batch, &packer->spare);
    tg_batch_free(batch);
}

/* Writes the batch and the notes as one packet, and empties the batch. */
static void write_packet(struct tg_packer *packer, int32_t window, struct tg_batch *batch, bool final)
{
    struct tg_control *control = packer->control;
    struct tg_packer_progress *progress = &packer->progress;
    struct tg_batch_row row = {.rank = control->launch.rank,
                               .window = window,
                               .number = progress->packet_count,
                               .final = final,
                               .shift = control->gather.ahead_of_root};
    packer->has_news = true;
    control->agent.heartbeat++;
    count_age(packer, batch);
    name_tracks(packer, batch);
    if (batch->events.count > 0 && is_backlog_full(packer)) {
        drop(packer, batch, TG_DROP_SPOOL_LIMIT);
        return;
    }
    if (packer->is_wary && !is_possible(packer, window, batch)) {
        drop(packer, batch, TG_DROP_STORAGE);
        return;
    }
    tg_packet_encode_as(control->setup.revision, &packer->packet, progress->trace_id, row, batch,
                        &packer->notes);
    if (!tg_write_at(packer->outbox, packer->packet.items, packer->packet.count, progress->outbox_size)) {
        if (!progress->has_failed)
            tg_log("cannot write in %s: %s; events are dropped while that lasts", control->setup.folder.text,
                   strerror(errno));
        progress->has_failed = true;
        drop(packer, batch, TG_DROP_STORAGE);
        return;
    }
    progress->outbox_size += packer->packet.count;
    progress->packet_count++;
    progress->ends_with_final = final;
    tg_notes_clear(&packer->notes);
    recycle(packer, batch);
}

void tg_packer_write(struct tg_packer *packer, int32_t window, struct tg_batch *batch)
{
    write_packet(packer, window, batch, false);
}

static void write_events(struct tg_packer *packer, int32_t window, struct tg_batch *batch)
{
    if (!packer->divert) {
        write_packet(packer, window, batch, false);
        return;
    }
    packer->control->agent.heartbeat++;
    if (packer->is_wary && !is_possible(packer, 0, batch))
        drop(packer, batch, TG_DROP_STORAGE);
    else
        packer->divert(packer->diverted_to, batch);
    recycle(packer, batch);
}

void tg_packer_write_sampled(struct tg_packer *packer)
{
    struct tg_batch *batch = &packer->sampled;
    int64_t before = packer->progress.packet_count;
    if (batch->frames.count + batch->samples.count + batch->thread_times.count + batch->readings.count == 0)
        return;
    if (!is_backlog_full(packer))
        write_packet(packer, TG_NONE, batch, false);
    if (packer->progress.packet_count == before)
        tg_forget_frames(&packer->frames);
    tg_batch_free(batch);
}

static void write_batches(struct tg_packer *packer)
{
    for (size_t i = 0; i < packer->batches.count; i++)
        write_events(packer, packer->batches.items[i].window, &packer->batches.items[i].batch);
    packer->batches.count = 0;
    tg_batch_free(&packer->of_ended_trace);
    forget_ended_threads(packer);
}

static inline struct tg_batch *batch_for(struct tg_packer *packer, uint64_t window_step, bool is_old)
{
    bool whole_run = packer->control->capture.is_continuous;
    int32_t window = whole_run ? packer->progress.current_window
                               : tg_window_of(window_step) - (int32_t)packer->control->windows.first_window;
    if (window < 0)
        return &packer->of_ended_trace;
    packer->progress.events_in_current_window++;
    for (size_t i = packer->batches.count; i > 0; i--) {
        struct tg_window_batch *open = &packer->batches.items[i - 1];
        if (open->window != window || open->is_for_old_ranges != is_old)
            continue;
        if (tg_batch_is_full(&open->batch))
            write_events(packer, window, &open->batch);
        if (!open->batch.events.items)
            swap_storage(&open->batch, &packer->spare);
        return &open->batch;
    }
    if (packer->batches.count == MAX_OPEN_BATCHES)
        write_batches(packer);
    TG_APPEND(packer->batches, (struct tg_window_batch){.window = window, .is_for_old_ranges = is_old});
    swap_storage(&TG_LAST(packer->batches).batch, &packer->spare);
    return &TG_LAST(packer->batches).batch;
}

struct tg_batch *tg_packer_batch(struct tg_packer *packer, uint64_t window_step)
{
    return batch_for(packer, window_step, false);
}

struct tg_batch *tg_packer_batch_of_range(struct tg_packer *packer, uint64_t window_step, int64_t start)
{
    return batch_for(packer, window_step, start < packer->old_before);
}

void tg_packer_delete_when_shipped(struct tg_packer *packer, const char *path)
{
    tg_names_add(&packer->read_files, path);
}

static void delete_read_files(struct tg_packer *packer)
{
    for (uint32_t i = 0; i < packer->read_files.offsets.count; i++)
        unlink(tg_names_get(&packer->read_files, i));
    tg_names_free(&packer->read_files);
}

void tg_packer_ship(struct tg_packer *packer, bool final)
{
    write_batches(packer);
    if (!tg_notes_are_empty(&packer->notes) || (final && !packer->progress.ends_with_final))
        write_packet(packer, TG_NONE, &(struct tg_batch){0}, final);
    if (packer->has_news && packer->on_shipped)
        packer->on_shipped(packer->context);
    packer->has_news = false;
    delete_read_files(packer);
    packer->control->agent.outbox_size = packer->progress.outbox_size;
}

/* A checkpoint holds notes as its trace's revision stores them, so that a later build can still read it. */
static void save_notes(const struct tg_packer *packer, enum tg_plain_table table, const struct tg_bytes *rows,
                       struct tg_bytes *out)
{
    struct tg_layout layout;
    if (!tg_layout_of(&layout, &tg_plain_tables[table], packer->control->setup.revision, 0))
        return;
    struct tg_bytes stored = {0};
    tg_rows_store(&layout, rows->items, rows->count / layout.table->row_size, &stored);
    TG_SAVE_ARRAY(out, stored);
    free(stored.items);
}

static void restore_notes(const struct tg_packer *packer, enum tg_plain_table table, struct tg_bytes *rows,
                          struct tg_unread *saved)
{
    struct tg_layout layout;
    if (!tg_layout_of(&layout, &tg_plain_tables[table], packer->control->setup.revision, 0))
        return;
    size_t count;
    void *stored = tg_restore_piece(saved, layout.row_size, &count);
    TG_RESERVE(*rows, count * layout.table->row_size);
    rows->count = count * layout.table->row_size;
    tg_rows_restore(&layout, stored, count, rows->items);
    free(stored);
}

void tg_packer_save(const struct tg_packer *packer, struct tg_bytes *out)
{
    tg_bytes_append(out, &packer->progress, sizeof packer->progress);
    for (int table = 0; table < TG_NOTE_TABLE_COUNT; table++)
        save_notes(packer, table, &packer->notes.tables[table], out);
    save_notes(packer, TG_DEVICES, &packer->devices, out);
    TG_SAVE_ARRAY(out, packer->thread_names.text);
    tg_save_piece(out, packer->name_of_track.slots,
                  packer->name_of_track.capacity * sizeof(struct tg_map_slot));
}

void tg_packer_restore(struct tg_packer *packer, struct tg_unread *saved)
{
    tg_read_bytes(saved, &packer->progress, sizeof packer->progress);
    for (int table = 0; table < TG_NOTE_TABLE_COUNT; table++)
        restore_notes(packer, table, &packer->notes.tables[table], saved);
    restore_notes(packer, TG_DEVICES, &packer->devices, saved);
    struct tg_bytes names;
    TG_RESTORE_ARRAY(saved, names);
    for (size_t offset = 0; offset < names.count; offset += strlen(names.items + offset) + 1)
        tg_names_add(&packer->thread_names, names.items + offset);
    TG_ARRAY(struct tg_map_slot) entries;
    TG_RESTORE_ARRAY(saved, entries);
    for (size_t i = 0; i < entries.count; i++)
        if (entries.items[i].used)
            *tg_map_add(&packer->name_of_track, entries.items[i].key) = entries.items[i].value;
    free(names.items);
    free(entries.items);
}
