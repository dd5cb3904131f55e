/* Collects a rank's events into batches, one for each window, and writes them to the outbox as packets. */
#ifndef TG_AGENT_PACKER_H
#define TG_AGENT_PACKER_H

#include "record/slot.h"
#include "store/packet.h"

struct tg_window_batch {
    int32_t window;
    struct tg_batch batch;
};

struct tg_packer {
    struct tg_slot *slot;
    int outbox;
    uint64_t trace_id;
    int32_t current_window; /* when the whole run is recorded, every event goes into this one */
    struct tg_notes notes;  /* travel with the next packet */

    TG_ARRAY(struct tg_window_batch) batches;
    struct tg_bytes packet;
    int64_t packet_count;
    int64_t events_in_current_window;
    bool ends_with_final, has_failed;
    struct tg_batch of_ended_trace; /* takes events that come too late for theirs */
    TG_ARRAY(struct tg_device_note) devices;
    struct tg_names thread_names;
    struct tg_map name_of_track; /* a name's id, times two, plus one if the program chose it */
};

bool tg_packer_open(struct tg_packer *packer, struct tg_slot *slot);

/* Later packets belong to the slot's present trace. All earlier ones must have been shipped. */
void tg_packer_begin_trace(struct tg_packer *packer);

/* The batch for one more event at this position. Valid until the next call. */
struct tg_batch *tg_packer_batch(struct tg_packer *packer, uint64_t position);

void tg_packer_name_thread(struct tg_packer *packer, int64_t process, int64_t thread, const char *name,
                           bool chosen);

/* Writes all that it holds. `final` marks the end of the rank's packets, as far as is known. */
void tg_packer_ship(struct tg_packer *packer, bool final);

#endif
