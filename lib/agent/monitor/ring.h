/* The ring holds a monitored rank's latest events and samples, as the agent has decoded and harvested them,
 * so that a window can be made of steps that are already over. A zeroed ring is empty. */
#ifndef TG_AGENT_MONITOR_RING_H
#define TG_AGENT_MONITOR_RING_H

#include "agent/sampling/harvest.h"

/* Some steps or, if there are none, some time on the rank's own clock. */
struct tg_passage {
    struct tg_interval steps, times;
};

struct tg_ring {
    TG_ARRAY(struct tg_ring_entry) entries; /* The oldest comes first. */
    int64_t first_number;                   /* It counts the entries that have been let go. */
    int64_t turns;
    size_t bytes;
    struct tg_passage lost; /* The ends of its intervals are the first step and time that are whole. */
};

void tg_ring_free(struct tg_ring *ring);

/* Takes the batch. It leaves in its place one that the ring has let go, for its storage, or an empty one. */
void tg_ring_add_events(struct tg_ring *ring, struct tg_batch *batch, size_t limit);

/* Takes the harvest. */
void tg_ring_add_samples(struct tg_ring *ring, struct tg_harvest harvest, size_t limit);

/* Says that summaries have been shipped. The ring keeps what came with the last few such turns. */
static inline void tg_ring_turn(struct tg_ring *ring)
{
    ring->turns++;
}

/* Whether nothing of the passage has been let go. */
bool tg_ring_reaches(const struct tg_ring *ring, struct tg_passage passage);

/* Whether that is likely to hold for a while yet, and on other ranks. */
bool tg_ring_will_reach(const struct tg_ring *ring, struct tg_passage passage);

/* A window that is being copied out of the ring. */
struct tg_ring_window {
    struct tg_passage passage;
    int64_t next_entry;
    struct tg_window_note note; /* Its times are those of the events so far, and 0 while there are none. */
};

/* Writes the window's share of the entries that it has not seen yet. */
void tg_ring_copy(const struct tg_ring *ring, struct tg_ring_window *window, struct tg_packer *packer);

#endif
