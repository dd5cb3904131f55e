#include "runtime/members.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "runtime/current.h"

/* A copy of what this process has put into the members file, in case it moves to another control block. */
static struct {
    pthread_mutex_t lock;
    struct tg_bytes file;
} copy = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool write_members(const void *rank_ranges, size_t size, uint64_t offset)
{
    int file = tg_control_open_file(tg_session, TG_FILE_MEMBERS, O_WRONLY | O_CREAT | O_NOFOLLOW);
    bool written =
        file >= 0 && tg_file_size_allowed(offset + size) && tg_write_at(file, rank_ranges, size, offset);
    if (file >= 0)
        close(file);
    return written;
}

static bool remember_members(const void *rank_ranges, size_t size, uint64_t offset)
{
    pthread_mutex_lock(&copy.lock);
    bool has_room = size > 0 && TG_TRY_RESERVE(copy.file, offset + size);
    if (has_room) {
        if (offset > copy.file.count)
            memset(copy.file.items + copy.file.count, 0, offset - copy.file.count);
        memcpy(copy.file.items + offset, rank_ranges, size);
        copy.file.count = TG_MAX(copy.file.count, offset + size);
    }
    pthread_mutex_unlock(&copy.lock);
    return has_room;
}

bool tg_record_members(const struct tg_rank_range *rank_ranges, struct tg_members_ref *members)
{
    int saved_errno = errno;
    size_t size = members->rank_range_count * sizeof *rank_ranges;
    members->offset = atomic_fetch_add(&tg_session->program.members_size, size);
    bool remembered = remember_members(rank_ranges, size, members->offset);
    bool stored =
        tg_session->setup.is_waiting ? remembered : write_members(rank_ranges, size, members->offset);
    errno = saved_errno;
    return stored;
}

void tg_members_after_move(void)
{
    pthread_mutex_lock(&copy.lock);
    tg_session->program.members_size = TG_MAX(tg_session->program.members_size, copy.file.count);
    if (copy.file.count > 0)
        write_members(copy.file.items, copy.file.count, 0);
    pthread_mutex_unlock(&copy.lock);
}

void tg_members_after_fork(void)
{
    pthread_mutex_init(&copy.lock, NULL);
}
