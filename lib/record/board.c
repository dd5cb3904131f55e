#include "record/board.h"

#include <string.h>
#include <unistd.h>

#include "core/life.h"

/* A process that ends frees nothing, so its boards are taken once no other is left. */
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

int tg_boards_claim_thread(struct tg_boards *boards)
{
    int index = claim(boards->thread_owners, 0, TG_THREAD_BOARDS);
    if (index == TG_NONE)
        return index;
    struct tg_thread_board *board = &boards->threads[index];
    board->depth = board->wait_count = board->call = board->polling_call = 0;
    board->moves++;
    for (int i = 0; i < TG_BOARD_SPANS; i++)
        board->spans[i].id = 0;
    return index;
}

uint16_t tg_boards_claim_comm(struct tg_boards *boards, uint64_t id)
{
    int index = claim(boards->comm_owners, TG_NO_COMM_BOARD + 1, TG_COMM_BOARDS);
    if (index == TG_NONE)
        return TG_NO_COMM_BOARD;
    boards->communicators[index] = (struct tg_comm_board){.id = id};
    return (uint16_t)index;
}

static void release(_Atomic pid_t *owners, int count)
{
    pid_t self = getpid();
    for (int i = 0; i < count; i++)
        if (owners[i] == self)
            owners[i] = 0;
}

void tg_boards_release_own(struct tg_boards *boards)
{
    release(boards->thread_owners, TG_THREAD_BOARDS);
    release(boards->comm_owners, TG_COMM_BOARDS);
}

void tg_boards_move_own_comms(struct tg_boards *from, struct tg_boards *to)
{
    pid_t self = getpid();
    for (int i = 0; i < TG_COMM_BOARDS; i++) {
        if (from->comm_owners[i] == self) {
            to->communicators[i] = from->communicators[i];
            to->comm_owners[i] = self;
        }
    }
    memcpy(to->peers, from->peers, sizeof to->peers);
}
