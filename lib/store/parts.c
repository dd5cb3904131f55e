#include "store/parts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/log.h"
#include "store/file.h"
#include "store/trace.h"
#include "store/writer.h"

#define SUFFIX ".packets"

static bool copy(int from, uint64_t first, uint64_t end, int to)
{
    char buffer[65536];
    for (uint64_t offset = first; offset < end; offset += sizeof buffer) {
        size_t size = TG_MIN(end - offset, sizeof buffer);
        if (!tg_read_at(from, buffer, size, offset) || !tg_write_at(to, buffer, size, offset - first))
            return false;
    }
    return true;
}

bool tg_parts_save(const char *trace, uint64_t job, int rank, int outbox, uint64_t first, uint64_t end)
{
    struct tg_path folder = tg_parts_folder(trace, job);
    struct tg_path path = tg_path_format("%s/rank-%d" SUFFIX, folder.text, rank);
    struct tg_path unready = tg_path_format("%s.XXXXXX", path.text), moved_to;
    int file = -1;
    /* Another rank's merge removes the folder whenever it is empty. */
    for (int attempt = 0; file < 0 && attempt < 8; attempt++) {
        if (!tg_make_folders(tg_path_folder(trace).text) ||
            (mkdir(folder.text, 0700) != 0 && errno != EEXIST))
            return false;
        unready = tg_path_format("%s.XXXXXX", path.text);
        file = mkostemp(unready.text, O_CLOEXEC);
    }
    if (file < 0)
        return false;
    bool saved = copy(outbox, first, end, file);
    saved = close(file) == 0 && saved && tg_move_aside(path.text, &moved_to) &&
            rename(unready.text, path.text) == 0;
    int cause = errno;
    unlink(unready.text);
    if (!saved)
        rmdir(folder.text);
    errno = cause;
    return saved;
}

static int is_part(const struct dirent *entry)
{
    const char *dot = strrchr(entry->d_name, '.');
    return dot && strcmp(dot, SUFFIX) == 0;
}

static bool add_part(struct tg_writer *writer, const char *path)
{
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    bool added =
        (file >= 0 && fstat(file, &status) == 0) || tg_fail("cannot read %s: %s", path, strerror(errno));
    struct tg_bytes packet = {0};
    for (uint64_t offset = 0; added && offset < (uint64_t)status.st_size; offset += packet.count) {
        if (tg_packet_read(file, offset, (uint64_t)status.st_size, &packet) == TG_PACKET_READ)
            added = tg_writer_append(writer, &packet);
        else
            added =
                tg_fail("%s is damaged or cut off at byte %" PRIu64 "; the packets before that were added",
                        path, offset);
    }
    free(packet.items);
    if (file >= 0)
        close(file);
    return added;
}

static bool add_folder(const char *trace, const char *folder, int64_t *added_events)
{
    struct dirent **parts = NULL;
    int count = scandir(folder, &parts, is_part, versionsort);
    if (count < 0 && errno != ENOENT)
        return tg_fail("cannot read %s: %s", folder, strerror(errno));
    struct tg_writer *writer = tg_writer_reopen(trace);
    bool all_added = writer != NULL;
    for (int i = 0; writer && i < count; i++) {
        if (!add_part(writer, tg_path_format("%s/%s", folder, parts[i]->d_name).text)) {
            parts[i]->d_name[0] = '\0';
            all_added = false;
        }
    }
    *added_events = writer ? tg_writer_events(writer) : 0;
    bool committed = writer && tg_writer_close(writer);
    for (int i = 0; i < count; i++) {
        if (committed && parts[i]->d_name[0])
            unlink(tg_path_format("%s/%s", folder, parts[i]->d_name).text);
        free(parts[i]);
    }
    free(parts);
    rmdir(folder);
    return all_added && committed;
}

/* With a launch, only if the trace is that job's. */
static bool merge_locked(const char *path, const struct tg_launch *launch, int64_t *added_events)
{
    struct tg_trace *trace = tg_trace_open(path);
    if (!trace)
        return false;
    struct tg_path folder = tg_parts_folder(path, trace->header.job);
    bool has_work = trace->file->unclosed || trace->parts.text[0];
    /* Where jobs share an id, a trace that has this rank already is an earlier job's. */
    bool is_ours = !launch || (launch->job == trace->header.job && launch->world_size == trace->world_size &&
                               (launch->job_is_unique || !trace->ranks[launch->rank].note));
    tg_trace_close(trace);
    return !has_work || !is_ours || add_folder(path, folder.text, added_events);
}

bool tg_parts_are_new(const char *path, const struct tg_launch *launch)
{
    if (launch->job_is_unique || access(tg_parts_folder(path, launch->job).text, F_OK) != 0 ||
        access(path, F_OK) != 0)
        return true;
    struct tg_trace *earlier = tg_trace_open(path);
    bool lacks_nothing = earlier && earlier->all_ranks_ended;
    if (earlier)
        tg_trace_close(earlier);
    return lacks_nothing;
}

bool tg_parts_merge(const char *trace, int64_t *added_events)
{
    *added_events = 0;
    int file = open(trace, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return tg_fail("cannot open %s for writing: %s", trace, strerror(errno));
    bool merged = tg_writer_lock(file) == TG_LOCK_JOB_IS_WRITING
                      ? tg_fail("%s is still being written; merge it when its job has ended", trace)
                      : merge_locked(trace, NULL, added_events);
    close(file);
    return merged;
}

bool tg_parts_merge_if_closed(const char *trace, const struct tg_launch *launch)
{
    int file = open(trace, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return errno == ENOENT;
    enum tg_lock_result lock = tg_writer_lock(file);
    int64_t added_events;
    bool not_begun = lseek(file, 0, SEEK_END) == 0;
    bool merged = lock == TG_LOCK_JOB_IS_WRITING ||
                  (lock == TG_LOCK_TAKEN && (not_begun || merge_locked(trace, launch, &added_events)));
    close(file);
    return merged;
}
