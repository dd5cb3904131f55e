#include "runtime/control/live_state.h"

#include <string.h>
#include <unistd.h>

#include "core/liveness.h"

/* A process frees no entry when it ends. So if none is free, a second pass takes one whose owner is gone. */
static int claim(_Atomic pid_t *owners, int first, int count)
{
    pid_t self = getpid();
    for (int pass = 0; pass < 2; pass++) {
        for (int i = first; i < count; i++) {
            pid_t owner = owners[i];
            if ((owner == 0 || (pass == 1 && owner != self && !tg_process_exists(owner))) &&
                atomic_compare_exchange_strong(&owners[i], &owner, self))
                return i;
        }
    }
    return TG_NONE;
}

int tg_live_claim_thread(struct tg_live_state *live_state)
{
    int index = claim(live_state->thread_owners, 0, TG_LIVE_THREADS);
    if (index == TG_NONE)
        return index;
    struct tg_live_thread *live = &live_state->threads[index];
    live->depth = live->wait_count = live->call = live->polling_call = 0;
    live->moves++;
    for (int i = 0; i < TG_LIVE_SPANS; i++)
        live->spans[i].id = 0;
    return index;
}

uint16_t tg_live_claim_comm(struct tg_live_state *live_state, uint64_t id)
{
    int index = claim(live_state->comm_owners, TG_NO_LIVE_COMM + 1, TG_LIVE_COMMS);
    if (index == TG_NONE)
        return TG_NO_LIVE_COMM;
    live_state->communicators[index] = (struct tg_live_comm){.id = id};
    return (uint16_t)index;
}

static void release(_Atomic pid_t *owners, int count)
{
    pid_t self = getpid();
    for (int i = 0; i < count; i++)
        if (owners[i] == self)
            owners[i] = 0;
}

void tg_live_release_own(struct tg_live_state *live_state)
{
    release(live_state->thread_owners, TG_LIVE_THREADS);
    release(live_state->comm_owners, TG_LIVE_COMMS);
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
    memcpy(to->peers, from->peers, sizeof to->peers);
}
