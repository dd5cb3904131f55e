/* Learns whether all of this node's ranks are traced. A program may start its profile on some ranks only, and
 * MPI would then wait for the others for ever, or fail the job when they end. */
#ifndef TG_AGENT_ROLL_CALL_H
#define TG_AGENT_ROLL_CALL_H

#include "record/slot.h"

/* Zeroed before its first use. */
struct tg_roll_call {
    struct tg_path path;
    int file;
};

/* Answers for this rank, and settles the slot's `roll` once it can. Never waits. */
void tg_roll_call_follow(struct tg_roll_call *call, struct tg_slot *slot);

#endif
