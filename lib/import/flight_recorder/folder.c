#include "import/flight_recorder/folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "core/log.h"
#include "import/flight_recorder/dump.h"

#define DIGITS "0123456789"

/* A file's name, with the place of the rank's digits in it. */
struct name {
    const char *text;
    size_t first, end;
    int rank; /* It is TG_NONE if the name has none. */
};

struct file {
    struct name name;
    struct tg_dump_reading reading;
};

struct search {
    struct tg_path folder;
    TG_ARRAY(struct file) files;
    struct tg_map shapes; /* It has the shapes of the dumps' names. */
    struct tg_bytes storage[2];
};

/* The rank follows the word "rank", or else is the last number. PyTorch appends it to any prefix, so in
 * "rank_81234_3" it is 3. */
static struct name parse_name(const char *text)
{
    struct name name = {text, .rank = TG_NONE};
    bool follows_word = false;
    for (size_t at = strcspn(text, DIGITS), end; text[at]; at = end + strcspn(text + end, DIGITS)) {
        end = at + strspn(text + at, DIGITS);
        size_t word_end = at > 0 && strchr("-_=. ", text[at - 1]) ? at - 1 : at;
        bool is_named = word_end >= strlen("rank") &&
                        strncasecmp(text + word_end - strlen("rank"), "rank", strlen("rank")) == 0;
        if (is_named || !follows_word || (at == name.end + 1 && !text[end])) {
            name.first = at;
            name.end = end;
        }
        follows_word = follows_word || is_named;
    }
    int64_t rank;
    const char *digits = text + name.first;
    if (name.end > 0 && tg_take_number(&digits, TG_MAX_DUMPED_RANKS - 1, &rank))
        name.rank = (int)rank;
    return name;
}

static bool differ_only_in_rank(const struct name *a, const struct name *b)
{
    return a->first == b->first && strncmp(a->text, b->text, a->first) == 0 &&
           strcmp(a->text + a->end, b->text + b->end) == 0;
}

/* Names have one shape if they differ only in digits, such as a rank's and a host's. */
static uint64_t shape_of(const char *name)
{
    uint64_t hash = 0;
    for (; *name; name++)
        if (!isdigit((unsigned char)*name))
            hash = tg_hash_mix(hash, (unsigned char)*name);
    return hash;
}

static struct tg_path path_of(const struct search *search, const struct file *file)
{
    return tg_path_format("%s/%s", search->folder.text, file->name.text);
}

/* A message may name two files, and each needs its own storage. */
static const char *shown_path(struct search *search, const struct file *file, int which)
{
    return tg_text_for_terminal(path_of(search, file).text, &search->storage[which]);
}

static bool has_type(const char *path, mode_t type)
{
    struct stat status;
    return stat(path, &status) == 0 && (status.st_mode & S_IFMT) == type;
}

bool tg_may_name_dumps(const char *path)
{
    char start[2] = "";
    if (has_type(path, S_IFREG))
        tg_read_start_of(path, start, sizeof start);
    return has_type(path, S_IFDIR) || (*start && strchr("\x80\x1f{", *start));
}

static int compare_files(const void *a, const void *b)
{
    const struct name *first = &((const struct file *)a)->name, *second = &((const struct file *)b)->name;
    return first->rank != second->rank ? TG_COMPARE(first->rank, second->rank)
                                       : strcmp(first->text, second->text);
}

static bool list_files(struct search *search, const char *path)
{
    bool is_folder = has_type(path, S_IFDIR);
    struct name model = parse_name(basename(path));
    if (!is_folder && model.rank == TG_NONE)
        return tg_fail("%s is no trace, and its name has no rank, as a Flight Recorder dump's must", path);
    search->folder = is_folder ? tg_path_format("%s", path) : tg_path_folder(path);
    for (size_t end = strlen(search->folder.text); end > 1 && search->folder.text[end - 1] == '/';)
        search->folder.text[--end] = '\0';
    DIR *folder = opendir(search->folder.text);
    if (!folder)
        return tg_fail("cannot read %s: %s", search->folder.text, strerror(errno));
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct file file = {parse_name(entry->d_name)};
        /* Hidden files are the leftovers of copying, such as macOS's "._NAME". */
        bool is_wanted = is_folder ? *entry->d_name != '.'
                                   : file.name.rank != TG_NONE && differ_only_in_rank(&file.name, &model);
        if (is_wanted && has_type(path_of(search, &file).text, S_IFREG)) {
            file.name.text = tg_format("%s", entry->d_name);
            TG_APPEND(search->files, file);
        }
    }
    closedir(folder);
    TG_SORT(search->files, compare_files);
    return true;
}

