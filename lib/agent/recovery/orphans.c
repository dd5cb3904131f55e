#include "agent/recovery/orphans.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "agent/receiver.h"
#include "agent/recovery/parts.h"
#include "core/log.h"
#include "store/trace.h"

static bool claim(const char *path)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return file >= 0 && close(file) == 0;
}

void tg_orphans_leave_header(const struct tg_control *control, const char *folder, const char *trace,
                             const struct tg_launch *launch)
{
    struct tg_path header = tg_path_format("%s/" TG_ORPHANS_HEADER, folder);
    if (!claim(header.text))
        return;
    struct tg_path unready = tg_path_format("%s.unready", header.text);
    struct tg_writer *writer = tg_create_ranks_trace(control, unready.text, launch);
    if (!writer || !tg_writer_close(writer) || rename(unready.text, header.text) != 0)
        unlink(header.text);
    tg_log("rank 0 has begun no trace at %s for this run of the rank; all ranks must be traced, start "
           "together, and name one output in a folder that they "
           "share. To make a trace of this rank's events, run: tracegather merge %s",
           trace, trace);
}

/* Returns false if the folder holds no orphans. */
static bool read_job(const char *folder, uint64_t *job)
{
    struct tg_path header = tg_path_format("%s/" TG_ORPHANS_HEADER, folder);
    int own = tg_open_own_folder(folder, geteuid());
    if (own < 0)
        return false;
    close(own);
    bool was_muted = tg_log_mute(true);
    struct tg_trace *trace = tg_parts_count(folder) > 0 ? tg_trace_open(header.text) : NULL;
    tg_log_mute(was_muted);
    if (trace) {
        *job = trace->header.job;
        tg_trace_close(trace);
    }
    return trace != NULL;
}

/* A name is taken too if other parts wait under it. */
static bool claim_for(const char *trace, const char *folder, uint64_t job)
{
    struct tg_path parts = tg_parts_folder(trace, job);
    bool has_other_parts = strcmp(parts.text, folder) != 0 && access(parts.text, F_OK) == 0;
    errno = EEXIST;
    return !has_other_parts && claim(trace);
}

static bool adopt(const char *trace, const char *folder, uint64_t job, struct tg_path *made)
{
    *made = tg_path_format("%s", trace);
    for (int number = 1; !claim_for(made->text, folder, job); number++) {
        if (errno != EEXIST)
            return tg_fail("cannot write %s: %s", made->text, strerror(errno));
        *made = tg_path_format("%s.%d", trace, number);
    }
    struct tg_path parts = tg_parts_folder(made->text, job);
    if (rename(folder, parts.text) == 0 &&
        rename(tg_path_format("%s/" TG_ORPHANS_HEADER, parts.text).text, made->text) == 0)
        return true;
    int cause = errno;
    unlink(made->text);
    /* ENOENT means that another merge has come first. */
    return cause != ENOENT && tg_fail("cannot write %s: %s", made->text, strerror(cause));
}

bool tg_orphans_adopt(const char *trace, struct tg_path *made)
{
    struct tg_path prefix = tg_path_format("%s" TG_PARTS_INFIX, basename(trace));
    DIR *siblings = opendir(tg_path_folder(trace).text);
    bool adopted = false;
    for (struct dirent *entry; siblings && !adopted && (entry = readdir(siblings));) {
        if (strncmp(entry->d_name, prefix.text, strlen(prefix.text)) != 0)
            continue;
        struct tg_path folder = tg_path_format("%s%s", trace, entry->d_name + strlen(basename(trace)));
        uint64_t job;
        adopted = read_job(folder.text, &job) && adopt(trace, folder.text, job, made);
    }
    if (siblings)
        closedir(siblings);
    return adopted;
}
