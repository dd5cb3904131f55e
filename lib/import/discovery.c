#include "import/discovery.h"

#include <dirent.h>
#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/files.h"
#include "core/log.h"
#include "core/map.h"
#include "core/model.h"
#include "core/text.h"
#include "import/report.h"
#include "store/schema.h"

#define ASCEND_FOLDER "ASCEND_PROFILER_OUTPUT"

enum content {
    OTHER,
    TRACE,
    EXECUTION,
};

struct finder {
    struct tg_import_files *files;
    struct tg_map seen; /* by device and inode */
    uint64_t output;
};

/* The number after the last `word` in a name, as in rank3, rank-3, RANK_03 or rank=3. */
static int64_t number_after(const char *name, size_t length, const char *prefix, bool only_at_start)
{
    int64_t found = TG_NONE;
    for (const char *at = name; (at = strcasestr(at, prefix)) && at < name + length; at++) {
        const char *digits = at + strlen(prefix);
        digits += *digits && strchr("-_=. ", *digits);
        if (at == name || !only_at_start)
            tg_take_number(&digits, INT32_MAX, &found);
    }
    return found;
}

static int64_t number_in_folders(const char *path, const char *prefix)
{
    int64_t found = TG_NONE;
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        int64_t number = number_after(path, (size_t)(slash - path), prefix, true);
        found = number != TG_NONE ? number : found;
    }
    return found;
}

/* torch_npu leaves profiler_info_RANK.json beside the folder of its results. */
static int64_t ascend_rank(const char *path)
{
    struct tg_path folder = tg_path_format("%s/..", tg_path_folder(path).text);
    int64_t rank = TG_NONE;
    DIR *entries =
        strncmp(basename(path), "trace_view.json", strlen("trace_view.json")) ? NULL : opendir(folder.text);
    for (struct dirent *entry; entries && rank == TG_NONE && (entry = readdir(entries));)
        rank = number_after(entry->d_name, strlen(entry->d_name), "profiler_info", true);
    if (entries)
        closedir(entries);
    return rank;
}

static int64_t rank_in_path(const char *path)
{
    const char *name = basename(path);
    int64_t rank = number_after(name, strlen(name), "rank", false);
    rank = rank != TG_NONE ? rank : ascend_rank(path);
    rank = rank != TG_NONE ? rank : number_in_folders(path, "rank");
    rank = rank != TG_NONE ? rank : number_after(name, strlen(name), "worker", true);
    return rank < TG_MAX_RANKS ? rank : TG_NONE;
}

static enum content sniff_list(struct tg_scanner *scanner)
{
    while (tg_scan_item(scanner) && tg_scan_enter(scanner, TG_TOKEN_OBJECT)) {
        bool is_empty = true;
        for (; tg_scan_key(scanner); is_empty = false) {
            if (tg_scanned(scanner, "ph"))
                return TRACE;
            tg_scan_skip(scanner, tg_scan_value(scanner));
        }
        if (!is_empty)
            break;
    }
    return OTHER;
}

static enum content sniff_object(struct tg_scanner *scanner, struct tg_import_file *file)
{
    bool has_schema = false, has_nodes = false, is_kineto = false;
    while (!(has_schema && has_nodes) && tg_scan_key(scanner)) {
        if (tg_scanned(scanner, "traceEvents"))
            return TRACE;
        has_schema |= tg_scanned(scanner, "schema");
        has_nodes |= tg_scanned(scanner, "nodes");
        is_kineto |= tg_scanned(scanner, "deviceProperties") || tg_scanned(scanner, "distributedInfo");
        if (tg_scanned(scanner, "pid"))
            tg_scan_integer(scanner, &file->process);
        else if (!has_schema || !has_nodes)
            tg_scan_skip(scanner, tg_scan_value(scanner));
    }
    return has_schema && has_nodes ? EXECUTION : is_kineto && scanner->state != TG_SCAN_VALID ? TRACE : OTHER;
}

static const char *foreign_format(const struct tg_scanner *scanner)
{
    static const char *const formats[][2] = {{"PK\x03\x04", "a zip archive; unpack it first"},
                                             {"\x28\xb5\x2f\xfd", "packed by zstd; unpack it first"},
                                             {"BZh", "packed by bzip2; unpack it first"},
                                             {"\xfd"
                                              "7zXZ",
                                              "packed by xz; unpack it first"},
                                             {"\x1f\x8b", "gzipped twice; unpack it first"},
                                             {"\x89HDF", "an HDF5 file, which needs no import"},
                                             {"version https://git-lfs", "a Git LFS pointer, not the file"}};
    for (size_t i = 0; i < TG_COUNT(formats); i++)
        if (strncmp(scanner->at, formats[i][0], strlen(formats[i][0])) == 0)
            return formats[i][1];
    return scanner->end - scanner->at > 262 && memcmp(scanner->at + 257, "ustar", 5) == 0
               ? "a tar archive; unpack it first"
               : NULL;
}

