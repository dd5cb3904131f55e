#include "import/discovery.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "core/text.h"
#include "import/foreign.h"
#include "import/formats.h"
#include "import/input.h"
#include "import/report.h"
#include "import/servers.h"
#include "import/text.h"
#include "store/schema.h"

struct foreign_file {
    char *path, *description;
};

struct finder {
    struct tg_import_files *files;
    struct tg_map seen; /* by device and inode, so that a file that is named twice is read once */
    uint64_t output;    /* the same key for the output, if it exists */
    TG_ARRAY(struct foreign_file) foreign;
};

static int64_t rank_in_path(const char *path, const struct tg_import_format *format)
{
    const char *name = basename(path);
    int64_t rank = tg_number_after(name, strlen(name), "rank", TG_PREFIX_ANYWHERE);
    if (rank == TG_NONE && format->rank_beside)
        rank = format->rank_beside(path);
    if (rank == TG_NONE)
        rank = tg_number_in_folders(path, "rank");
    if (rank == TG_NONE)
        rank = tg_number_after(name, strlen(name), "worker", TG_PREFIX_AT_START);
    return rank < TG_MAX_RANKS ? rank : TG_NONE;
}

static bool read_head(struct tg_import_probe *probe)
{
    struct tg_input *input = tg_input_open(probe->file->path);
    if (!input) {
        tg_report(probe->file->path, "cannot be read: %s", strerror(errno));
        return false;
    }
    for (size_t size = 0, got = 1; got > 0 && size + TG_MIN_INPUT_ROOM < sizeof probe->head; size += got)
        got = tg_input_read(input, probe->head + size, sizeof probe->head - 1 - size);
    probe->is_decoded = tg_input_is_decoded(input);
    tg_input_close(input);
    return true;
}

static char *copy_of(const char *path)
{
    return tg_format("%s", path);
}

/* Returns NULL if no format takes the file. The user is told now, or by tell_of_foreign_files. */
static const struct tg_import_format *recognise(struct finder *finder, struct tg_import_probe *probe)
{
    const char *path = probe->file->path;
    char *description = tg_describe_archive(probe);
    bool is_archive = description != NULL;
    for (const struct tg_import_format *const *format = tg_import_formats;
         !is_archive && *format && !probe->description; format++)
        if ((*format)->recognises(probe))
            return *format;
    description = is_archive ? description : tg_describe_foreign(probe);
    if (description && !is_archive && !probe->is_named) {
        TG_APPEND(finder->foreign, (struct foreign_file){copy_of(path), description});
        return NULL;
    }
    if (description)
        tg_report(path, "skipped: it is %s", description);
    else
        tg_report(path, "skipped: it is not a trace (%s)", probe->objection);
    free(description);
    return NULL;
}

/* Profilers write their other formats beside the one that we read, and those need no word. */
static void tell_of_foreign_files(struct finder *finder)
{
    struct tg_map stems = {0};
    for (size_t i = 0; i < finder->files->traces.count; i++) {
        const char *path = finder->files->traces.items[i].path, *ending = strrchr(path, '.');
        tg_map_add(&stems, tg_hash_bytes(0, path, (size_t)(basename(path) - path)));
        tg_map_add(&stems, tg_hash_bytes(0, path, ending ? (size_t)(ending - path) + 1 : 0));
    }
    for (size_t i = 0; i < finder->foreign.count; i++) {
        struct foreign_file file = finder->foreign.items[i];
        if (!tg_map_find(&stems, tg_hash_bytes(0, file.path, tg_foreign_stem(file.path))))
            tg_report(file.path, "skipped: it is %s", file.description);
        free(file.path);
        free(file.description);
    }
    free(finder->foreign.items);
    tg_map_free(&stems);
}

static const struct tg_import_format *format_of_pipes(void)
{
    const struct tg_import_format *const *format = tg_import_formats;
    while (*format && !(*format)->takes_pipes)
        format++;
    return *format;
}

static uint64_t identity(const struct stat *status)
{
    return tg_hash_mix(status->st_dev, status->st_ino);
}

