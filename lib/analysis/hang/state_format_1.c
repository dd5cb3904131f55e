#include "analysis/hang/state_format_1.h"

#include <string.h>

/* These structs are frozen, since files have them. */

struct thread_1 {
    int64_t process, thread, silent_for;
    uint32_t first_name, name_count, first_wait, wait_count;
    uint8_t call;
};

struct wait_1 {
    int64_t sequence;
    int32_t peer, tag;
    uint16_t communicator;
    uint8_t kind, call;
};

/* The root and the bytes are stored plus one. */
struct collective_1 {
    uint64_t call : 8, root : 20, bytes : 36;
};

struct comm_1 {
    int64_t silent_for;
    uint32_t number;
    uint64_t id;
    struct tg_members_ref members;
    uint64_t group_hash;
    int64_t entered;
    struct collective_1 history[128];
    int32_t size, comm_rank;
    uint32_t channel_count;
    struct tg_channel channels[16];
};

_Static_assert(sizeof(struct comm_1) == TG_STATE_1_COMM_SIZE, "a struct that format 1 shares has changed");
_Static_assert(sizeof(struct thread_1) == sizeof(struct tg_thread_state) &&
                   sizeof(struct wait_1) == sizeof(struct tg_live_wait),
               "threads and waits are converted in place");
_Static_assert(TG_LIVE_HISTORY == 128 && TG_LIVE_CHANNELS == 16,
               "the ring and the channels are copied as they lie");

static void convert_thread(struct tg_thread_state *thread)
{
    struct thread_1 old;
    memcpy(&old, thread, sizeof old);
    *thread = (struct tg_thread_state){.process = old.process,
                                       .thread = old.thread,
                                       .silent_for = old.silent_for,
                                       .first_name = old.first_name,
                                       .name_count = old.name_count,
                                       .first_wait = old.first_wait,
                                       .wait_count = old.wait_count,
                                       .call = old.call};
}

static void convert_wait(struct tg_live_wait *wait)
{
    struct wait_1 old;
    memcpy(&old, wait, sizeof old);
    *wait = (struct tg_live_wait){.sequence = old.sequence,
                                  .peer = old.peer,
                                  .tag = old.tag,
                                  .communicator = old.communicator,
                                  .call = old.call,
                                  .kind = old.kind};
}

static void convert_comm(const struct comm_1 *old, struct tg_comm_state *comm)
{
    *comm = (struct tg_comm_state){.silent_for = old->silent_for,
                                   .number = old->number,
                                   .live = {.id = old->id,
                                            .members = old->members,
                                            .group_hash = old->group_hash,
                                            .entered = old->entered,
                                            .size = old->size,
                                            .comm_rank = old->comm_rank,
                                            .channel_count = old->channel_count}};
    memcpy(comm->live.channels, old->channels, sizeof old->channels);
    for (size_t i = 0; i < TG_COUNT(old->history); i++)
        comm->live.history[i] = (struct tg_collective){.bytes = (int64_t)old->history[i].bytes - 1,
                                                       .root = (int32_t)old->history[i].root - 1,
                                                       .call = old->history[i].call};
}

void tg_state_convert_format_1(struct tg_rank_state *state)
{
    for (size_t i = 0; i < state->threads.count; i++)
        convert_thread(&state->threads.items[i]);
    for (size_t i = 0; i < state->waits.count; i++)
        convert_wait(&state->waits.items[i]);
    struct comm_1 *old = (struct comm_1 *)state->communicators.items;
    state->communicators.items = tg_allocate(state->communicators.count, sizeof *state->communicators.items);
    for (size_t i = 0; i < state->communicators.count; i++)
        convert_comm(&old[i], &state->communicators.items[i]);
    free(old);
}
