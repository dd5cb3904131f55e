#include "store/publish.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/launcher.h"
#include "core/log.h"
#include "store/lock.h"

static void move_parts(const char *from, const char *to, const char *except)
{
    struct tg_path folder_path = tg_path_folder(from);
    struct tg_path prefix = tg_path_format("%s" TG_PARTS_INFIX, basename(from));
    DIR *folder = opendir(folder_path.text);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        if (strncmp(entry->d_name, prefix.text, strlen(prefix.text)) != 0 ||
            strcmp(entry->d_name, except) == 0)
            continue;
        const char *suffix = entry->d_name + strlen(basename(from));
        rename(tg_path_format("%s%s", from, suffix).text, tg_path_format("%s%s", to, suffix).text);
    }
    if (folder)
        closedir(folder);
}

static void report_move(const char *path, const char *moved_to)
{
    if (tg_job_is_writing(moved_to))
        tg_log("another job is writing %s; its trace is now %s", basename(path), moved_to);
    else
        tg_log("the earlier %s is now %s", basename(path), moved_to);
}

static bool fill_claim(const char *unready, const char *path)
{
    if (rename(unready, path) == 0)
        return true;
    int cause = errno;
    unlink(path);
    errno = cause;
    return false;
}

bool tg_publish(const char *unready, const char *path, uint64_t job, bool keep_parts)
{
    for (struct tg_path moved_to; tg_move_aside(path, &moved_to) || errno == ENOENT;) {
        if (moved_to.text[0] && access(moved_to.text, F_OK) == 0) {
            struct tg_path ours = tg_parts_folder(path, job);
            move_parts(path, moved_to.text, keep_parts ? basename(ours.text) : "");
            report_move(path, moved_to.text);
        }
        if (renameat2(AT_FDCWD, unready, AT_FDCWD, path, RENAME_NOREPLACE) == 0)
            return true;
        /* Network file systems lack RENAME_NOREPLACE, so the name is claimed with an empty file first. */
        int claim = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (claim >= 0)
            return close(claim) == 0 && fill_claim(unready, path);
        if (errno != EEXIST)
            break;
    }
    return false;
}

int tg_create_unready(const char *path, const char *unready)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        tg_log("cannot write %s: it exists and is not a regular file", path);
        return -1;
    }
    int file = -1;
    if (tg_make_folders(tg_path_folder(path).text) && (unlink(unready) == 0 || errno == ENOENT))
        file = open(unready, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        tg_log("cannot write %s: %s", path, strerror(errno));
    return file;
}