static void read_files(struct search *search, struct tg_dumps *dumps)
{
    struct tg_group_table table = {dumps};
    for (size_t i = 0; i < search->files.count; i++) {
        struct file *file = &search->files.items[i];
        if (file->name.rank == TG_NONE)
            file->reading = (struct tg_dump_reading){TG_IS_NO_DUMP, "its name has no rank", TG_NONE};
        else
            file->reading = tg_read_dump(&table, path_of(search, file).text, file->name.rank);
        if (file->reading.outcome == TG_IS_DUMP)
            tg_map_add(&search->shapes, shape_of(file->name.text));
    }
    tg_map_free(&table.by_key);
}

/* A file that cannot be read is a rank's dump only if it is named like those that can. */
static void account_for(struct search *search, const struct file *file, struct tg_dumps *dumps)
{
    const struct tg_dump_reading *reading = &file->reading;
    bool is_of_rank = file->name.rank != TG_NONE && tg_map_find(&search->shapes, shape_of(file->name.text));
    if (is_of_rank)
        tg_add_dumped_ranks(dumps, (size_t)file->name.rank + 1);
    if (is_of_rank && reading->outcome != TG_IS_EMPTY &&
        dumps->ranks.items[file->name.rank].state != TG_DUMP_READ)
        dumps->ranks.items[file->name.rank].state = TG_DUMP_UNREADABLE;
    const char *path = shown_path(search, file, 0);
    if (reading->outcome == TG_IS_EMPTY)
        tg_log("%s is empty", path);
    else if (reading->failed_at != TG_NONE)
        tg_log("cannot read %s: %s, at byte %" PRId64, path, reading->failure, reading->failed_at);
    else if (reading->outcome == TG_IS_DAMAGED || is_of_rank)
        tg_log("cannot read %s: %s", path, reading->failure);
    else
        tg_log("skipped %s: %s", path, reading->failure);
}

/* Moves the dumps that were read into the job, even if it fails. */
static bool gather_ranks(struct search *search, struct tg_dumps *dumps)
{
    const struct file *previous = NULL;
    bool is_sound = true, has_operations = false;
    for (size_t i = 0; i < search->files.count; i++) {
        struct file *file = &search->files.items[i];
        if (file->reading.outcome != TG_IS_DUMP) {
            account_for(search, file, dumps);
            continue;
        }
        if (is_sound && previous && previous->name.rank == file->name.rank)
            is_sound =
                tg_fail("%s and %s are both dumps of rank %d; name one file to read those named like it",
                        shown_path(search, previous, 0), shown_path(search, file, 1), file->name.rank);
        tg_add_dumped_ranks(dumps, (size_t)file->name.rank + 1);
        tg_dumped_rank_free(&dumps->ranks.items[file->name.rank]);
        dumps->ranks.items[file->name.rank] = file->reading.rank;
        has_operations = has_operations || file->reading.rank.shown_group || file->reading.rank.has_statuses;
        previous = file;
    }
    if (!previous)
        return tg_fail("%s has no Flight Recorder dump that can be read", search->folder.text);
    return is_sound &&
           (has_operations || tg_fail("the dumps in %s hold no operations; TORCH_FR_BUFFER_SIZE=2000 "
                                      "turns the recorder on",
                                      search->folder.text));
}

bool tg_read_dumps(struct tg_snapshot *snapshot, const char *path)
{
    struct search search = {0};
    if (!list_files(&search, path))
        return false;
    struct tg_dumps *dumps = tg_allocate(1, sizeof *dumps);
    read_files(&search, dumps);
    bool is_read = gather_ranks(&search, dumps);
    if (is_read)
        tg_complete_dumped_groups(dumps);
    *snapshot = (struct tg_snapshot){.world_size = (int)dumps->ranks.count,
                                     .states = tg_allocate(dumps->ranks.count, sizeof *snapshot->states),
                                     .answered = tg_allocate(dumps->ranks.count, sizeof *snapshot->answered),
                                     .dumps = dumps};
    for (size_t i = 0; i < search.files.count; i++) {
        struct file *file = &search.files.items[i];
        if (file->reading.state)
            tg_snapshot_put(snapshot, file->name.rank, file->reading.state);
        free((char *)file->name.text);
    }
    free(search.files.items);
    free(search.storage[0].items);
    free(search.storage[1].items);
    tg_map_free(&search.shapes);
    if (!is_read)
        tg_snapshot_close(snapshot);
    return is_read;
}
