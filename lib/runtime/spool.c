#include "runtime/spool.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "core/stack.h"
#include "runtime/spool_file.h"

#define REPAIR_TIMEOUT (2 * TG_SECOND)

static struct process_spool {
    pthread_mutex_t lock;
    struct tg_spool_file file;
    uint32_t handed_out; /* This many blocks have been used at least once. */
    uint64_t writers;
    bool has_reported, has_waited_in_vain;

    /* These are also read without the lock. */
    _Atomic uint64_t reused;  /* This many entries of the ring of freed blocks have been taken. */
    _Atomic int64_t retry_at; /* After a failure, the file is left alone until this time. */
    _Atomic enum tg_drop_reason failure;
} spool = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The owner ends its rank, and other threads of it may record in the moment before it exits. */
static bool has_ended_rank(const struct tg_control *control)
{
    return !tg_job_is_running(&control->states) && control->setup.owner == getpid();
}

static uint32_t alert_agent(struct tg_control *control)
{
    uint32_t request = ++control->shared.repairs_wanted;
    tg_control_wake_agent(control);
    return request;
}

/* Asks the agent to put back a folder that has been deleted, and waits a little for that. */
static bool get_folder_repaired(struct tg_control *control)
{
    uint32_t request = alert_agent(control);
    int64_t deadline = tg_now() + (spool.has_waited_in_vain ? 0 : REPAIR_TIMEOUT);
    while ((int32_t)(control->agent.repairs_done - request) < 0) {
        if (tg_now() >= deadline || !tg_process_runs(control->shared.agent)) {
            spool.has_waited_in_vain = true;
            errno = ENOENT;
            return false;
        }
        tg_sleep(TG_MILLISECOND / 4);
    }
    return true;
}

static void fail(struct tg_control *control, int cause)
{
    bool lacks_descriptor = cause == EMFILE || cause == ENFILE;
    spool.failure = lacks_descriptor  ? TG_DROP_DESCRIPTORS
                    : cause == ENOMEM ? TG_DROP_MEMORY
                                      : TG_DROP_STORAGE;
    /* A program often frees a descriptor soon, and asking for one costs little. */
    spool.retry_at = tg_now() + (lacks_descriptor ? TG_MILLISECOND : TG_SECOND);
    if (has_ended_rank(control))
        return;
    alert_agent(control);
    if (!spool.has_reported)
        tg_log("cannot spool in %s: %s; events are dropped while that lasts", control->setup.folder.text,
               strerror(cause));
    spool.has_reported = true;
}

static void extend(void *context)
{
    struct tg_control *control = context;
    enum tg_drop_reason reason;
    uint32_t limit = tg_spool_file_limit(control, &reason);
    if (spool.file.header && (limit = TG_MIN(limit, spool.file.block_count)) <= spool.file.allocated) {
        spool.failure = reason;
        spool.retry_at = tg_now() + TG_SECOND;
        tg_control_wake_agent(control);
        return;
    }
    bool extended = tg_spool_file_extend(&spool.file, control, limit);
    if (!extended && errno == ENOENT && !has_ended_rank(control) && get_folder_repaired(control))
        extended = tg_spool_file_extend(&spool.file, control, limit);
    if (!extended)
        fail(control, errno);
}

static bool has_freed_block(void)
{
    const struct tg_spool_header *header = spool.file.header;
    return header && spool.reused < header->freed_count;
}

static bool is_exhausted(void)
{
    return spool.retry_at && !has_freed_block() && tg_now() < spool.retry_at;
}

static bool find_block(struct tg_control *control, uint32_t *block)
{
    if (has_freed_block()) {
        *block = spool.file.header->rings[spool.file.block_count + spool.reused++ % spool.file.block_count];
        /* The program may have written over the ring. */
        if (*block < spool.handed_out)
            return true;
    }
    if (spool.handed_out == spool.file.allocated && !is_exhausted())
        tg_call_on_spare_stack(extend, control);
    if (spool.handed_out == spool.file.allocated)
        return false;
    *block = spool.handed_out++;
    return true;
}

static void assign_block(struct tg_control *control, struct tg_spool_writer *writer, uint32_t number)
{
    if (writer->block && writer->control == control)
        writer->block->state = TG_BLOCK_FULL;
    else
        writer->serial = ++spool.writers;
    writer->control = control;
    writer->block = tg_spool_file_block(&spool.file, number);
    writer->block->used = writer->used = 0;
    writer->block->state = TG_BLOCK_OPEN;
    writer->block->writer = writer->serial;
    writer->block->thread = writer->thread;

    struct tg_spool_header *header = spool.file.header;
    header->rings[header->taken_count % spool.file.block_count] = number;
    if (++header->taken_count % tg_spool_drain_blocks(spool.file.block_count) == 0)
        tg_control_wake_agent(control);
}

bool tg_spool_take_block(struct tg_control *control, struct tg_spool_writer *writer)
{
    /* While the spool is full every event comes here, and must not pay for system calls. */
    if (is_exhausted()) {
        writer->failure = spool.failure;
        return false;
    }
    /* Neither a cancellation nor a handler's longjmp may leave the lock behind. */
    int saved_errno = errno, cancel_state;
    sigset_t mask;
    tg_block_signals(&mask);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&spool.lock);
    uint32_t number;
    bool found = find_block(control, &number);
    if (found)
        assign_block(control, writer, number);
    else
        writer->failure = spool.failure;
    pthread_mutex_unlock(&spool.lock);
    pthread_setcancelstate(cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    errno = saved_errno;
    return found;
}

bool tg_spool_write_large(struct tg_control *control, struct tg_spool_writer *writer,
                          const struct tg_record *record)
{
    for (uint32_t offset = 0; offset < record->size;) {
        struct tg_value_record *fragment;
        uint32_t length =
            TG_MIN(record->size - offset, TG_LARGEST_RECORD / 16 * 8 - (uint32_t)sizeof *fragment);
        uint32_t size = length + (uint32_t)sizeof *fragment;
        fragment = tg_spool_reserve(control, writer, size, false);
        if (!fragment)
            return false;
        *fragment = (struct tg_value_record){{.size = size, .type = TG_RECORD_FRAGMENT}, offset};
        memcpy(fragment + 1, (const char *)record + offset, length);
        tg_spool_submit(writer, size);
        offset += length;
    }
    return true;
}

void tg_spool_end_thread(struct tg_spool_writer *writer)
{
    if (writer->block)
        writer->block->state = TG_BLOCK_THREAD_ENDED;
    writer->block = NULL;
}

void tg_spool_abandon(void)
{
    pthread_mutex_lock(&spool.lock);
    spool.file.header = NULL;
    spool.handed_out = spool.file.allocated = spool.file.mapping_count = 0;
    spool.reused = 0;
    spool.retry_at = 0;
    spool.has_reported = spool.has_waited_in_vain = false;
    pthread_mutex_unlock(&spool.lock);
}

void tg_spool_after_fork(void)
{
    tg_spool_file_unmap(&spool.file);
    spool = (struct process_spool){.lock = PTHREAD_MUTEX_INITIALIZER};
}
