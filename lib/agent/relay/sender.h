/* A rank's side of the relay (folder.h). It puts the outbox's packets into the folder when a window closes,
 * and follows rank 0's receipts.
 *
 * Launches by torchrun have no id of their own, so the trace at the output's path may be an earlier run's.
 * The rank therefore joins only a trace that is being written, and that has no other run of this rank. */
#ifndef TG_AGENT_RELAY_SENDER_H
#define TG_AGENT_RELAY_SENDER_H

#include "agent/packer.h"
#include "agent/trace.h"

/* It must be zeroed before its first use. */
struct tg_sender {
    uint64_t trace_id; /* This trace's packets are being delivered, */
    int64_t began_at;  /* and have been since this time. */
    int64_t look_at, pause;
    int64_t credit_at; /* Each delivery moves this on by the job's interval. */

    /* These describe the latest delivery. */
    struct tg_path part; /* It is empty once the receipt has come. */
    uint64_t end;
    int64_t packets, flushes, milestone;
    struct tg_path sign; /* It is empty unless the program waits for the receipt of a flush. */
    bool has_complained;
};

/* Does what is due, and never waits for rank 0. Returns the time at which to call again, or INT64_MAX. */
int64_t tg_sender_serve(struct tg_sender *sender, const struct tg_packer *packer,
                        const struct tg_agent_traces *traces);

/* Takes back a part that has no receipt, and any sign, when the gather or the fallback takes over. */
void tg_sender_stop(struct tg_sender *sender);

#endif
