#include "agent/packer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "core/log.h"
#include "record/windows.h"

enum {
    MOST_OPEN_BATCHES = 64
};

bool tg_packer_open(struct tg_packer *packer, struct tg_slot *slot)
{
    *packer = (struct tg_packer){.slot = slot};
    packer->outbox = open(tg_slot_file(slot, TG_FILE_OUTBOX).text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return packer->outbox >= 0 || tg_fail("cannot write in %s: %s", slot->folder.text, strerror(errno));
}

void tg_packer_begin_trace(struct tg_packer *packer)
{
    packer->trace_id = packer->slot->trace_id;
    packer->packet_count = 0;
    packer->ends_with_final = false;
    for (size_t i = 0; i < packer->devices.count; i++)
        tg_notes_add(&packer->notes, TG_DEVICES, &packer->devices.items[i]);
}

void tg_packer_name_thread(struct tg_packer *packer, int64_t process, int64_t thread, const char *name,
                           bool chosen)
{
    struct tg_track track = {.process = process, .id = thread, .device = TG_NONE};
    uint64_t *entry = tg_map_add(&packer->name_of_track, tg_track_key(&track));
    if (chosen || *entry % 2 == 0)
        *entry = (uint64_t)tg_names_add(&packer->thread_names, name) * 2 + chosen;
}

/* As late as possible, since a thread may be named after its first events. */
static void name_tracks(const struct tg_packer *packer, struct tg_batch *batch)
{
    for (size_t i = 0; i < batch->tracks.count; i++) {
        const uint64_t *entry = tg_map_find(&packer->name_of_track, tg_track_key(&batch->tracks.items[i]));
        const char *name = entry ? tg_names_get(&packer->thread_names, (uint32_t)(*entry / 2)) : "";
        batch->tracks.items[i].name = tg_names_add(&batch->strings, name);
    }
}

/* Empties the batch. */
static void write_packet(struct tg_packer *packer, int32_t window, struct tg_batch *batch, bool final)
{
    struct tg_slot *slot = packer->slot;
    struct tg_batch_row row = {.rank = slot->launch.rank,
                               .window = window,
                               .number = packer->packet_count,
                               .final = final,
                               .shift = slot->link.ahead_of_root};
    name_tracks(packer, batch);
    tg_packet_encode(&packer->packet, packer->trace_id, row, batch, &packer->notes);
    if (tg_write_at(packer->outbox, packer->packet.items, packer->packet.count, slot->link.outbox_size)) {
        slot->link.outbox_size += packer->packet.count;
        packer->packet_count++;
        packer->ends_with_final = final;
        tg_notes_clear(&packer->notes);
    } else {
        if (!packer->has_failed)
            tg_log("cannot write in %s: %s; events are dropped while that lasts", slot->folder.text,
                   strerror(errno));
        packer->has_failed = true;
        slot->dropped[TG_DROP_STORAGE] += (int64_t)batch->events.count;
    }
    slot->pulse++;
    tg_batch_free(batch);
}

static void write_batches(struct tg_packer *packer)
{
    for (size_t i = 0; i < packer->batches.count; i++)
        write_packet(packer, packer->batches.items[i].window, &packer->batches.items[i].batch, false);
    packer->batches.count = 0;
    tg_batch_free(&packer->of_ended_trace);
}

struct tg_batch *tg_packer_batch(struct tg_packer *packer, uint64_t position)
{
    bool whole_run = packer->slot->settings.capture == TG_CAPTURE_WHOLE_RUN;
    int32_t window = whole_run ? packer->current_window
                               : tg_position_window(position) - (int32_t)packer->slot->windows.first_window;
    if (window < 0)
        return &packer->of_ended_trace;
    packer->events_in_current_window++;
    for (size_t i = packer->batches.count; i > 0; i--) {
        struct tg_window_batch *open = &packer->batches.items[i - 1];
        if (open->window != window)
            continue;
        if (tg_batch_is_full(&open->batch))
            write_packet(packer, window, &open->batch, false);
        return &open->batch;
    }
    if (packer->batches.count == MOST_OPEN_BATCHES)
        write_batches(packer);
    TG_APPEND(packer->batches, (struct tg_window_batch){.window = window});
    return &TG_LAST(packer->batches).batch;
}

void tg_packer_ship(struct tg_packer *packer, bool final)
{
    write_batches(packer);
    if (!tg_notes_are_empty(&packer->notes) || (final && !packer->ends_with_final))
        write_packet(packer, TG_NONE, &(struct tg_batch){0}, final);
}
