/* Finds the files that may be dumps, and takes each one's rank from its name. */
#ifndef TG_IMPORT_FLIGHT_RECORDER_FILES_H
#define TG_IMPORT_FLIGHT_RECORDER_FILES_H

#include <sys/stat.h>

#include "core/array.h"
#include "core/files.h"

struct tg_dump_file {
    char *path;
    int rank;       /* It is TG_NONE if the name has none. */
    uint64_t shape; /* Names have one shape if they differ only in digits, such as a rank's and a host's. */
};

struct tg_dump_files {
    struct tg_path folder;
    struct tg_dump_file *items; /* They are sorted by rank. */
    size_t count, capacity;
    bool is_incomplete; /* A subfolder could not be read. */
};

bool tg_has_file_type(const char *path, mode_t type);

/* Lists a folder with its subfolders, or the files beside one dump whose names differ from it only in the
 * rank. Returns false after logging why. Otherwise the caller frees the list. */
bool tg_list_dump_files(struct tg_dump_files *files, const char *path);
void tg_dump_files_free(struct tg_dump_files *files);

#endif
