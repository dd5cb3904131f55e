#include "agent/recovery/manifest.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/text.h"

#define MAGIC UINT64_C(0x3172656764656c74)
#define FOLDER_PREFIX "tracegather-"

/* These follow the head, one for each trace. */
struct entry {
    uint64_t job;
    struct tg_path trace;
};

/* The file keeps the name that the release gave it. */
static struct tg_path manifest_path(const char *folder)
{
    return tg_path_format("%s/ledger", folder);
}

static int open_locked(const char *folder, int flags)
{
    struct tg_path path = manifest_path(folder);
    int manifest = open(path.text, O_RDWR | O_CLOEXEC | flags, 0600);
    if (manifest < 0)
        return -1;
    /* A reader holds the lock for a moment, and another merge until it has removed the folder. */
    while (!tg_hold_lock(path.text, manifest) && errno == EWOULDBLOCK)
        tg_sleep(TG_MILLISECOND);
    if (tg_is_same_file(path.text, manifest))
        return manifest;
    close(manifest);
    /* Where there are no locks, asking for one has put a file into the folder that is being removed. */
    if (access(path.text, F_OK) != 0 && errno == ENOENT)
        tg_remove_folder(folder);
    errno = ENOENT;
    return -1;
}

int tg_manifest_open(const char *folder)
{
    return open_locked(folder, O_CREAT);
}

int tg_manifest_take_over(const char *folder)
{
    return open_locked(folder, 0);
}

static bool read_head(int manifest, struct tg_manifest_head *head)
{
    return tg_read_at(manifest, head, sizeof *head, 0) && head->magic == MAGIC;
}

bool tg_manifest_begin(int manifest, struct tg_manifest_head head)
{
    head.magic = MAGIC;
    return read_head(manifest, &(struct tg_manifest_head){0}) || tg_write_at(manifest, &head, sizeof head, 0);
}

static uint64_t entry_offset(size_t index)
{
    return sizeof(struct tg_manifest_head) + index * sizeof(struct entry);
}

bool tg_manifest_add_trace(int manifest, uint64_t job, const char *path)
{
    size_t count = ((size_t)lseek(manifest, 0, SEEK_END) - entry_offset(0)) / sizeof(struct entry);
    struct entry entry = {.job = job};
    tg_copy_text(entry.trace.text, sizeof entry.trace.text, path);
    return tg_write_at(manifest, &entry, sizeof entry, entry_offset(count));
}

void tg_manifest_note_life(int manifest, int64_t now)
{
    tg_write_at(manifest, &now, sizeof now, offsetof(struct tg_manifest_head, alive_at));
}

int64_t tg_manifest_last_life(int manifest)
{
    struct tg_manifest_head head;
    return read_head(manifest, &head) ? head.alive_at : 0;
}

void tg_manifest_remove(const char *folder)
{
    /* The manifest goes first, so that no merge finds a folder that is half removed. */
    unlink(manifest_path(folder).text);
    tg_remove_folder(folder);
}

static bool is_same_path(const char *a, const char *b)
{
    struct tg_path one, other;
    return strcmp(basename(a), basename(b)) == 0 && realpath(tg_path_folder(a).text, one.text) &&
           realpath(tg_path_folder(b).text, other.text) && strcmp(one.text, other.text) == 0;
}

static bool is_for(const char *path, const struct tg_trace *trace, const struct tg_manifest_head *head,
                   const struct entry *entry)
{
    if (!trace)
        return is_same_path(path, entry->trace.text);
    if (entry->job != trace->header.job || head->rank < 0 || head->rank >= trace->world_size)
        return false;
    const struct tg_rank_note *note = trace->ranks[head->rank].note;
    return note ? note->started == head->started
                : head->job_is_unique || is_same_path(path, entry->trace.text);
}

static void consider(const char *folder, const char *path, const struct tg_trace *trace,
                     struct tg_leftovers *found)
{
    int own = tg_open_own_folder(folder, geteuid());
    int manifest =
        own < 0 ? -1 : open(manifest_path(folder).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct tg_manifest_head head;
    struct entry entry;
    bool has_head = manifest >= 0 && read_head(manifest, &head);
    for (size_t i = 0; has_head && tg_read_at(manifest, &entry, sizeof entry, entry_offset(i)); i++) {
        entry.trace.text[sizeof entry.trace.text - 1] = '\0';
        if (!is_for(path, trace, &head, &entry))
            continue;
        bool is_served = tg_is_locked(manifest_path(folder).text);
        enum tg_liveness liveness = tg_process_liveness(head.owner);
        if (liveness == TG_DEAD || (liveness == TG_ELSEWHERE && !is_served))
            TG_APPEND(*found, (struct tg_leftover){tg_path_format("%s", folder), entry.job, head.rank,
                                                   (int64_t)((uint64_t)head.started + (uint64_t)head.to_wall),
                                                   is_served});
    }
    if (manifest >= 0)
        close(manifest);
    if (own >= 0)
        close(own);
}

static void search(const char *parent, const char *path, const struct tg_trace *trace,
                   struct tg_leftovers *found)
{
    DIR *folder = parent ? opendir(parent) : NULL;
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (strncmp(entry->d_name, FOLDER_PREFIX, strlen(FOLDER_PREFIX)) == 0)
            consider(tg_path_format("%s/%s", parent, entry->d_name).text, path, trace, found);
    if (folder)
        closedir(folder);
}

static int latest_of_each_rank_first(const void *left, const void *right)
{
    const struct tg_leftover *a = left, *b = right;
    return a->rank != b->rank ? TG_COMPARE(a->rank, b->rank)
                              : TG_COMPARE(b->started_on_wall, a->started_on_wall);
}

struct tg_leftovers tg_find_leftovers(const char *path, const struct tg_trace *trace)
{
    const char *of_root = trace ? trace->header.spool_folder : NULL;
    const char *parents[] = {getenv("TRACEGATHER_SPOOL_DIR"), of_root, getenv("TMPDIR"), "/tmp", "/dev/shm"};
    struct tg_leftovers found = {0};
    for (size_t i = 0; i < TG_COUNT(parents); i++)
        search(parents[i], path, trace, &found);
    TG_SORT(found, latest_of_each_rank_first);
    size_t kept = 0;
    for (size_t i = 0; i < found.count; i++)
        if (found.items[i].job == found.items->job &&
            (kept == 0 || found.items[i].rank != found.items[kept - 1].rank))
            found.items[kept++] = found.items[i];
    found.count = kept;
    return found;
}

bool tg_has_leftovers(const struct tg_trace *trace)
{
    struct tg_leftovers found = tg_find_leftovers(trace->path, trace);
    free(found.items);
    return found.count > 0;
}
