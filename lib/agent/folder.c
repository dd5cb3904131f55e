#include "agent/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/log.h"
#include "runtime/control/control_file.h"

struct tg_held_file {
    char name[32];
    int file;
};

static struct tg_held_file *find(const struct tg_folder *folder, const char *name)
{
    for (size_t i = 0; i < folder->files.count; i++)
        if (strcmp(folder->files.items[i].name, name) == 0)
            return &folder->files.items[i];
    return NULL;
}

static int open_file(const struct tg_folder *folder, const char *name, int flags)
{
    return open(tg_control_file(folder->control, name).text,
                O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | flags, 0600);
}

void tg_folder_hold(struct tg_folder *folder, const char *name)
{
    struct rlimit limit;
    struct tg_held_file held = {.file = find(folder, name) ? -1 : open_file(folder, name, 0)};
    if (held.file < 0)
        return;
    /* Half of the descriptors stay free for the agent's real work. */
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || (rlim_t)held.file >= limit.rlim_cur / 2) {
        close(held.file);
        return;
    }
    tg_copy_text(held.name, sizeof held.name, name);
    TG_APPEND(folder->files, held);
}

void tg_folder_remove(struct tg_folder *folder, const char *name)
{
    unlink(tg_control_file(folder->control, name).text);
    struct tg_held_file *held = find(folder, name);
    if (held) {
        close(held->file);
        *held = folder->files.items[--folder->files.count];
    }
}

/* Nobody follows a link in the place of the members file, so that one is copied. */
static void copy_back(const struct tg_folder *folder, struct tg_held_file *held)
{
    int copy = open_file(folder, held->name, O_CREAT);
    if (copy < 0)
        return;
    char bytes[4096];
    ssize_t size;
    for (off_t offset = 0; (size = pread(held->file, bytes, sizeof bytes, offset)) > 0; offset += size)
        tg_write_at(copy, bytes, (size_t)size, (uint64_t)offset);
    close(held->file);
    held->file = copy;
}

static void put_back(const struct tg_folder *folder, struct tg_held_file *held, const char *path)
{
    if (strcmp(held->name, TG_FILE_MEMBERS) == 0) {
        copy_back(folder, held);
        return;
    }
    unlink(path);
    (void)!symlink(tg_path_format("/proc/%d/fd/%d", getpid(), held->file).text, path);
}

/* Another user may have taken the folder's name meanwhile. */
static bool make_folder(const char *path)
{
    struct stat status;
    return tg_make_folders(tg_path_folder(path).text) &&
           (mkdir(path, 0700) == 0 ||
            (lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid()));
}

static bool lacks_files(const struct tg_folder *folder)
{
    struct stat status;
    if (lstat(tg_control_file(folder->control, TG_FILE_CONTROL).text, &status) != 0)
        return errno == ENOENT;
    for (size_t i = 0; i < folder->files.count; i++)
        if (!tg_is_same_file(tg_control_file(folder->control, folder->files.items[i].name).text,
                             folder->files.items[i].file))
            return true;
    return false;
}

static void put_all_back(struct tg_folder *folder)
{
    const struct tg_setup_section *setup = &folder->control->setup;
    if (!folder->has_reported)
        tg_log("something has deleted files in %s; tracing goes on, but a kill would now lose this rank's "
               "uncommitted events (see --spool-dir)",
               setup->folder.text);
    folder->has_reported = true;
    if (!make_folder(setup->folder.text))
        return;
    for (size_t i = 0; i < folder->files.count; i++) {
        struct tg_path path = tg_control_file(folder->control, folder->files.items[i].name);
        if (!tg_is_same_file(path.text, folder->files.items[i].file))
            put_back(folder, &folder->files.items[i], path.text);
    }
    if (setup->segment[0])
        (void)!symlink(setup->segment, tg_control_file(folder->control, TG_FILE_CONTROL).text);
}

void tg_folder_repair(struct tg_folder *folder)
{
    static const char *const opened_by_name[] = {TG_FILE_CONTROL, TG_FILE_OUTBOX, TG_FILE_INBOX,
                                                 TG_FILE_MEMBERS};
    uint32_t wanted = folder->control->shared.repairs_wanted;
    for (size_t i = 0; i < TG_COUNT(opened_by_name); i++)
        tg_folder_hold(folder, opened_by_name[i]);
    if (lacks_files(folder))
        put_all_back(folder);
    folder->control->agent.repairs_done = wanted;
}

bool tg_folder_is_in_use(const struct tg_folder *folder)
{
    const struct tg_held_file *held = find(folder, TG_FILE_CONTROL);
    return tg_control_has_others(folder->control, held ? held->file : -1);
}
