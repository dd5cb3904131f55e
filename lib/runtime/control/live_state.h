/* The live state: where each thread and each communicator of a rank is right now, in a window or not. `hang`
 * diagnoses a job from it.
 *
 *     struct tg_live_state, a part of the control block
 *       first_page       one entry for each thread: its open ranges, its MPI call, and what that waits for.
 *                        Further pages are in a file (live_threads.h)
 *       communicators[]  one entry for each MPI or NCCL communicator: its latest collectives
 *       peers[]          the number of MPI messages posted to and from each rank
 *
 * A process claims an entry by writing its pid in the table of owners, and then overwrites the entry in
 * place. The agent's watchdog reads with no lock. It may see an entry that is half written, which does no
 * harm: only an entry that stands still matters. */
#ifndef TG_RUNTIME_CONTROL_LIVE_STATE_H
#define TG_RUNTIME_CONTROL_LIVE_STATE_H

#include <stdatomic.h>
#include <sys/types.h>

#include "runtime/control/call_names.h"
#include "runtime/control/spool_format.h"

/* What does not fit within these limits is still traced, but `hang` cannot see it. */
enum {
    TG_LIVE_PAGE_THREADS = 96,
    TG_LIVE_PAGES = 1024,
    TG_LIVE_THREADS = TG_LIVE_PAGES * TG_LIVE_PAGE_THREADS,
    TG_LIVE_COMMS = 256,
    TG_NO_LIVE_COMM = 0, /* Communicators that got no entry share this one, which nobody reads. */
    TG_LIVE_NAME_SIZE = 96,
    TG_LIVE_RANGES = 32,
    TG_LIVE_SPANS = 4,
    TG_LIVE_WAITS = 64,
    TG_LIVE_HISTORY = 128,
    TG_LIVE_CHANNELS = 16,
    TG_LIVE_PEERS = 16384,
};

_Static_assert(TG_LIVE_WAITS <= UINT8_MAX, "a thread counts its waits in 8 bits");
_Static_assert(TG_LIVE_COMMS - 1 <= UINT16_MAX, "a wait names its communicator in 16 bits");
_Static_assert(TG_OPERATION_KIND_COUNT - 1 <= UINT8_MAX, "a wait holds its kind in 8 bits");

/* An operation that a call waits for. */
struct tg_live_wait {
    /* A collective has its number among those that its communicator has entered. A non-blocking message has
     * its peer's count in `peers` from when it was posted. A blocking message has TG_NONE. */
    int64_t sequence;
    int32_t peer, tag;     /* They are TG_NONE for a wildcard, and for a collective. */
    uint16_t communicator; /* This is an index of `communicators`. */
    uint16_t call;         /* This call posted the operation. */
    uint8_t kind;
};

/* A span is a range that has a start and an end in place of a push and a pop, and so need not nest. */
struct tg_live_span {
    _Atomic uint64_t id; /* It is 0 once the span has ended. */
    uint32_t depth;      /* This many ranges were open when the span began. */
    char name[TG_LIVE_NAME_SIZE];
};

struct tg_live_thread {
    uint64_t moves; /* It rises with all that the thread does, except a poll that finds nothing. */
    uint64_t polls; /* It rises with each poll that finds nothing. */
    int64_t thread;
    uint32_t depth;        /* It counts the open ranges, and may exceed TG_LIVE_RANGES. */
    uint16_t call;         /* The thread is inside this call. */
    uint16_t polling_call; /* This was the thread's last call, if that was a poll that found nothing. */
    uint8_t wait_count;    /* The waits are those of `call`, or else of `polling_call`. */
    struct tg_live_wait waits[TG_LIVE_WAITS];
    char ranges[TG_LIVE_RANGES][TG_LIVE_NAME_SIZE];
    struct tg_live_span spans[TG_LIVE_SPANS];
};

/* What the members of a collective must agree on. The bytes and the root are TG_NONE if they may differ. */
struct tg_collective {
    int64_t bytes;
    int32_t root;
    uint16_t call;
};

/* The messages posted so far. Only differences between these counts matter, so they may wrap. */
struct tg_traffic {
    uint32_t sent, received;
};

struct tg_live_comm {
    uint64_t id;
    struct tg_members_ref members;
    uint64_t group_hash; /* It tells the two groups of an intercommunicator apart, and is otherwise 0. */
    int64_t entered;     /* It counts the collectives so far, with those that create communicators. */
    struct tg_collective history[TG_LIVE_HISTORY]; /* This is a ring, indexed by sequence number. */

    /* The rest is for NCCL. Its calls return at once, so only counts can show who waits for whom. */
    int32_t size, comm_rank; /* The size is 0 while both are unknown. */
    uint32_t channel_count;  /* A count above TG_LIVE_CHANNELS says that some peers are missing. */
    struct tg_channel {
        int32_t peer; /* This is a rank in the communicator. */
        struct tg_traffic traffic;
    } channels[TG_LIVE_CHANNELS];
};

struct tg_live_page {
    _Atomic pid_t owners[TG_LIVE_PAGE_THREADS]; /* A free entry has 0. */
    struct tg_live_thread threads[TG_LIVE_PAGE_THREADS];
};

struct tg_live_state {
    struct tg_live_page first_page;
    _Atomic uint32_t added_pages;
    /* These got no entry. A thread counts until it ends, and a communicator for good. */
    _Atomic uint32_t unseen_threads, unseen_comms;
    _Atomic pid_t comm_owners[TG_LIVE_COMMS]; /* A free entry has 0. */
    struct tg_live_comm communicators[TG_LIVE_COMMS];
    struct tg_traffic peers[TG_LIVE_PEERS]; /* The index is a rank of the job. */
};

/* Adds a collective to the communicator's history. */
static inline void tg_live_comm_enter(struct tg_live_comm *live, int64_t sequence, enum tg_call_name call,
                                      int root, int64_t bytes)
{
    live->history[(uint64_t)sequence % TG_LIVE_HISTORY] = (struct tg_collective){bytes, root, call};
    live->entered = sequence + 1;
}

/* Writes `self` into an entry of a table of owners. Returns its index, or TG_NONE if all are taken. */
int tg_live_claim(_Atomic pid_t *owners, int first, int count, pid_t self);

/* Claims an entry of `communicators`. Returns its index, or TG_NO_LIVE_COMM if all are taken. */
uint16_t tg_live_claim_comm(struct tg_live_state *live_state, uint64_t id);

/* Copies this process's communicators and message counts to a new control block. The indices stay the same,
 * because the wrappers hold them. */
void tg_live_move_own_comms(struct tg_live_state *from, struct tg_live_state *to);

#endif
