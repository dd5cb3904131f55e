#include "record/thread.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

TG_THREAD_LOCAL struct tg_thread *tg_thread;
struct tg_thread_board tg_unread_board;
static pthread_key_t thread_key;

static void release_board(struct tg_thread *thread)
{
    if (thread->board_index != TG_NONE)
        thread->slot->boards.thread_owners[thread->board_index] = 0;
}

static void end_thread(void *state)
{
    struct tg_thread *thread = state;
    tg_spool_end_thread(&thread->writer);
    release_board(thread);
    free(thread->stack.items);
    free(thread);
    tg_thread = NULL;
}

static void prepare_process(void)
{
    pthread_key_create(&thread_key, end_thread);
    tg_stamp_prepare();
}

static struct tg_thread *create(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_process);
    struct tg_thread *thread = calloc(1, sizeof *thread);
    if (thread && pthread_setspecific(thread_key, thread) != 0) {
        free(thread);
        return NULL;
    }
    if (thread)
        thread->board_index = TG_NONE;
    return thread;
}

/* Ranges that are open stay on the board, unless a fork has left them to the parent. */
static void take_board(struct tg_thread *thread, struct tg_slot *slot)
{
    int index = tg_boards_claim_thread(&slot->boards);
    struct tg_thread_board *board = index == TG_NONE ? &tg_unread_board : &slot->boards.threads[index];
    for (size_t i = 0; index != TG_NONE && i < TG_MIN(thread->stack.count, TG_BOARD_RANGES); i++)
        tg_copy_text(board->ranges[i], TG_BOARD_NAME_SIZE,
                     thread->board_index == TG_NONE ? "" : thread->board->ranges[i]);
    board->depth = (uint32_t)thread->stack.count;
    board->thread = thread->writer.thread;
    release_board(thread);
    thread->board_index = index;
    thread->board = board;
}

struct tg_thread *tg_thread_join_session(void)
{
    int saved_errno = errno;
    struct tg_thread *thread = tg_thread ? tg_thread : (tg_thread = create());
    if (thread) {
        struct tg_slot *slot = tg_session;
        thread->writer = (struct tg_spool_writer){.thread = syscall(SYS_gettid)};
        thread->position = thread->communicator = 0;
        thread->process = getpid();
        for (size_t i = 0; i < thread->stack.count; i++)
            thread->stack.items[i].id = 0;
        take_board(thread, slot);
        thread->slot = slot;
    }
    errno = saved_errno;
    return thread;
}

bool tg_start_tracer_thread(void *(*run)(void *))
{
    /* The program's signals are for its own threads. */
    sigset_t all, programs;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &programs);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, run, NULL) == 0;
    if (started) {
        pthread_setname_np(thread, "tracegather");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &programs, NULL);
    return started;
}

void tg_thread_after_fork(void)
{
    struct tg_thread *thread = tg_thread;
    if (!thread)
        return;
    thread->slot = NULL;
    thread->writer.block = NULL;
    thread->board_index = TG_NONE;
    for (size_t i = 0; i < thread->stack.count; i++)
        thread->stack.items[i].step = TG_NONE;
}

/* It yields to any name that the program gives. */
static void write_system_name(struct tg_thread *thread)
{
    struct {
        struct tg_value_record fixed;
        char name[16];
    } record = {{{.type = TG_RECORD_THREAD_NAME, .flags = 1, .size = sizeof record},
                 (uint64_t)thread->writer.thread}};
    if (prctl(PR_GET_NAME, record.name) == 0)
        tg_spool_append(thread->slot, &thread->writer, &record, sizeof record);
}

bool tg_thread_write_position(struct tg_thread *thread, uint64_t position, int64_t epoch)
{
    struct tg_slot *slot = thread->slot;
    if (position > slot->windows.used_position)
        slot->windows.used_position = position;
    struct tg_edge_record record = {{.type = TG_RECORD_POSITION, .size = sizeof record}, epoch, position};
    if (!tg_spool_append(slot, &thread->writer, &record, sizeof record))
        return false;
    if (thread->position == 0)
        write_system_name(thread);
    thread->position = position;
    thread->epoch = epoch;
    return true;
}
