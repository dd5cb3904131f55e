#include "agent/recovery/merge.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/recovery/parts.h"
#include "agent/relay/folder.h"
#include "core/clock.h"
#include "core/log.h"
#include "runtime/control/rendezvous.h"
#include "store/lock.h"
#include "store/writer.h"
#include "work/progress.h"

#define LOCK_PAUSE (10 * TG_MILLISECOND)

struct folder {
    struct tg_path path;
    int file;
    struct dirent **parts;
    int count;
};

static bool add_part(struct tg_writer *writer, const struct folder *folder, const char *name,
                     struct tg_merge *merge)
{
    struct stat status;
    int file = openat(folder->file, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    bool added = (file >= 0 && fstat(file, &status) == 0) ||
                 tg_fail("cannot read %s/%s: %s", folder->path.text, name, strerror(errno));
    struct tg_bytes packet = {0};
    for (uint64_t offset = 0; added && offset < (uint64_t)status.st_size; offset += packet.count) {
        if (tg_packet_read(file, offset, (uint64_t)status.st_size, &packet) == TG_PACKET_READ)
            added = tg_writer_append(writer, &packet);
        else
            added =
                tg_fail("%s/%s is damaged or cut off at byte %" PRIu64 "; the packets before that were added",
                        folder->path.text, name, offset);
        ++*merge->heartbeat;
        tg_progress_add((int64_t)packet.count);
    }
    free(packet.items);
    if (file >= 0)
        close(file);
    return added;
}

static bool list_parts(const char *trace, struct folder *folder)
{
    struct stat status = {0};
    stat(trace, &status);
    folder->file = tg_open_own_folder(folder->path.text, status.st_uid);
    if (folder->file < 0 && errno == EPERM)
        folder->file = tg_open_own_folder(folder->path.text, geteuid());
    if (folder->file < 0 && (errno == EPERM || errno == ENOTDIR || errno == ELOOP))
        return tg_fail("%s is a link or another user's, so it is not merged", folder->path.text);
    folder->count =
        folder->file < 0 ? -1 : scandirat(folder->file, ".", &folder->parts, tg_is_part, versionsort);
    return folder->count >= 0 || errno == ENOENT ||
           tg_fail("cannot read %s: %s", folder->path.text, strerror(errno));
}

static bool add_folder(const char *trace, struct folder *folder, struct tg_merge *merge)
{
    int64_t bytes = 0;
    struct stat status;
    for (int i = 0; i < folder->count; i++)
        bytes += fstatat(folder->file, folder->parts[i]->d_name, &status, 0) == 0 ? status.st_size : 0;
    tg_progress_stage("merging", bytes);
    struct tg_writer *writer = tg_writer_reopen(trace);
    bool all_added = writer != NULL;
    for (int i = 0; writer && i < folder->count; i++) {
        if (!add_part(writer, folder, folder->parts[i]->d_name, merge)) {
            folder->parts[i]->d_name[0] = '\0';
            all_added = false;
        }
    }
    int64_t added_events = writer ? tg_writer_events(writer) : 0;
    bool committed = writer && tg_writer_close(writer);
    merge->added_events += committed ? added_events : 0;
    for (int i = 0; committed && i < folder->count; i++)
        if (folder->parts[i]->d_name[0])
            unlinkat(folder->file, folder->parts[i]->d_name, 0);
    return all_added && committed;
}

static bool add_clocks(const char *path, const struct tg_merge *merge)
{
    struct tg_trace *trace = tg_trace_open(path);
    if (!trace)
        return false;
    struct tg_clock_notes samples = {0};
    /* Where many merge, the one that completes the trace does this for all. */
    bool done = (merge->is_one_of_many && !trace->all_ranks_ended) || merge->bound_clocks(trace, &samples);
    tg_trace_close(trace);
    if (done && samples.count > 0) {
        struct tg_writer *writer = tg_writer_reopen(path);
        done = writer && tg_writer_add_clocks(writer, samples.items, samples.count);
        done = writer && tg_writer_close(writer) && done;
    }
    free(samples.items);
    return done;
}

static bool merge_folder(const char *trace, struct tg_path path, bool must_reopen, struct tg_merge *merge)
{
    struct folder folder = {path};
    bool merged = list_parts(trace, &folder) &&
                  ((!must_reopen && folder.count <= 0) || add_folder(trace, &folder, merge));
    for (int i = 0; i < folder.count; i++)
        free(folder.parts[i]);
    free(folder.parts);
    if (folder.file >= 0) {
        if (merged)
            unlinkat(folder.file, TG_ORPHANS_HEADER, 0);
        close(folder.file);
        rmdir(folder.path.text);
    }
    return merged;
}

static bool merge_locked(const char *path, struct tg_merge *merge)
{
    const struct tg_launch *launch = merge->launch;
    struct tg_trace *trace = tg_trace_open(path);
    if (!trace)
        return false;
    uint64_t job = trace->header.job;
    bool unclosed = trace->unclosed;
    bool is_ours = !launch || (launch->job == job && launch->world_size == trace->world_size);
    tg_trace_close(trace);
    if (!is_ours)
        return true;
    /* A job that was killed leaves the relay's folder and its rendezvous too. */
    struct tg_path relay = tg_relay_folder(path, job);
    bool merged = merge_folder(path, relay, false, merge);
    if (merged)
        tg_remove_folder(relay.text);
    if (!launch)
        tg_rendezvous_remove(path, job);
    return merge_folder(path, tg_parts_folder(path, job), unclosed, merge) && merged &&
           add_clocks(path, merge);
}

/* Thousands of ranks may be waiting for the lock, and the first to get it does the work of all. */
static bool another_has_merged(const char *trace, const struct tg_launch *launch)
{
    struct tg_path folder = tg_parts_folder(trace, launch->job);
    return launch->rank != 0 &&
           access(tg_path_format("%s/%s", folder.text, tg_part_name(launch->rank).text).text, F_OK) != 0;
}

static bool is_worth_waiting(enum tg_lock_result result, const struct tg_merge *merge, int64_t deadline)
{
    switch (result) {
    case TG_LOCK_MERGE_IS_WRITING:
        return true;
    case TG_LOCK_JOB_MAY_BE_WRITING:
        return !merge->launch;
    case TG_LOCK_JOB_IS_WRITING:
        return tg_now() < deadline;
    default:
        return false;
    }
}

static enum tg_lock_result await_lock(const char *trace, struct tg_merge *merge, struct tg_lock **lock)
{
    int64_t deadline = tg_now() + merge->timeout;
    for (struct stat now = {0}, before = {0};; before = now, tg_sleep(LOCK_PAUSE)) {
        if (merge->launch && another_has_merged(trace, merge->launch))
            return TG_LOCK_MERGE_IS_WRITING;
        enum tg_lock_result result = tg_lock_for_merge(trace, lock);
        if (!is_worth_waiting(result, merge, deadline))
            return result;
        /* Another's progress counts as ours, or the job would take this agent for a stuck one. */
        if (stat(trace, &now) == 0 && now.st_size != before.st_size)
            ++*merge->heartbeat;
    }
}

bool tg_merge_parts(const char *trace, struct tg_merge *merge)
{
    struct tg_lock *lock = NULL;
    enum tg_lock_result result = await_lock(trace, merge, &lock);
    if (result == TG_LOCK_FAILED)
        return merge->launch ? errno == ENOENT
                             : tg_fail("cannot open %s for writing: %s", trace, strerror(errno));
    if (result != TG_LOCK_TAKEN)
        return merge->launch || tg_fail("%s is still being written; merge it when its job has ended", trace);
    struct stat status;
    bool not_begun = merge->launch && stat(trace, &status) == 0 && status.st_size == 0;
    bool merged = not_begun || merge_locked(trace, merge);
    if (merged && merge->opened)
        *merge->opened = tg_trace_open(trace);
    tg_unlock(lock);
    return merged;
}
