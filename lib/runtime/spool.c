#include "runtime/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"

enum {
    GROWTH_BLOCKS = 16
};

/* No descriptor is kept open, because some programs close all those that they do not know. */
static struct process_spool {
    pthread_mutex_t lock;
    struct tg_spool_header *header;
    char name[32];
    uint32_t block_count;
    uint32_t allocated;  /* This many blocks have storage behind them. */
    uint32_t handed_out; /* This many of those have been used at least once. */
    uint64_t reused;     /* This many entries of the ring of freed blocks have been taken. */
    uint64_t writers;
    int64_t retry_at; /* After a failure, the storage is left alone until this time. */
} spool = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Storage is reserved before use: touching a page that a full disk cannot hold would raise SIGBUS. */
static bool allocate(int file, uint32_t blocks)
{
    size_t from = spool.allocated ? tg_spool_block_offset(spool.block_count, spool.allocated) : 0;
    size_t size = tg_spool_block_offset(spool.block_count, blocks);
    if (!tg_file_size_allowed(size) ||
        (errno = posix_fallocate(file, (off_t)from, (off_t)(size - from))) != 0)
        return false;
    spool.allocated = blocks;
    return true;
}

static bool create(struct tg_control *control)
{
    spool.block_count = (uint32_t)TG_MAX(control->settings.spool_limit / TG_BLOCK_SIZE, 2);
    spool.allocated = 0;
    snprintf(spool.name, sizeof spool.name, TG_FILE_SPOOL "%u", control->program.spool_count++);
    struct tg_path path = tg_control_file(control, spool.name), unready = tg_path_format("%s.new", path.text);

    /* The mapping keeps the file locked until this process ends, however it ends. The agent watches that
     * lock. */
    int file = tg_create_locked(unready.text);
    if (file < 0)
        return false;
    size_t size = tg_spool_block_offset(spool.block_count, spool.block_count);
    struct tg_spool_header *header = MAP_FAILED;
    if (allocate(file, 2))
        header = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (header != MAP_FAILED) {
        madvise(header, size, MADV_DONTDUMP);
        header->process = getpid();
        header->block_count = spool.block_count;
        if (rename(unready.text, path.text) == 0)
            spool.header = header;
        else
            munmap(header, size);
    }
    int cause = errno;
    close(file);
    unlink(unready.text);
    errno = cause;
    return spool.header != NULL;
}

static bool grow(struct tg_control *control)
{
    int file = open(tg_control_file(control, spool.name).text, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (file < 0)
        return false;
    uint32_t before = spool.allocated;
    bool grown = allocate(file, TG_MIN(spool.allocated + GROWTH_BLOCKS, spool.block_count));
    int cause = errno;
    /* Writing zeros lets the file system allocate many pages at once, at a third of the cost of faulting them
     * in. */
    static char zeros[GROWTH_BLOCKS * TG_BLOCK_SIZE];
    tg_write_at(file, zeros, (size_t)(spool.allocated - before) * TG_BLOCK_SIZE,
                tg_spool_block_offset(spool.block_count, before));
#ifdef MADV_POPULATE_WRITE
    /* This one system call saves a page fault in every fiftieth event. */
    madvise(tg_spool_block(spool.header, spool.block_count, before),
            (size_t)(spool.allocated - before) * TG_BLOCK_SIZE, MADV_POPULATE_WRITE);
#endif
    close(file);
    errno = cause;
    return grown;
}

static bool extend_storage(struct tg_control *control)
{
    if (spool.retry_at && tg_now() < spool.retry_at)
        return false;
    if (spool.header ? grow(control) : create(control))
        return true;
    /* A process that outlives its job finds the folder gone, and has nobody to tell. */
    if (!spool.retry_at && tg_job_is_running(&control->states))
        tg_log("cannot spool in %s: %s; events are dropped while that lasts", control->setup.folder.text,
               strerror(errno));
    spool.retry_at = tg_now() + TG_SECOND;
    return false;
}

static bool find_block(struct tg_control *control, uint32_t *block, enum tg_drop_reason *failure)
{
    *failure = TG_DROP_STORAGE;
    if (!spool.header && !extend_storage(control))
        return false;
    if (spool.reused < spool.header->freed_count) {
        *block = spool.header->rings[spool.block_count + spool.reused++ % spool.block_count];
        return true;
    }
    if (spool.handed_out == spool.block_count) {
        *failure = TG_DROP_SPOOL_LIMIT;
        return false;
    }
    if (spool.handed_out == spool.allocated && !extend_storage(control))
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
    writer->block = tg_spool_block(spool.header, spool.block_count, number);
    writer->block->used = writer->used = 0;
    writer->block->state = TG_BLOCK_OPEN;
    writer->block->writer = writer->serial;
    writer->block->thread = writer->thread;

    spool.header->rings[spool.header->taken_count % spool.block_count] = number;
    if (++spool.header->taken_count % tg_spool_drain_blocks(spool.block_count) == 0)
        tg_control_wake_agent(control);
}

bool tg_spool_take_block(struct tg_control *control, struct tg_spool_writer *writer)
{
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&spool.lock);
    uint32_t number;
    bool found = find_block(control, &number, &writer->failure);
    if (found)
        assign_block(control, writer, number);
    pthread_mutex_unlock(&spool.lock);
    pthread_setcancelstate(cancel_state, NULL);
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
    spool.header = NULL;
    spool.handed_out = 0;
    spool.reused = 0;
    spool.retry_at = 0;
    pthread_mutex_unlock(&spool.lock);
}

void tg_spool_after_fork(void)
{
    if (spool.header)
        munmap(spool.header, tg_spool_block_offset(spool.block_count, spool.block_count));
    spool = (struct process_spool){.lock = PTHREAD_MUTEX_INITIALIZER};
}
