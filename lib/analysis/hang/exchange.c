#include "analysis/hang/exchange.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/map.h"

struct tg_path tg_exchange_path(const char *trace, uint64_t job)
{
    return tg_path_format("%s.ranks-%08x", trace, (unsigned)(job & UINT32_MAX));
}

struct tg_path tg_state_file(int rank)
{
    return tg_path_format("state-%d", rank);
}

int64_t tg_exchange_interval(int world_size)
{
    return TG_MAX(100 * TG_MILLISECOND, world_size * (TG_MILLISECOND / 2));
}

int tg_exchange_open(const char *path, bool create)
{
    if (create && mkdir(path, 0700) != 0 && errno != EEXIST)
        return -1;
    return tg_open_shared_folder(path, geteuid());
}

bool tg_exchange_write(int folder, const char *name, const void *data, size_t size)
{
    struct tg_path unready =
        tg_path_format("%s.%" PRIx64, name, tg_hash_mix((uint64_t)getpid(), (uint64_t)tg_now()));
    int file = openat(folder, unready.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    bool written = tg_file_size_allowed(size) && tg_write_at(file, data, size, 0);
    written = close(file) == 0 && written && renameat(folder, unready.text, folder, name) == 0;
    int cause = errno;
    if (!written)
        unlinkat(folder, unready.text, 0);
    errno = cause;
    return written;
}

bool tg_exchange_read(int folder, const char *name, size_t limit, struct tg_bytes *content)
{
    struct stat status;
    int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return false;
    bool plain = fstat(file, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size <= limit;
    content->count = plain ? (size_t)status.st_size : 0;
    TG_RESERVE(*content, content->count + 1);
    bool whole = plain && tg_read_at(file, content->items, content->count, 0);
    close(file);
    return whole;
}

void tg_exchange_read_record(int folder, const char *name, void *record, size_t size)
{
    struct tg_bytes content = {0};
    if (folder >= 0 && tg_exchange_read(folder, name, size, &content) && content.count == size)
        memcpy(record, content.items, size);
    free(content.items);
}

struct tg_watch_request tg_exchange_request(int folder, const char *name)
{
    struct tg_watch_request request = {0};
    tg_exchange_read_record(folder, name, &request, sizeof request);
    return request;
}

void tg_exchange_remove(const char *path, const char *name)
{
    int folder = tg_exchange_open(path, false);
    if (folder < 0)
        return;
    unlinkat(folder, name, 0);
    close(folder);
    rmdir(path);
}
