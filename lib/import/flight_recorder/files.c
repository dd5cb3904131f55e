#include "import/flight_recorder/files.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "core/log.h"
#include "import/flight_recorder/groups.h"

#define DIGITS "0123456789"

/* A file's name, with the place of the rank's digits in it. */
struct name {
    const char *text;
    size_t first, end;
    int rank; /* It is TG_NONE if the name has none. */
};

/* How well a number in a name stands for the rank. */
enum claim {
    OTHER_RANK,
    BARE_NUMBER,
    NAMED_RANK,
};

struct search {
    struct tg_dump_files *files;
    const struct name *model; /* It is NULL if all files are wanted. */
    TG_ARRAY(char *) subfolders;
    struct tg_map visited; /* Links may lead to a folder twice, or in a circle. */
};

/* Moves `at` back over the word and one separator, if they come just before it. */
static bool take_word_before(const char *text, size_t *at, const char *word)
{
    size_t end = *at > 0 && strchr("-_=. ", text[*at - 1]) ? *at - 1 : *at, length = strlen(word);
    if (end < length || strncasecmp(text + end - length, word, length) != 0)
        return false;
    *at = end - length;
    return true;
}

static enum claim claim_of(const char *text, size_t at)
{
    if (!take_word_before(text, &at, "rank"))
        return BARE_NUMBER;
    return take_word_before(text, &at, "local") || take_word_before(text, &at, "node") ? OTHER_RANK
                                                                                       : NAMED_RANK;
}

/* The last of the numbers with the best claim is the rank. But PyTorch appends the rank to any prefix, so in
 * "rank_81234_3" it is 3. */
static struct name parse_name(const char *text)
{
    struct name name = {text, .rank = TG_NONE};
    enum claim best = OTHER_RANK;
    for (size_t at = strcspn(text, DIGITS), end; text[at]; at = end + strcspn(text + end, DIGITS)) {
        end = at + strspn(text + at, DIGITS);
        enum claim claim = claim_of(text, at);
        if (claim >= best || (at == name.end + 1 && !text[end])) {
            name.first = at;
            name.end = end;
            best = claim;
        }
    }
    int64_t rank;
    const char *digits = text + name.first;
    if (name.end > 0 && tg_take_number(&digits, TG_MAX_DUMPED_RANKS - 1, &rank))
        name.rank = (int)rank;
    return name;
}

static bool differ_only_in_rank(const struct name *a, const struct name *b)
{
    return a->rank != TG_NONE && a->first == b->first && strncmp(a->text, b->text, a->first) == 0 &&
           strcmp(a->text + a->end, b->text + b->end) == 0;
}

static uint64_t shape_of(const char *name)
{
    uint64_t hash = 0;
    for (; *name; name++)
        if (!isdigit((unsigned char)*name))
            hash = tg_hash_mix(hash, (unsigned char)*name);
    return hash;
}

bool tg_has_file_type(const char *path, mode_t type)
{
    struct stat status;
    return stat(path, &status) == 0 && (status.st_mode & S_IFMT) == type;
}

static void add_entry(struct search *search, const char *folder, const char *text)
{
    struct name name = parse_name(text);
    /* Hidden files are the leftovers of copying, such as macOS's "._NAME". */
    if (search->model ? !differ_only_in_rank(&name, search->model) : *text == '.')
        return;
    char *path = tg_format("%s/%s", folder, text);
    if (tg_has_file_type(path, S_IFREG))
        TG_APPEND(*search->files, (struct tg_dump_file){path, name.rank, shape_of(text)});
    else if (!search->model && tg_has_file_type(path, S_IFDIR))
        TG_APPEND(search->subfolders, path);
    else
        free(path);
}

static bool is_first_visit(struct search *search, DIR *folder)
{
    struct stat status;
    if (fstat(dirfd(folder), &status) != 0)
        return true;
    uint64_t *visits =
        tg_map_add(&search->visited, tg_hash_mix(tg_hash_mix(0, status.st_dev), status.st_ino));
    return (*visits)++ == 0;
}

static bool list_folder(struct search *search, const char *path)
{
    DIR *folder = opendir(path);
    if (!folder) {
        const char *cause = strerror(errno);
        struct tg_bytes storage = {0};
        tg_log("cannot read %s: %s", tg_text_for_terminal(path, &storage), cause);
        free(storage.items);
        return false;
    }
    if (is_first_visit(search, folder))
        for (const struct dirent *entry; (entry = readdir(folder));)
            add_entry(search, path, entry->d_name);
    closedir(folder);
    return true;
}

static int compare_files(const void *a, const void *b)
{
    const struct tg_dump_file *first = a, *second = b;
    return first->rank != second->rank ? TG_COMPARE(first->rank, second->rank)
                                       : strcmp(first->path, second->path);
}

bool tg_list_dump_files(struct tg_dump_files *files, const char *path)
{
    bool is_folder = tg_has_file_type(path, S_IFDIR);
    struct name model = parse_name(basename(path));
    if (!is_folder && model.rank == TG_NONE)
        return tg_fail("%s is no trace, and its name has no rank, as a Flight Recorder dump's must", path);
    *files = (struct tg_dump_files){is_folder ? tg_path_format("%s", path) : tg_path_folder(path)};
    for (size_t end = strlen(files->folder.text); end > 1 && files->folder.text[end - 1] == '/';)
        files->folder.text[--end] = '\0';
    struct search search = {files, is_folder ? NULL : &model};
    bool is_listed = list_folder(&search, files->folder.text);
    for (size_t i = 0; i < search.subfolders.count; i++) {
        if (!list_folder(&search, search.subfolders.items[i]))
            files->is_incomplete = true;
        free(search.subfolders.items[i]);
    }
    free(search.subfolders.items);
    tg_map_free(&search.visited);
    TG_SORT(*files, compare_files);
    return is_listed;
}

void tg_dump_files_free(struct tg_dump_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->items[i].path);
    free(files->items);
}