static bool take_file(struct finder *finder, const FTSENT *entry)
{
    char *path = entry->fts_path;
    const struct stat *status = entry->fts_statp;
    if ((*tg_map_add(&finder->seen, identity(status)))++)
        return true;
    bool is_regular = S_ISREG(status->st_mode);
    struct tg_import_file file = {.path = path,
                                  .iteration = tg_number_in_folders(path, "iteration"),
                                  .replica = tg_replica_in_path(path),
                                  .process = TG_NONE,
                                  .size = is_regular ? status->st_size : TG_NONE};
    struct tg_import_probe probe = {&file, .is_named = entry->fts_level == FTS_ROOTLEVEL};
    if (is_regular && !read_head(&probe))
        return false;
    const struct tg_import_format *format = is_regular ? recognise(finder, &probe) : format_of_pipes();
    if (!format)
        return true;
    if (identity(status) == finder->output) {
        tg_report(path, "-o names this input");
        return false;
    }
    tg_copy_text(file.format, sizeof file.format, format->name);
    file.rank = rank_in_path(path, format);
    file.path = copy_of(path);
    if (format->read)
        TG_APPEND(finder->files->traces, file);
    else
        TG_APPEND(finder->files->companions, file);
    return true;
}

static bool has_ending(const char *name, const char *const *endings, size_t count)
{
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < count; i++)
        if (endings[i] && strcasecmp(ending, endings[i]) == 0)
            return true;
    return false;
}

static bool is_wanted(const FTSENT *entry)
{
    /* Any format's file may be gzipped. The other archives are looked at to tell the user to unpack them. */
    static const char *const archives[] = {".gz", ".gzip", ".zip", ".zst", ".xz", ".bz2", ".tar", ".tgz"};
    if (entry->fts_level == FTS_ROOTLEVEL)
        return true;
    if (entry->fts_name[0] == '.' || strcmp(entry->fts_name, "__MACOSX") == 0)
        return false;
    bool wanted = entry->fts_info == FTS_D || entry->fts_info == FTS_DNR ||
                  has_ending(entry->fts_name, archives, TG_COUNT(archives)) ||
                  tg_may_be_foreign(entry->fts_name);
    for (const struct tg_import_format *const *format = tg_import_formats; *format; format++) {
        if ((*format)->hides && (*format)->hides(entry))
            return false;
        if (has_ending(entry->fts_name, (*format)->endings, TG_COUNT((*format)->endings)))
            wanted = true;
    }
    return wanted;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static bool search(struct finder *finder, char *path)
{
    FTS *tree = fts_open((char *[]){path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    if (!tree) {
        tg_report(path, "cannot be read: %s", strerror(errno));
        return false;
    }
    bool valid = true;
    for (FTSENT *entry; valid && (entry = fts_read(tree));) {
        int info = entry->fts_info;
        if (!is_wanted(entry)) {
            fts_set(tree, entry, FTS_SKIP);
        } else if (info == FTS_F || (info == FTS_DEFAULT && entry->fts_level == FTS_ROOTLEVEL)) {
            valid = take_file(finder, entry);
        } else if (info == FTS_DNR || info == FTS_ERR || info == FTS_NS || info == FTS_SLNONE) {
            tg_report(entry->fts_path, "cannot be read: %s",
                      strerror(entry->fts_errno ? entry->fts_errno : ENOENT));
            valid = false;
        }
    }
    fts_close(tree);
    return valid;
}

bool tg_find_import_files(struct tg_import_files *files, char *const *paths, size_t count, const char *output)
{
    struct stat status;
    struct finder finder = {files, .output = stat(output, &status) == 0 ? identity(&status) : 0};
    bool valid = true;
    for (size_t i = 0; valid && i < count; i++)
        valid = search(&finder, paths[i]);
    tg_map_free(&finder.seen);
    tell_of_foreign_files(&finder);
    tg_skip_server_files(files);
    const char *subject = count == 1 ? paths[0] : "the inputs";
    if (valid && files->traces.count == 0 && files->companions.count > 0)
        tg_report(subject, "no trace was found; %s", tg_format_of(files->companions.items)->note_if_alone);
    else if (valid && files->traces.count == 0)
        tg_report(subject, "no trace was found");
    return valid && files->traces.count > 0;
}

void tg_import_files_free(struct tg_import_files *files)
{
    for (size_t i = 0; i < files->traces.count; i++)
        free(files->traces.items[i].path);
    for (size_t i = 0; i < files->companions.count; i++)
        free(files->companions.items[i].path);
    free(files->traces.items);
    free(files->companions.items);
}
