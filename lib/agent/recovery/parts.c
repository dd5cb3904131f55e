#include "agent/recovery/parts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/log.h"
#include "store/trace.h"

/* At most this many later jobs are assumed to have taken the path while one job ran. */
enum {
    MAX_RIVALS = 16
};

struct tg_path tg_part_name(int rank)
{
    return tg_path_format(TG_PART_PREFIX "%d" TG_PART_SUFFIX, rank);
}

static bool copy(const struct tg_part *part, int to)
{
    char buffer[65536];
    for (uint64_t offset = part->first; offset < part->end; offset += sizeof buffer, ++*part->heartbeat) {
        size_t size = TG_MIN(part->end - offset, sizeof buffer);
        if (!tg_read_at(part->outbox, buffer, size, offset) ||
            !tg_write_at(to, buffer, size, offset - part->first))
            return false;
    }
    return true;
}

int tg_parts_make_folder(const char *trace, uint64_t job)
{
    return tg_make_own_folder(tg_parts_folder(trace, job).text);
}

bool tg_parts_write(int folder, const char *name, const struct tg_part *part)
{
    struct tg_path unready = tg_path_format("%s.unready", name);
    int file = openat(folder, unready.text, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    bool saved = copy(part, file) && (!part->is_only_copy || fdatasync(file) == 0 || errno == EINVAL);
    if (close(file) == 0 && saved && renameat(folder, unready.text, folder, name) == 0)
        return true;
    int cause = errno;
    unlinkat(folder, unready.text, 0);
    errno = cause;
    return false;
}

static bool save_in(int folder, const char *folder_path, const struct tg_part *part)
{
    struct tg_path name = tg_part_name(part->launch->rank), moved_to;
    return (part->is_retry ||
            tg_move_aside(tg_path_format("%s/%s", folder_path, name.text).text, &moved_to)) &&
           tg_parts_write(folder, name.text, part);
}

bool tg_parts_save(const char *trace, const struct tg_part *part)
{
    struct tg_path path = tg_parts_folder(trace, part->launch->job);
    bool saved = false;
    int cause = ENOENT;
    /* Another rank's merge removes the folder whenever it is empty. */
    for (int attempt = 0; !saved && cause == ENOENT && attempt < 8; attempt++) {
        int folder = tg_parts_make_folder(trace, part->launch->job);
        saved = folder >= 0 && save_in(folder, path.text, part);
        cause = errno;
        if (folder >= 0)
            close(folder);
        if (folder >= 0 && !saved)
            rmdir(path.text);
    }
    errno = cause;
    return saved;
}

int tg_is_part(const struct dirent *entry)
{
    const char *dot = strrchr(entry->d_name, '.');
    return dot && strcmp(dot, TG_PART_SUFFIX) == 0;
}

size_t tg_parts_count(const char *path)
{
    size_t count = 0;
    DIR *folder = opendir(path);
    if (!folder)
        return errno == EACCES ? 1 : 0; /* Another user's folder cannot be read, but is not empty. */
    for (struct dirent *entry; (entry = readdir(folder));)
        if (tg_is_part(entry))
            count++;
    closedir(folder);
    return count;
}

static bool is_trace_of_run(const char *path, const struct tg_launch *launch, int64_t started)
{
    if (!tg_is_trace_of_job(path, launch->job))
        return false;
    if (launch->job_is_unique)
        return true;
    /* Where jobs share an id, an earlier one may have had ours, and our rank 0 may not have begun. */
    struct tg_trace *trace = tg_trace_open(path);
    bool is_ours = trace && trace->world_size == launch->world_size;
    if (is_ours && trace->ranks[launch->rank].note)
        is_ours = trace->ranks[launch->rank].note->started == started;
    if (trace)
        tg_trace_close(trace);
    return is_ours;
}

static int latest_renaming_of(const char *path)
{
    int latest = 0;
    while (access(tg_path_format("%s.%d", path, latest + 1).text, F_OK) == 0)
        latest++;
    return latest;
}

bool tg_parts_find_by_inode(const char *path, uint64_t inode, struct tg_path *found)
{
    struct stat status;
    *found = tg_path_format("%s", path);
    if (stat(path, &status) == 0 && status.st_ino == inode)
        return true;
    for (int latest = latest_renaming_of(path), number = latest; number > 0 && number > latest - MAX_RIVALS;
         number--) {
        *found = tg_path_format("%s.%d", path, number);
        if (stat(found->text, &status) == 0 && status.st_ino == inode)
            return true;
    }
    return false;
}

bool tg_parts_locate_trace(const char *path, const struct tg_launch *launch, int64_t started,
                           struct tg_path *found)
{
    *found = tg_path_format("%s", path);
    if (is_trace_of_run(path, launch, started))
        return true;
    int latest = latest_renaming_of(path);
    for (int number = latest; number > 0 && number > latest - MAX_RIVALS; number--) {
        struct tg_path renamed = tg_path_format("%s.%d", path, number);
        if (is_trace_of_run(renamed.text, launch, started)) {
            *found = renamed;
            return true;
        }
    }
    return false;
}

bool tg_parts_are_new(const char *path, const struct tg_launch *launch)
{
    if (launch->job_is_unique || access(tg_parts_folder(path, launch->job).text, F_OK) != 0 ||
        access(path, F_OK) != 0)
        return true;
    /* Ranks leave a header only if the trace at the path is not theirs. */
    if (access(tg_path_format("%s/" TG_ORPHANS_HEADER, tg_parts_folder(path, launch->job).text).text, F_OK) ==
        0)
        return true;
    struct tg_trace *earlier = tg_trace_open(path);
    bool lacks_nothing = earlier && earlier->all_ranks_ended;
    if (earlier)
        tg_trace_close(earlier);
    return lacks_nothing;
}