static bool has_json_name(const char *name)
{
    static const char *const endings[] = {".json", ".gz", ".gzip", ".trace", ".zip",
                                          ".zst",  ".xz", ".bz2",  ".tar",   ".tgz"};
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < TG_COUNT(endings); i++)
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    return false;
}

static enum content sniff(struct tg_scanner *scanner, struct tg_import_file *file)
{
    const char *foreign = foreign_format(scanner), *name = basename(file->path);
    enum tg_token token = foreign ? TG_TOKEN_NONE : tg_scan_value(scanner);
    enum content content = token == TG_TOKEN_ARRAY    ? sniff_list(scanner)
                           : token == TG_TOKEN_OBJECT ? sniff_object(scanner, file)
                                                      : OTHER;
    /* Leaving a rank out in silence would hide that its file is empty or damaged. */
    if (content == OTHER && scanner->state != TG_SCAN_VALID && strcasestr(name, ".json") &&
        number_after(name, strlen(name), "rank", false) != TG_NONE)
        return TRACE;
    if (content != OTHER)
        return content;
    if (foreign)
        tg_report(file->path, "skipped: it is %s", foreign);
    else if (scanner->state == TG_SCAN_VALID)
        tg_report(file->path, "skipped: it is not a trace (no list of events at byte %" PRIu64 " or before)",
                  scanner->passed + (uint64_t)(scanner->at - scanner->buffer.items));
    else
        tg_report(file->path, "skipped: it is not a trace (at byte %" PRIu64 ", %s)", scanner->stopped_at,
                  scanner->state == TG_SCAN_FAILED ? scanner->failure : "it ends");
    return OTHER;
}

static uint64_t identity(const struct stat *status)
{
    return tg_hash_mix(status->st_dev, status->st_ino);
}

static bool take_file(struct finder *finder, const char *path, const struct stat *status)
{
    if ((*tg_map_add(&finder->seen, identity(status)))++)
        return true;
    struct tg_import_file file = {strdup(path), rank_in_path(path), number_in_folders(path, "iteration"),
                                  TG_NONE, S_ISREG(status->st_mode) ? status->st_size : TG_NONE};
    if (!file.path)
        tg_out_of_memory();
    /* A pipe can be read only once. */
    enum content content = TRACE;
    if (S_ISREG(status->st_mode)) {
        struct tg_scanner scanner;
        if (!tg_scanner_open(&scanner, path)) {
            tg_report(path, "cannot be read: %s", strerror(errno));
            free(file.path);
            return false;
        }
        content = sniff(&scanner, &file);
        tg_scanner_close(&scanner);
    }
    if (content == TRACE)
        TG_APPEND(finder->files->traces, file);
    else if (content == EXECUTION)
        TG_APPEND(finder->files->companions, file);
    else
        free(file.path);
    if (content != OTHER && identity(status) == finder->output) {
        tg_report(path, "-o names this input");
        return false;
    }
    return true;
}

/* CANN's own folders repeat the events of trace_view.json. */
static bool is_wanted(const FTSENT *entry)
{
    if (entry->fts_level == FTS_ROOTLEVEL)
        return true;
    if (entry->fts_name[0] == '.' || strcmp(entry->fts_name, "__MACOSX") == 0)
        return false;
    if (entry->fts_info == FTS_D)
        return strncmp(entry->fts_name, "PROF_", 5) != 0 ||
               access(tg_path_format("%s/" ASCEND_FOLDER, tg_path_folder(entry->fts_path).text).text, F_OK) !=
                   0;
    if (strncmp(entry->fts_name, "profiler_info", 13) == 0 ||
        strcmp(entry->fts_name, "profiler_metadata.json") == 0 ||
        (strcmp(entry->fts_parent->fts_name, ASCEND_FOLDER) == 0 && !strstr(entry->fts_name, "trace_view")))
        return false;
    return entry->fts_info == FTS_DNR || has_json_name(entry->fts_name);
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
            valid = take_file(finder, entry->fts_path, entry->fts_statp);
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
    if (valid && files->traces.count == 0)
        tg_report(count == 1 ? paths[0] : "the inputs", "no trace was found%s",
                  files->companions.count
                      ? "; an execution trace has no times, and needs the profiler's trace beside it"
                      : "");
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
