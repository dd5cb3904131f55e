/* Learns whether all of this node's ranks are traced. A program may start its profile on some ranks only, and
 * MPI would then wait for the others for ever, or fail the job when they end. */
#ifndef TG_AGENT_RENDEZVOUS_H
#define TG_AGENT_RENDEZVOUS_H

#include "runtime/control/control.h"

/* Zeroed before its first use. */
struct tg_rendezvous {
    struct tg_path path;
    int file;
    int64_t deadline; /* It is 0 while the rank can wait. */
};

/* Answers for this rank, and settles the control block's `roll` once it can. Never waits. */
void tg_rendezvous_follow(struct tg_rendezvous *rendezvous, struct tg_control *control);

#endif
