/* What a format must provide to be imported.
 *
 * A format is a folder that defines one `const struct tg_import_format`, and a row in formats.c. It
 * recognises its files, and reads each into rank traces through builder.h. The shared stages do the rest:
 * ranks, windows, groups, matching, clocks and storing. Files are read on several threads at once, so a
 * format keeps no state outside its calls. */
#ifndef TG_IMPORT_FORMAT_H
#define TG_IMPORT_FORMAT_H

#include <fts.h>

#include "import/rank_trace.h"

/* A file that a format has recognised. It is sent to other processes, so `path` is its only pointer. */
struct tg_import_file {
    char *path;
    char format[32];                  /* the format's name */
    int64_t rank, iteration, replica; /* These are what the path says, or TG_NONE. */
    int64_t process;                  /* This is the pid that a companion names, or TG_NONE. */
    int64_t size;                     /* It is TG_NONE for a pipe. */
    bool is_used;                     /* A trace has used this companion. */
};

/* A trace holds events. A companion holds none, and adds to the events of a trace. */
struct tg_import_files {
    TG_ARRAY(struct tg_import_file) traces, companions;
};

/* The question whether a file is in a format. */
struct tg_import_probe {
    struct tg_import_file *file;
    char head[512];  /* These are the file's first bytes, after gzip and UTF-16, and then zero bytes. */
    bool is_decoded; /* The head needed one of those two steps. */
    bool is_named;   /* The user named the file, and not just its folder. */
    const char *description; /* A format that refuses may say here what the file is instead (foreign.h). */
    char objection[256];     /* A format may say here why it refuses. The user sees it if all refuse. */
};

/* The reading of one trace file. */
struct tg_import_task {
    const struct tg_import_file *file;
    const struct tg_import_files *all_files;
    size_t index;               /* of the file among the traces */
    struct tg_scratch *scratch; /* for tg_builder_start */
    const char *step_range;     /* The user says that NVTX ranges of this name mark steps. It may be NULL. */
    struct tg_batch_sink sink;  /* Only chrome/stream.h sets it. */

    struct tg_rank_trace_list rank_traces; /* The format adds one for each rank in the file. */
    int64_t used_companion;                /* The format may set it to an index. It starts as TG_NONE. */
};

struct tg_import_format {
    const char *name;
    const char *endings[4]; /* Folders are searched for files with these endings, such as ".json". */
    bool (*recognises)(struct tg_import_probe *probe);
    /* This reads a file, through input.h if it may be gzipped. It returns false on failure, after tg_report.
     * It is NULL for a format of companions. */
    bool (*read)(struct tg_import_task *task);

    /* The rest is optional. */
    bool takes_pipes; /* A pipe cannot be probed and then read, so it goes to the format that sets this. */
    bool (*hides)(const FTSENT *entry);         /* The search of a folder passes this entry over. */
    int64_t (*rank_beside)(const char *path);   /* This is the rank that nearby files give, or TG_NONE. */
    const char *note_if_unused, *note_if_alone; /* These tell the user why a companion was of no use. */
};

#endif
