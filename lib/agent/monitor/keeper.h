/* The keeper decides what the trace gets of a monitored rank. Every rank's agent has one.
 *
 *     decoded events --+--> summariser.h --> a summary of every step ---------------+--> the packer
 *     harvests --------+--> ring.h --------> the windows that are ordered (orders.h) +
 *
 * Its state is in no checkpoint. So a successor lacks the ring, and the steps that were not yet summarised.
 */
#ifndef TG_AGENT_MONITOR_KEEPER_H
#define TG_AGENT_MONITOR_KEEPER_H

#include "agent/monitor/orders.h"
#include "agent/monitor/summariser.h"

struct tg_keeper {
    struct tg_packer *packer; /* It is NULL unless the rank is monitored. */
    struct tg_summariser summariser;
    struct tg_ring ring;
    int64_t turned_at;

    bool has_window, awaits_gpu, closes_window;
    struct tg_ring_window window;
    int64_t ended_at; /* The window's last step was first seen to be over at this time, or it is 0. */
};

/* Makes the packer give its events to the keeper, if the settings say so. `not_before` is as in summariser.h.
 */
void tg_keeper_begin(struct tg_keeper *keeper, struct tg_packer *packer, int64_t not_before);

/* Returns whether the spools should be drained now, and tg_keeper_keep called. The spools must not be drained
 * without a call of this just before. */
bool tg_keeper_is_due(struct tg_keeper *keeper, int64_t now);

/* Returns when to ask that again, unless the doorbell rings before. */
int64_t tg_keeper_next_look(const struct tg_keeper *keeper, int64_t now);

/* Gives the packer the summaries and the window's events, up to `now`. */
void tg_keeper_keep(struct tg_keeper *keeper, int64_t now, bool is_final);

static inline int32_t tg_keeper_next_window(const struct tg_keeper *keeper)
{
    return keeper->packer->progress.current_window + (keeper->has_window ? 1 : 0);
}

/* Returns the time between two shipments of a rank's summaries, unless its steps are long. */
int64_t tg_summary_interval(int world_size);

#endif
