#include "runtime/members.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "runtime/current.h"

/* What this process has put in the members file, for a control block that it may yet move to. */
static struct {
    pthread_mutex_t lock;
    struct tg_bytes file;
} members = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool write_members(const void *runs, size_t size, uint64_t offset)
{
    int file = open(tg_control_file(tg_session, TG_FILE_MEMBERS).text,
                    O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    bool written = file >= 0 && tg_file_size_allowed(offset + size) && tg_write_at(file, runs, size, offset);
    if (file >= 0)
        close(file);
    return written;
}

static bool remember_members(const void *runs, size_t size, uint64_t offset)
{
    pthread_mutex_lock(&members.lock);
    bool has_room = size > 0 && TG_TRY_RESERVE(members.file, offset + size);
    if (has_room) {
        if (offset > members.file.count)
            memset(members.file.items + members.file.count, 0, offset - members.file.count);
        memcpy(members.file.items + offset, runs, size);
        members.file.count = TG_MAX(members.file.count, offset + size);
    }
    pthread_mutex_unlock(&members.lock);
    return has_room;
}

bool tg_record_members(const struct tg_rank_range *runs, struct tg_members_ref *place)
{
    int saved_errno = errno;
    size_t size = place->range_count * sizeof *runs;
    place->offset = atomic_fetch_add(&tg_session->program.members_size, size);
    bool remembered = remember_members(runs, size, place->offset);
    bool stored = tg_session->setup.is_waiting ? remembered : write_members(runs, size, place->offset);
    errno = saved_errno;
    return stored;
}

void tg_members_after_move(void)
{
    pthread_mutex_lock(&members.lock);
    tg_session->program.members_size = TG_MAX(tg_session->program.members_size, members.file.count);
    if (members.file.count > 0)
        write_members(members.file.items, members.file.count, 0);
    pthread_mutex_unlock(&members.lock);
}

void tg_members_after_fork(void)
{
    pthread_mutex_init(&members.lock, NULL);
}
