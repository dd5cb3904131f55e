/* Collects a rank's events in batches, one for each window, and writes those to the outbox as packets.
 *
 * A full batch is written at once. To ship is to write all the others too, to save a checkpoint, and only
 * then to publish the outbox's new size. So nothing reaches the gather that a successor would pack again. */
#ifndef TG_AGENT_PACKER_H
#define TG_AGENT_PACKER_H

#include "agent/checkpoint.h"
#include "agent/stacks/frames.h"
#include "runtime/control/control.h"
#include "store/packet.h"

struct tg_window_batch {
    int32_t window;
    bool is_for_old_ranges;
    struct tg_batch batch;
};

struct tg_packer {
    struct tg_control *control;
    int outbox;
    /* This saves the checkpoint. It is called when all that was read from the spools is in the outbox. */
    void (*on_shipped)(void *context);
    void *context;
    /* If this is set, it gets each batch of events in place of the outbox. It may leave another batch in its
     * place, for the storage. */
    void (*divert)(void *diverted_to, struct tg_batch *batch);
    void *diverted_to;
    int64_t summary_batches; /* It counts those that this process has written. */
    bool has_news;           /* Something has changed since that call. */
    bool is_wary;            /* The spools have lain on a disk with no agent, and may be damaged. */
    int64_t latest_end;      /* A wary packer notes here when its latest event ends. */
    struct tg_notes notes;   /* These travel with the next packet. */

    struct tg_packer_progress {
        uint64_t trace_id, outbox_size;
        int64_t packet_count, events_in_current_window;
        int32_t current_window; /* When the whole run is recorded, every event goes into this one. */
        bool ends_with_final, has_failed;
    } progress;

    TG_ARRAY(struct tg_window_batch) batches;
    struct tg_batch spare; /* It is empty, but has the storage of an earlier batch. */
    struct tg_bytes packet;
    /* The samples that have not been written, and the frames that are new to the trace. */
    struct tg_batch sampled;
    struct tg_known_frames frames;
    /* An age is a fixed number of events. A range is old if it began before the previous age. */
    size_t events_in_age;
    int64_t age_began, old_before;
    struct tg_batch of_ended_trace; /* It swallows events that come after their trace has ended. */
    struct tg_bytes devices;        /* These notes are repeated in each of the rank's traces. */
    struct tg_names thread_names;
    struct tg_map name_of_track; /* Each value is a name's id times two, plus one if the program chose it. */
    struct tg_map ended_tracks;  /* This is a set of the keys whose threads have ended. */
    struct tg_names read_files;  /* The events of the files at these paths have not been shipped yet. */
};

/* Whether two times are within four years of each other, as all those of one job are. */
static inline bool tg_is_near(int64_t time, int64_t other)
{
    return (uint64_t)time - (uint64_t)other + (UINT64_C(1) << 57) < UINT64_C(1) << 58;
}

bool tg_packer_open(struct tg_packer *packer, struct tg_control *control);

/* These put the packer into a checkpoint, just after shipping, and take it out. */
void tg_packer_save(const struct tg_packer *packer, struct tg_bytes *out);
void tg_packer_restore(struct tg_packer *packer, struct tg_unread *saved);

/* Makes later packets belong to the control block's present trace. All earlier ones must have been
 * shipped. */
void tg_packer_begin_trace(struct tg_packer *packer);

/* Returns the batch for one more event at this window_step. It is valid until the next call. */
struct tg_batch *tg_packer_batch(struct tg_packer *packer, uint64_t window_step);

/* The same for a range that began at `start`. Old ranges get batches of their own: a reader must load a batch
 * at its earliest start, and would hold it until it reached the rest. */
struct tg_batch *tg_packer_batch_of_range(struct tg_packer *packer, uint64_t window_step, int64_t start);

/* Notes a GPU, unless another process of the rank has told of the same. */
void tg_packer_add_device(struct tg_packer *packer, const struct tg_device_note *note);

/* A name that the program has `chosen` is never replaced by one that the system gives. */
void tg_packer_name_thread(struct tg_packer *packer, int64_t process, int64_t thread, const char *name,
                           bool chosen);

/* Lets the packer forget the thread's name, once the thread's events are written. */
void tg_packer_end_thread(struct tg_packer *packer, int64_t process, int64_t thread);

/* Deletes a file whose events the packer has got, as soon as no successor would need it. */
void tg_packer_delete_when_shipped(struct tg_packer *packer, const char *path);

/* Writes a batch that has not come from the spools, and frees it. */
void tg_packer_write(struct tg_packer *packer, int32_t window, struct tg_batch *batch);

/* Writes `sampled` as a batch that belongs to no window, unless it is empty. */
void tg_packer_write_sampled(struct tg_packer *packer);

/* Ships all that the packer holds. `final` marks the end of the rank's packets, as far as is known. */
void tg_packer_ship(struct tg_packer *packer, bool final);

#endif
