#include "agent/monitor/ring.h"

#include <string.h>

enum {
    KEPT_TURNS = 12
};

/* An entry has either events or samples. */
struct tg_ring_entry {
    struct tg_batch batch;
    struct tg_harvest harvest;
    int64_t turn;
    size_t bytes;
};

#define BYTES_OF(array) ((array).capacity * sizeof *(array).items)

static void let_go_of_oldest(struct tg_ring *ring, struct tg_batch *spare)
{
    struct tg_ring_entry oldest = ring->entries.items[0];
    memmove(ring->entries.items, ring->entries.items + 1, --ring->entries.count * sizeof oldest);
    ring->first_number++;
    ring->bytes -= oldest.bytes;
    tg_harvest_free(&oldest.harvest);
    if (oldest.batch.events.count == 0)
        return;
    const struct tg_event *last = &TG_LAST(oldest.batch.events);
    ring->lost.steps.end = TG_MAX(ring->lost.steps.end, last->step + 1);
    ring->lost.times.end = TG_MAX(ring->lost.times.end, last->start + 1);
    tg_batch_free(spare);
    *spare = oldest.batch;
}

void tg_ring_free(struct tg_ring *ring)
{
    for (size_t i = 0; i < ring->entries.count; i++) {
        tg_batch_free(&ring->entries.items[i].batch);
        tg_harvest_free(&ring->entries.items[i].harvest);
    }
    free(ring->entries.items);
}

static void add(struct tg_ring *ring, struct tg_ring_entry entry, size_t limit, struct tg_batch *spare)
{
    entry.turn = ring->turns;
    while (ring->entries.count > 0 &&
           (ring->bytes + entry.bytes > limit || ring->entries.items->turn + KEPT_TURNS <= ring->turns))
        let_go_of_oldest(ring, spare);
    ring->bytes += entry.bytes;
    TG_APPEND(ring->entries, entry);
}

void tg_ring_add_events(struct tg_ring *ring, struct tg_batch *batch, size_t limit)
{
    /* A small batch may have got the storage of a large one. */
    if (batch->events.count < batch->events.capacity / 4) {
        TG_TRIM(batch->events);
        TG_TRIM(batch->operations);
    }
    struct tg_ring_entry entry = {
        *batch, .bytes = sizeof entry + BYTES_OF(batch->events) + BYTES_OF(batch->operations) +
                         BYTES_OF(batch->args) + BYTES_OF(batch->members) + 4 * batch->strings.text.capacity};
    *batch = (struct tg_batch){0};
    add(ring, entry, limit, batch);
}

void tg_ring_add_samples(struct tg_ring *ring, struct tg_harvest harvest, size_t limit)
{
    struct tg_batch spare = {0};
    add(ring,
        (struct tg_ring_entry){.harvest = harvest,
                               .bytes = sizeof(struct tg_ring_entry) + tg_harvest_size(&harvest)},
        limit, &spare);
    tg_batch_free(&spare);
}

static bool has_steps(struct tg_passage passage)
{
    return passage.steps.end > passage.steps.first;
}

bool tg_ring_reaches(const struct tg_ring *ring, struct tg_passage passage)
{
    return has_steps(passage) ? passage.steps.first >= ring->lost.steps.end
                              : passage.times.first >= ring->lost.times.end;
}

bool tg_ring_will_reach(const struct tg_ring *ring, struct tg_passage passage)
{
    passage.steps.first -= (passage.steps.end - passage.steps.first) / 2;
    passage.times.first -= (passage.times.end - passage.times.first) / 2;
    return ring->lost.times.end == 0 || tg_ring_reaches(ring, passage);
}

static bool holds(struct tg_passage passage, const struct tg_event *event)
{
    return has_steps(passage) ? event->step >= passage.steps.first && event->step < passage.steps.end
                              : event->start >= passage.times.first && event->start < passage.times.end;
}

static void copy_events(const struct tg_batch *from, struct tg_ring_window *window, struct tg_packer *packer)
{
    struct tg_batch batch = {0};
    for (const struct tg_event *event = from->events.items; event < from->events.items + from->events.count;
         event++) {
        if (!holds(window->passage, event))
            continue;
        tg_batch_copy_event(&batch, from, event);
        struct tg_window_note *note = &window->note;
        note->begin = note->begin ? TG_MIN(note->begin, event->start) : event->start;
        note->end = TG_MAX(note->end, tg_event_end(event));
    }
    if (batch.events.count > 0)
        tg_packer_write(packer, window->note.window, &batch);
}

void tg_ring_copy(const struct tg_ring *ring, struct tg_ring_window *window, struct tg_packer *packer)
{
    size_t first = (size_t)TG_MAX(window->next_entry - ring->first_number, 0);
    for (size_t i = first; i < ring->entries.count; i++)
        if (ring->entries.items[i].batch.events.count > 0)
            copy_events(&ring->entries.items[i].batch, window, packer);
    /* Stacks get their names only now, which most of them never need. */
    struct tg_harvest harvest = {0};
    for (size_t i = first; window->note.begin && i < ring->entries.count; i++)
        tg_harvest_copy(&harvest, &ring->entries.items[i].harvest,
                        (struct tg_interval){window->note.begin, window->note.end});
    tg_packer_write_sampled(packer);
    tg_harvest_pack(&harvest, packer);
    tg_packer_write_sampled(packer);
    tg_harvest_free(&harvest);
    window->next_entry = ring->first_number + (int64_t)ring->entries.count;
}
