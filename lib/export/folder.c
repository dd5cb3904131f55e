#include "export/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/log.h"
#include "core/text.h"
#include "work/unfinished.h"

static bool make(struct tg_folder *folder, const char *path)
{
    int length = (int)strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    folder->path = tg_path_format("%.*s", length, path);
    /* If the folder exists, the temporary one goes inside it, because its parent may be read-only or on
     * another file system. */
    folder->existed = access(folder->path.text, F_OK) == 0;
    folder->unfinished =
        tg_path_format(folder->existed ? "%s/.tracegather.%d.tmp" : "%s.%d.tmp", folder->path.text, getpid());
    tg_unfinished_lock();
    bool made =
        tg_make_folders(tg_path_folder(folder->path.text).text) && mkdir(folder->unfinished.text, 0777) == 0;
    if (made)
        tg_unfinished_add(folder->unfinished.text);
    tg_unfinished_unlock();
    return made || tg_fail("cannot write in %s: %s", path, strerror(errno));
}

/* Checks that a process other than the leader can write there. Each registers the folder for removal at
 * Ctrl-C, so that the last to be interrupted removes what is left. */
static bool attach(struct tg_folder *folder, const char *path)
{
    if (access(folder->unfinished.text, W_OK) != 0)
        return tg_fail("cannot write in %s, which must be on a file system that all nodes share: %s", path,
                       strerror(errno));
    tg_unfinished_lock();
    tg_unfinished_add(folder->unfinished.text);
    tg_unfinished_unlock();
    return true;
}

bool tg_folder_open(struct tg_folder *folder, const char *path, const struct tg_team *team)
{
    folder->team = team;
    folder->inner.text[0] = '\0';
    bool leads = tg_team_leads(team);
    if (!tg_team_agree(team, !leads || make(folder, path)))
        return false;
    struct tg_route broadcast = tg_team_broadcast_route(team);
    tg_transfer(&broadcast, &folder->unfinished, sizeof folder->unfinished);
    return tg_team_agree(team, leads || attach(folder, path)) || tg_folder_close(folder, false, "");
}

void tg_folder_expect_inner(struct tg_folder *folder, const char *name)
{
    folder->inner = tg_path_format("%s/%s", folder->unfinished.text, name);
    /* An interruption removes the paths in this order, and the outer folder must be empty by its turn. */
    tg_unfinished_lock();
    tg_unfinished_forget(folder->unfinished.text);
    tg_unfinished_add(folder->inner.text);
    tg_unfinished_add(folder->unfinished.text);
    tg_unfinished_unlock();
}

struct tg_output *tg_folder_create(const struct tg_folder *folder, const char *name_format, ...)
{
    char name[NAME_MAX + 1];
    va_list arguments;
    va_start(arguments, name_format);
    vsnprintf(name, sizeof name, name_format, arguments);
    va_end(arguments);
    return tg_output_open(tg_path_format("%s/%s", folder->unfinished.text, name).text);
}

static void warn_of_older_files(const struct tg_folder *folder, const char *pattern)
{
    struct tg_bytes first = {0};
    size_t count = 0;
    DIR *listing = opendir(folder->path.text);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (fnmatch(pattern, entry->d_name, 0) == 0 &&
            access(tg_path_format("%s/%s", folder->unfinished.text, entry->d_name).text, F_OK) != 0 &&
            count++ == 0)
            tg_text_for_terminal(entry->d_name, &first);
    if (count > 0)
        tg_log("%s also holds %s%s, which a reader may take for part of this export", folder->path.text,
               first.items, count > 1 ? " and other older files" : "");
    if (listing)
        closedir(listing);
    free(first.items);
}

static bool move_files(const char *from, const char *to)
{
    struct dirent **entries = NULL;
    int count = scandir(from, &entries, NULL, NULL);
    bool moved = count >= 0;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (moved && *name != '.')
            moved =
                rename(tg_path_format("%s/%s", from, name).text, tg_path_format("%s/%s", to, name).text) == 0;
        free(entries[i]);
    }
    free(entries);
    return moved;
}

/* An inner folder that is there already may hold the user's own files, so ours join them. */
static bool move_inner(const struct tg_folder *folder)
{
    const char *inner = folder->inner.text;
    struct tg_path target = tg_path_format("%s/%s", folder->path.text, strrchr(inner, '/') + 1);
    return rename(inner, target.text) == 0 || (move_files(inner, target.text) && rmdir(inner) == 0);
}

static bool publish(const struct tg_folder *folder)
{
    if (!folder->existed)
        return rename(folder->unfinished.text, folder->path.text) == 0;
    return (!*folder->inner.text || move_inner(folder)) &&
           move_files(folder->unfinished.text, folder->path.text);
}

bool tg_folder_close(struct tg_folder *folder, bool keep, const char *pattern)
{
    /* After this no process writes there. */
    keep = tg_team_agree(folder->team, keep);
    bool leads = tg_team_leads(folder->team);
    if (leads && keep && folder->existed)
        warn_of_older_files(folder, pattern);
    tg_unfinished_lock();
    if (leads && keep && !publish(folder))
        keep = tg_fail("cannot write in %s: %s", folder->path.text, strerror(errno));
    if (leads && *folder->inner.text)
        tg_remove_folder(folder->inner.text);
    if (leads)
        tg_remove_folder(folder->unfinished.text);
    tg_unfinished_forget(folder->inner.text);
    tg_unfinished_forget(folder->unfinished.text);
    tg_unfinished_unlock();
    return keep;
}
