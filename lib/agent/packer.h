/* Collects a rank's events into batches, one for each window, and writes them to the outbox as packets. */
#ifndef TG_AGENT_PACKER_H
#define TG_AGENT_PACKER_H

#include "agent/checkpoint.h"
#include "runtime/control/control.h"
#include "store/packet.h"

struct tg_window_batch {
    int32_t window;
    struct tg_batch batch;
};

struct tg_packer {
    struct tg_control *control;
    int outbox;
    /* Called when all that was read from the spools is in the outbox, and before anybody learns of that. */
    void (*on_shipped)(void *context);
    void *context;
    bool has_news;         /* since that call */
    bool is_wary;          /* the spools lay on a disk with no agent, and may be damaged */
    int64_t latest_end;    /* of the events of a wary packer */
    struct tg_notes notes; /* travel with the next packet */

    struct tg_packer_progress {
        uint64_t trace_id, outbox_size;
        int64_t packet_count, events_in_current_window;
        int32_t current_window; /* when the whole run is recorded, every event goes into this one */
        bool ends_with_final, has_failed;
    } progress;

    TG_ARRAY(struct tg_window_batch) batches;
    struct tg_batch spare; /* empty, but with the storage of an earlier one */
    struct tg_bytes packet;
    struct tg_batch of_ended_trace; /* takes events that come too late for theirs */
    TG_ARRAY(struct tg_device_note) devices;
    struct tg_names thread_names;
    struct tg_map name_of_track; /* a name's id, times two, plus one if the program chose it */
};

/* Within four years, as all times of one job are. */
static inline bool tg_is_near(int64_t time, int64_t other)
{
    return (uint64_t)time - (uint64_t)other + (UINT64_C(1) << 57) < UINT64_C(1) << 58;
}

/* Returns the revision of the schema that the rank's trace and packets have. */
static inline int tg_trace_revision(const struct tg_control *control)
{
    return control->setup.revision != 0 ? control->setup.revision : TG_REVISION;
}

bool tg_packer_open(struct tg_packer *packer, struct tg_control *control);

/* Just after shipping. */
void tg_packer_save(const struct tg_packer *packer, struct tg_bytes *out);
void tg_packer_restore(struct tg_packer *packer, struct tg_unread *saved);

/* Later packets belong to the control block's present trace. All earlier ones must have been shipped. */
void tg_packer_begin_trace(struct tg_packer *packer);

/* The batch for one more event at this position. Valid until the next call. */
struct tg_batch *tg_packer_batch(struct tg_packer *packer, uint64_t window_step);

void tg_packer_name_thread(struct tg_packer *packer, int64_t process, int64_t thread, const char *name,
                           bool chosen);

/* Writes all that it holds. `final` marks the end of the rank's packets, as far as is known. */
void tg_packer_ship(struct tg_packer *packer, bool final);

#endif
