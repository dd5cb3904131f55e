#include "import/foreign.h"

#include <fnmatch.h>
#include <string.h>

#include "core/text.h"
#include "import/text.h"

#define NSIGHT_REPORT "a report of Nsight Systems"

/* A file fits a row by its name or by its first bytes. */
static const struct kind {
    const char *pattern, *magic, *description;
} kinds[] = {
    {"*.nsys-rep", TG_NSIGHT_REPORT_MAGIC, NSIGHT_REPORT},
    {"*.qdrep", NULL, NSIGHT_REPORT},
    {"*.qdstrm", NULL,
     "a raw stream of Nsight Systems; its QdstrmImporter makes a report of it, to be exported"},
    {NULL, "{\"data\":[\"", "perhaps a JSON export of Nsight Systems; export it with --type sqlite instead"},
    {"*.ncu-rep", NULL, "a report of Nsight Compute, which has no timeline"},
    {"*.otf2", NULL, "an OTF2 archive, which is not read"},
    {"*.xplane.pb", NULL, "an XPlane file of JAX or TensorFlow, which is not read"},
    {"*.pftrace", NULL, "a Perfetto trace, such as rocprof writes, which is not read"},
    {"*.perfetto-trace", NULL, "a Perfetto trace, which is not read"},
    {"*_kernel_trace.csv", NULL, TG_ROCPROF_OUTPUT},
    {"*.rpd", "{\"rocprofiler-sdk-tool\"", TG_ROCPROF_OUTPUT},
    {"ascend_pytorch_profiler*.db", NULL, TG_TORCH_NPU_DATABASE},
    {"msprof_*.db", NULL, TG_TORCH_NPU_DATABASE},
    {"*_trace_rank_*[0-9]", "\x80\x02}",
     "perhaps a dump of PyTorch's Flight Recorder; 'tracegather hang' reads those"},
    /* A build with SQLite describes all databases itself. */
    {"*.sqlite", TG_SQLITE_MAGIC, "an SQLite database, and this build has no SQLite to read it with"},
};

static bool has_name(const struct kind *kind, const char *path)
{
    return kind->pattern && fnmatch(kind->pattern, basename(path), FNM_CASEFOLD) == 0;
}

static bool is_nsight_report(const struct kind *kind)
{
    return strcmp(kind->description, NSIGHT_REPORT) == 0;
}

bool tg_may_be_foreign(const char *name)
{
    bool found = fnmatch("*.db", name, FNM_CASEFOLD) == 0;
    for (size_t i = 0; !found && i < TG_COUNT(kinds); i++)
        found = has_name(&kinds[i], name);
    return found;
}

char *tg_describe_archive(const struct tg_import_probe *probe)
{
    static const struct {
        size_t offset;
        const char *magic, *description;
    } archives[] = {
        {0, "PK\x03\x04", "a zip archive; unpack it first"},
        {0, "\x28\xb5\x2f\xfd", "packed by zstd; unpack it first"},
        {0, "BZh", "packed by bzip2; unpack it first"},
        {0, "\3757zXZ", "packed by xz; unpack it first"},
        {0, "\x1f\x8b", "gzipped twice; unpack it first"},
        {0, "\x89HDF",
         "an HDF5 file; a trace of ours needs no import, and Nsight Systems must export with --type sqlite"},
        {0, "version https://git-lfs", "a Git LFS pointer, not the file"},
        {257, "ustar", "a tar archive; unpack it first"}};
    for (size_t i = 0; i < TG_COUNT(archives); i++)
        if (tg_starts_with(probe->head + archives[i].offset, archives[i].magic))
            return tg_format("%s", archives[i].description);
    return NULL;
}

static size_t length_without_ending(const char *path)
{
    const char *ending = strrchr(basename(path), '.');
    return ending ? (size_t)(ending - path) : strlen(path);
}

/* Appends a path as one word for a shell, which no option can be mistaken for. */
static void append_word(struct tg_bytes *command, const char *path, size_t length, const char *ending)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/";
    size_t quotes = strspn(path, plain) < length;
    tg_bytes_append(command, " '", 1 + quotes);
    tg_bytes_append(command, "./", *path == '-' ? 2 : 0);
    for (size_t i = 0; i < length; i++)
        tg_bytes_append(command, path[i] == '\'' ? "'\\''" : &path[i], path[i] == '\'' ? 4 : 1);
    tg_bytes_append(command, ending, strlen(ending));
    tg_bytes_append(command, "'", quotes);
}

static char *describe_nsight_report(const char *path)
{
    static const char start[] =
        NSIGHT_REPORT "; convert it with: nsys export --type sqlite --include-json true -o";
    struct tg_bytes text = {0};
    tg_bytes_append(&text, start, strlen(start));
    append_word(&text, path, length_without_ending(path), ".sqlite");
    append_word(&text, path, strlen(path), "");
    tg_bytes_append(&text, "", 1);
    return text.items;
}

char *tg_describe_foreign(const struct tg_import_probe *probe)
{
    const char *path = probe->file->path;
    if (probe->description)
        return tg_format("%s", probe->description);
    for (const struct kind *kind = kinds; kind < kinds + TG_COUNT(kinds); kind++)
        if (has_name(kind, path) || (kind->magic && tg_starts_with(probe->head, kind->magic)))
            return is_nsight_report(kind) ? describe_nsight_report(path) : tg_format("%s", kind->description);
    return NULL;
}

size_t tg_foreign_stem(const char *path)
{
    for (const struct kind *kind = kinds; kind < kinds + TG_COUNT(kinds); kind++)
        if (is_nsight_report(kind) && has_name(kind, path))
            return length_without_ending(path) + 1;
    return (size_t)(basename(path) - path);
}
