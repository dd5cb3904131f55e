/* Finds the traces among files and folders, and what their names say of them. */
#ifndef TG_IMPORT_DISCOVERY_H
#define TG_IMPORT_DISCOVERY_H

#include "core/array.h"

struct tg_import_file {
    char *path;
    int64_t rank, iteration; /* by its path, or TG_NONE */
    int64_t process;         /* that an execution trace names, or TG_NONE */
    int64_t size;            /* TG_NONE for a pipe */
    bool is_used;
};

struct tg_import_files {
    TG_ARRAY(struct tg_import_file) traces, companions;
};

/* Takes a zeroed struct, and notes each file that it skips. False on failure, with a message. */
bool tg_find_import_files(struct tg_import_files *files, char *const *paths, size_t count,
                          const char *output);
void tg_import_files_free(struct tg_import_files *files);

#endif
