/* The state of an agent, which its files share, and what it keeps on disk for a successor. It is private to
 * lib/agent. */
#ifndef TG_AGENT_STATE_H
#define TG_AGENT_STATE_H

#include "agent/monitor/keeper.h"
#include "agent/receiver.h"
#include "agent/relay/sender.h"
#include "agent/spools.h"

struct tg_agent {
    struct tg_control *control;
    struct tg_packer packer;
    struct tg_folder folder;
    struct tg_spools spools;
    struct tg_keeper keeper;
    struct tg_receiver receiver;
    struct tg_sender sender;
    struct tg_agent_traces traces;

    /* How much of the control block has been turned into notes for the trace. */
    struct tg_noted {
        int64_t closed_windows, window_begin, stopped_at, clock_samples;
        int64_t dropped[TG_DROP_REASON_COUNT];
    } noted;
    int64_t sampled_until; /* The samples up to this time have been packed. */
    uint64_t discarded;    /* The storage of this many bytes of the outbox has been freed. */

    struct tg_checkpoints checkpoints;
    int manifest;
    char *mirror;     /* It is NULL unless the control block lies only in memory. */
    int64_t ended_at; /* A successor uses this for the present time, since it may run much later. */
    bool is_successor, works_for_merge, proxy_is_lost;
    enum {
        TG_NOT_ENTERED,
        TG_ENTERED,
        TG_LEFT,
    } rendezvous;
};

/* Sets an agent up. `manifest` is an open manifest whose lock is held, or -1 if that has failed. */
bool tg_agent_open(struct tg_agent *agent, struct tg_control *control, int manifest);

/* Takes on the state of the last checkpoint. Returns false if there is no valid one. */
bool tg_agent_restore(struct tg_agent *agent);

/* Starts a copy on disk of a control block that lies only in memory, and would vanish in a kill. */
void tg_agent_mirror_control(struct tg_agent *agent);

/* Does what the rank's processes may be waiting for: it repairs the folder, opens their new spools, and
 * prints their messages. */
void tg_agent_attend(struct tg_agent *agent);

/* Notes in the manifest that the rank still lives, and brings the mirror up to date. */
void tg_agent_show_life(struct tg_agent *agent);

#endif
