#include "runtime/control/live_state.h"

#include <string.h>
#include <unistd.h>

#include "core/liveness.h"

/* A process frees no entry when it ends. So if none is free, a second pass takes one whose owner is gone. */
int tg_live_claim(_Atomic pid_t *owners, int first, int count, pid_t self)
{
    pid_t alive = self;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = first; i < count; i++) {
            pid_t owner = owners[i];
            if (pass == 1 && owner != alive && owner != self && tg_process_exists(owner))
                alive = owner;
            if ((owner == 0 || (pass == 1 && owner != alive && owner != self)) &&
                atomic_compare_exchange_strong(&owners[i], &owner, self))
                return i;
        }
    }
    return TG_NONE;
}

uint16_t tg_live_claim_comm(struct tg_live_state *live_state, uint64_t id)
{
    int index = tg_live_claim(live_state->comm_owners, TG_NO_LIVE_COMM + 1, TG_LIVE_COMMS, getpid());
    if (index == TG_NONE) {
        live_state->unseen_comms++;
        return TG_NO_LIVE_COMM;
    }
    live_state->communicators[index] = (struct tg_live_comm){.id = id};
    return (uint16_t)index;
}

void tg_live_move_own_comms(struct tg_live_state *from, struct tg_live_state *to)
{
    pid_t self = getpid();
    for (int i = 0; i < TG_LIVE_COMMS; i++) {
        if (from->comm_owners[i] == self) {
            to->communicators[i] = from->communicators[i];
            to->comm_owners[i] = self;
        }
    }
    to->unseen_comms = from->unseen_comms;
    memcpy(to->peers, from->peers, sizeof to->peers);
}
