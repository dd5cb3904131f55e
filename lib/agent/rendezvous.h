/* The rendezvous learns whether all of this node's ranks are traced. A program may start its profile on some
 * ranks only, and MPI would then wait for the others for ever, or fail the job when they end.
 *
 * Each rank's agent appends a byte to one file in /dev/shm when it arrives, and another if it gives up. The
 * first bytes, one for each rank, decide. So all ranks get the same answer. */
#ifndef TG_AGENT_RENDEZVOUS_H
#define TG_AGENT_RENDEZVOUS_H

#include "runtime/control/control.h"

/* It must be zeroed before its first use. */
struct tg_rendezvous {
    struct tg_path path;
    int file;
    int64_t deadline; /* It is 0 while the rank can wait. */
};

/* Answers for this rank, and settles the control block's state once it can. It never waits. */
void tg_rendezvous_follow(struct tg_rendezvous *rendezvous, struct tg_control *control);

#endif
