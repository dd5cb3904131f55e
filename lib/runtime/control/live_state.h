/* Boards: where each thread of a rank is right now, in windows and outside them. They are part of the control
 * block. Their owners overwrite them in place, and the watchdog reads them with no lock: what matters is a
 * board that stands still. */
#ifndef TG_RUNTIME_CONTROL_LIVE_STATE_H
#define TG_RUNTIME_CONTROL_LIVE_STATE_H

#include <stdatomic.h>
#include <sys/types.h>

#include "runtime/control/call_names.h"
#include "runtime/control/spool_format.h"

enum {
    TG_LIVE_THREADS = 96,
    TG_LIVE_COMMS = 256,
    TG_NO_LIVE_COMM = 0, /* the one that is never used */
    TG_LIVE_NAME_SIZE = 96,
    TG_LIVE_RANGES = 32,
    TG_LIVE_SPANS = 4,
    TG_LIVE_WAITS = 64,
    TG_LIVE_HISTORY = 128,
    TG_LIVE_CHANNELS = 16,
    TG_LIVE_PEERS = 16384,
};

/* An operation that a call waits for. */
struct tg_live_wait {
    int64_t sequence;  /* a collective's, among those of its communicator; for a request's message, its peer's
                      count in `peers` */
    int32_t peer, tag; /* a message's; TG_NONE for a wildcard */
    uint16_t communicator; /* its board */
    uint16_t call;         /* that posted it */
    uint8_t kind;
};

struct tg_live_span {
    _Atomic uint64_t id; /* 0 once it has ended */
    uint32_t depth;      /* of the thread's ranges when it began */
    char name[TG_LIVE_NAME_SIZE];
};

struct tg_live_thread {
    uint64_t moves; /* rises with all that the thread does, except a poll that finds nothing */
    uint64_t polls; /* rises with those */
    int64_t thread;
    uint32_t depth;
    uint16_t call, polling_call; /* the one that it is in, and the last that found nothing */
    uint8_t wait_count;          /* of either */
    struct tg_live_wait waits[TG_LIVE_WAITS];
    char ranges[TG_LIVE_RANGES][TG_LIVE_NAME_SIZE];
    struct tg_live_span spans[TG_LIVE_SPANS];
};

/* What every member must pass alike. The bytes and the root are TG_NONE where they may differ. */
struct tg_collective {
    int64_t bytes;
    int32_t root;
    uint16_t call;
};

/* Messages posted so far. Only differences count, so they may wrap. */
struct tg_traffic {
    uint32_t sent, received;
};

struct tg_live_comm {
    uint64_t id;
    struct tg_members_ref members;
    uint64_t group_hash; /* equal within each group of an intercommunicator; otherwise 0 */
    int64_t entered;     /* collectives so far */
    struct tg_collective history[TG_LIVE_HISTORY];

    /* NCCL only, whose calls return at once. The size is 0 while it is unknown. */
    int32_t size, comm_rank;
    uint32_t channel_count;
    struct tg_channel {
        int32_t peer;
        struct tg_traffic traffic;
    } channels[TG_LIVE_CHANNELS];
};

struct tg_live_state {
    _Atomic pid_t thread_owners[TG_LIVE_THREADS], comm_owners[TG_LIVE_COMMS]; /* 0 for a free board */
    struct tg_live_thread threads[TG_LIVE_THREADS];
    struct tg_live_comm communicators[TG_LIVE_COMMS];
    struct tg_traffic peers[TG_LIVE_PEERS]; /* MPI's, by rank of the job */
};

static inline void tg_live_comm_enter(struct tg_live_comm *live, int64_t sequence, enum tg_call_name call,
                                      int root, int64_t bytes)
{
    live->history[(uint64_t)sequence % TG_LIVE_HISTORY] = (struct tg_collective){bytes, root, call};
    live->entered = sequence + 1;
}

/* An empty board for the calling process, or TG_NONE if all are taken. */
int tg_live_claim_thread(struct tg_live_state *live_state);

/* The same, but TG_NO_LIVE_COMM. */
uint16_t tg_live_claim_comm(struct tg_live_state *live_state, uint64_t id);

/* After an exec, frees what the process had before. */
void tg_live_release_own(struct tg_live_state *live_state);

/* To a new control block, under the same numbers. */
void tg_live_move_own_comms(struct tg_live_state *from, struct tg_live_state *to);

#endif
