/* Small helpers over files. Those that return false or -1 leave the cause in errno and log nothing. */
#ifndef TG_CORE_FILES_H
#define TG_CORE_FILES_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct tg_path {
    char text[PATH_MAX];
};

/* A path that is too long comes back empty, so that using it fails. */
struct tg_path tg_path_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct tg_path tg_path_folder(const char *path);

/* A file of our installation, such as TG_LIBRARY_FILE, found relative to the running code. */
struct tg_path tg_path_installed(const char *relative);

bool tg_read_at(int file, void *data, size_t size, uint64_t offset);
bool tg_write_at(int file, const void *data, size_t size, uint64_t offset);

/* For the kernel's short texts. Empty on failure. */
void tg_read_start_of(const char *path, char *text, size_t size);

/* Whether the process's file size limit allows this size. Passing the limit would raise SIGXFSZ. */
bool tg_file_size_allowed(uint64_t size);

/* Refuses a link and another user's folder: in a shared place, anybody may have planted either. */
int tg_open_own_folder(const char *path, unsigned owner);

bool tg_is_same_file(const char *path, int file);

/* Gives back the storage of a file's first bytes, where the file system can. Offsets stay as they are. */
void tg_discard_before(int file, uint64_t offset);

bool tg_make_folders(const char *path);

/* Renames an existing file to PATH.1, PATH.2, ..., whichever is free. `moved_to` is empty if there was none.
 */
bool tg_move_aside(const char *path, struct tg_path *moved_to);

/* Removes a folder and the plain files in it. */
void tg_remove_folder(const char *path);

#endif
