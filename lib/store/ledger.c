#include "store/ledger.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/text.h"

#define MAGIC UINT64_C(0x3172656764656c74)
#define FOLDER_PREFIX "tracegather-"

/* These follow the head. */
struct entry {
    uint64_t job;
    struct tg_path trace;
};

static struct tg_path ledger_path(const char *folder)
{
    return tg_path_format("%s/ledger", folder);
}

static int open_locked(const char *folder, int flags)
{
    struct tg_path path = ledger_path(folder);
    int ledger = open(path.text, O_RDWR | O_CLOEXEC | flags, 0600);
    if (ledger < 0)
        return -1;
    /* A reader holds the lock for a moment, and another merge until it has removed the folder. */
    while (!tg_hold_lock(path.text, ledger) && errno == EWOULDBLOCK)
        tg_sleep(TG_MILLISECOND);
    if (tg_is_same_file(path.text, ledger))
        return ledger;
    close(ledger);
    /* Where there are no locks, asking for one has put a file into the folder that is being removed. */
    if (access(path.text, F_OK) != 0 && errno == ENOENT)
        tg_remove_folder(folder);
    errno = ENOENT;
    return -1;
}

int tg_ledger_open(const char *folder)
{
    return open_locked(folder, O_CREAT);
}

int tg_ledger_take_over(const char *folder)
{
    return open_locked(folder, 0);
}

static bool read_head(int ledger, struct tg_ledger_head *head)
{
    return tg_read_at(ledger, head, sizeof *head, 0) && head->magic == MAGIC;
}

bool tg_ledger_begin(int ledger, struct tg_ledger_head head)
{
    head.magic = MAGIC;
    return read_head(ledger, &(struct tg_ledger_head){0}) || tg_write_at(ledger, &head, sizeof head, 0);
}

static uint64_t entry_offset(size_t index)
{
    return sizeof(struct tg_ledger_head) + index * sizeof(struct entry);
}

bool tg_ledger_add_trace(int ledger, uint64_t job, const char *path)
{
    size_t count = ((size_t)lseek(ledger, 0, SEEK_END) - entry_offset(0)) / sizeof(struct entry);
    struct entry entry = {.job = job};
    tg_copy_text(entry.trace.text, sizeof entry.trace.text, path);
    return tg_write_at(ledger, &entry, sizeof entry, entry_offset(count));
}

void tg_ledger_note_life(int ledger, int64_t now)
{
    tg_write_at(ledger, &now, sizeof now, offsetof(struct tg_ledger_head, alive_at));
}

int64_t tg_ledger_last_life(int ledger)
{
    struct tg_ledger_head head;
    return read_head(ledger, &head) ? head.alive_at : 0;
}

void tg_ledger_remove(const char *folder)
{
    /* First, so that nobody finds half of a folder. */
    unlink(ledger_path(folder).text);
    tg_remove_folder(folder);
}

static bool is_same_place(const char *a, const char *b)
{
    struct tg_path one, other;
    return strcmp(basename(a), basename(b)) == 0 && realpath(tg_path_folder(a).text, one.text) &&
           realpath(tg_path_folder(b).text, other.text) && strcmp(one.text, other.text) == 0;
}

static bool is_for(const char *path, const struct tg_trace *trace, const struct tg_ledger_head *head,
                   const struct entry *entry)
{
    if (!trace)
        return is_same_place(path, entry->trace.text);
    if (entry->job != trace->header.job || head->rank < 0 || head->rank >= trace->world_size)
        return false;
    const struct tg_rank_note *note = trace->ranks[head->rank].note;
    return note ? note->started == head->started
                : head->job_is_unique || is_same_place(path, entry->trace.text);
}

static void consider(const char *folder, const char *path, const struct tg_trace *trace,
                     struct tg_leftovers *found)
{
    int own = tg_open_own_folder(folder, geteuid());
    int ledger =
        own < 0 ? -1 : open(ledger_path(folder).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct tg_ledger_head head;
    struct entry entry;
    bool has_head = ledger >= 0 && read_head(ledger, &head);
    for (size_t i = 0; has_head && tg_read_at(ledger, &entry, sizeof entry, entry_offset(i)); i++) {
        entry.trace.text[sizeof entry.trace.text - 1] = '\0';
        if (!is_for(path, trace, &head, &entry))
            continue;
        bool is_served = tg_is_locked(ledger_path(folder).text);
        enum tg_life life = tg_process_life(head.owner);
        if (life == TG_DEAD || (life == TG_ELSEWHERE && !is_served))
            TG_APPEND(*found, (struct tg_leftover){tg_path_format("%s", folder), entry.job, head.rank,
                                                   (int64_t)((uint64_t)head.started + (uint64_t)head.to_wall),
                                                   is_served});
    }
    if (ledger >= 0)
        close(ledger);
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
    return a->rank != b->rank ? TG_ORDER(a->rank, b->rank) : TG_ORDER(b->started_on_wall, a->started_on_wall);
}

struct tg_leftovers tg_find_leftovers(const char *path, const struct tg_trace *trace)
{
    const char *line = trace ? strstr(trace->header.settings, "\n" TG_SPOOLED_IN) : NULL;
    const char *value = line ? line + strlen("\n" TG_SPOOLED_IN) : "";
    struct tg_path of_root = tg_path_format("%.*s", (int)strcspn(value, "\n"), value);
    const char *parents[] = {getenv("TRACEGATHER_SPOOL_DIR"), of_root.text, getenv("TMPDIR"), "/tmp",
                             "/dev/shm"};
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
