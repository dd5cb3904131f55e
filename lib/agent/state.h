/* What the parts of the agent share. Private to lib/agent. */
#ifndef TG_AGENT_STATE_H
#define TG_AGENT_STATE_H

#include "agent/receiver.h"
#include "agent/rendezvous.h"
#include "agent/spools.h"

/* One of the traces that this rank has recorded for. There is one, unless profiles name several. */
struct tg_agent_trace {
    struct tg_launch launch; /* with the trace's id for the job's */
    char *path;
    uint64_t first, end; /* its packets in the outbox */
    bool discarded;
};

struct tg_agent {
    struct tg_control *control;
    struct tg_packer packer;
    struct tg_spools spools;
    struct tg_receiver receiver;
    struct tg_rendezvous rendezvous;
    TG_ARRAY(struct tg_agent_trace) traces;

    /* How far each thing in the control block has been noted. */
    struct {
        int64_t closed_windows, window_begin, stopped_at, clock_samples;
        int64_t dropped[TG_DROP_REASON_COUNT];
    } noted;
    uint64_t discarded; /* of the outbox */

    struct tg_checkpoints checkpoints;
    int manifest;
    char *mirror;     /* or NULL */
    int64_t ended_at; /* for a successor, whose clock says nothing of the job */
    bool is_successor, works_for_merge, proxy_is_lost;
};

/* agent.c */
void tg_agent_begin_trace(struct tg_agent *agent);
void tg_agent_pack(struct tg_agent *agent, bool final);

/* state.c. The first takes a manifest whose lock is held, or -1. */
bool tg_agent_open(struct tg_agent *agent, struct tg_control *control, int manifest);
bool tg_agent_restore(struct tg_agent *agent);

/* Keeps a copy on disk of a control page that would vanish with its owner. */
void tg_agent_mirror_control(struct tg_agent *agent);
void tg_agent_show_life(struct tg_agent *agent);

/* guards.c */
void tg_agent_follow_proxy(struct tg_agent *agent);

/* Lets the launcher end even if this process hangs in a file system. */
void tg_agent_guard_launcher(struct tg_control *control);

/* ending.c. Leaves beside the traces what the gather did not commit, and removes the control block's folder.
 * False if something has to stay there. */
bool tg_agent_end(struct tg_agent *agent);

#endif
