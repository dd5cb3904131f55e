/* Boards: where each thread of a rank is right now, in windows and outside them. They are part of the slot.
 * Their owners overwrite them in place, and the watchdog reads them with no lock: what matters is a board
 * that stands still. */
#ifndef TG_RECORD_BOARD_H
#define TG_RECORD_BOARD_H

#include <stdatomic.h>
#include <sys/types.h>

#include "record/call_names.h"
#include "record/spool_format.h"

enum {
    TG_THREAD_BOARDS = 96,
    TG_COMM_BOARDS = 256,
    TG_NO_COMM_BOARD = 0, /* the one that is never used */
    TG_BOARD_NAME_SIZE = 96,
    TG_BOARD_RANGES = 32,
    TG_BOARD_SPANS = 4,
    TG_BOARD_WAITS = 64,
    TG_BOARD_HISTORY = 128,
    TG_BOARD_CHANNELS = 16,
    TG_BOARD_PEERS = 16384,
};

/* An operation that a call waits for. */
struct tg_wait {
    int64_t turn;      /* a collective's, among those of its communicator; for a request's message, its peer's
                          count in `peers` */
    int32_t peer, tag; /* a message's; TG_NONE for a wildcard */
    uint16_t communicator; /* its board */
    uint8_t kind;
    uint8_t call; /* that posted it */
};

struct tg_span_board {
    _Atomic uint64_t id; /* 0 once it has ended */
    uint32_t depth;      /* of the thread's ranges when it began */
    char name[TG_BOARD_NAME_SIZE];
};

struct tg_thread_board {
    uint64_t moves; /* rises with all that the thread does, except a poll that finds nothing */
    uint64_t polls; /* rises with those */
    int64_t thread;
    uint32_t depth;
    uint8_t call, polling_call; /* the one that it is in, and the last that found nothing */
    uint8_t wait_count;         /* of either */
    struct tg_wait waits[TG_BOARD_WAITS];
    char ranges[TG_BOARD_RANGES][TG_BOARD_NAME_SIZE];
    struct tg_span_board spans[TG_BOARD_SPANS];
};

/* What every member must pass alike. A size or a root is stored plus one, and is 0 if it may differ. */
struct tg_collective {
    uint64_t call : 8, root : 20, bytes : 36;
};

/* Messages posted so far. Only differences count, so they may wrap. */
struct tg_traffic {
    uint32_t sent, received;
};

struct tg_comm_board {
    uint64_t id;
    struct tg_members_place members;
    uint64_t side;   /* equal within each group of an intercommunicator; otherwise 0 */
    int64_t entered; /* collectives so far */
    struct tg_collective history[TG_BOARD_HISTORY];

    /* NCCL only, whose calls return at once. The size is 0 while it is unknown. */
    int32_t size, place;
    uint32_t channel_count;
    struct tg_channel {
        int32_t place;
        struct tg_traffic traffic;
    } channels[TG_BOARD_CHANNELS];
};

struct tg_boards {
    _Atomic pid_t thread_owners[TG_THREAD_BOARDS], comm_owners[TG_COMM_BOARDS]; /* 0 for a free board */
    struct tg_thread_board threads[TG_THREAD_BOARDS];
    struct tg_comm_board communicators[TG_COMM_BOARDS];
    struct tg_traffic peers[TG_BOARD_PEERS]; /* MPI's, by rank of the job */
};

static inline void tg_comm_board_enter(struct tg_comm_board *board, int64_t turn, enum tg_call_name call,
                                       int root, int64_t bytes)
{
    board->history[(uint64_t)turn % TG_BOARD_HISTORY] =
        (struct tg_collective){call, (uint32_t)root + 1 < 1U << 20 ? (uint32_t)root + 1 : 0,
                               (uint64_t)bytes + 1 < UINT64_C(1) << 36 ? (uint64_t)bytes + 1 : 0};
    board->entered = turn + 1;
}

/* An empty board for the calling process, or TG_NONE if all are taken. */
int tg_boards_claim_thread(struct tg_boards *boards);

/* The same, but TG_NO_COMM_BOARD. */
uint16_t tg_boards_claim_comm(struct tg_boards *boards, uint64_t id);

/* After an exec, frees what the process had before. */
void tg_boards_release_own(struct tg_boards *boards);

/* To a new slot, under the same numbers. */
void tg_boards_move_own_comms(struct tg_boards *from, struct tg_boards *to);

#endif
