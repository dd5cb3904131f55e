/* Small helpers for paths, files and folders. A tg_path is passed by value, so it needs no freeing. A
 * function that fails returns false or -1, leaves the cause in errno, and logs nothing. */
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

/* Returns the path of a file of our installation, such as TG_LIBRARY_FILE. It is found relative to the
 * running code, so the installation can be moved. */
struct tg_path tg_path_installed(const char *relative);

/* These transfer all `size` bytes, or fail. A file that ends too soon gives ENODATA. */
bool tg_read_at(int file, void *data, size_t size, uint64_t offset);
bool tg_write_at(int file, const void *data, size_t size, uint64_t offset);

/* Reads as much of a short file, such as one in /proc, as fits into a string. The string is empty on
 * failure. */
void tg_read_start_of(const char *path, char *text, size_t size);

/* Does the same with a file that is kept open. Returns whether there was any text. */
bool tg_reread(int file, char *text, size_t size);

/* Whether the process's file size limit allows this size. Passing the limit would raise SIGXFSZ. */
bool tg_file_size_allowed(uint64_t size);

/* Opens a folder, but refuses a symbolic link and a folder of another user. In a shared folder such as /tmp,
 * anybody may have put either there. */
int tg_open_own_folder(const char *path, unsigned owner);

/* Opens it in the same way on a shared file system, where another node may have just created it. */
int tg_open_shared_folder(const char *path, unsigned owner);

/* Creates a private folder if it is missing, with its parents, and opens it in the same way. */
int tg_make_own_folder(const char *path);

bool tg_is_same_file(const char *path, int file);

/* Tells a file, a pipe or a socket from all others that exist. It is all zeros for a closed descriptor. */
struct tg_file_id {
    uint64_t device, inode;
};

struct tg_file_id tg_file_id_of(int file);
bool tg_is_that_file(int file, struct tg_file_id id);

/* Opens /dev/null under each of descriptors 0 to 2 that is closed, so that no other file takes its number. An
 * exec closes them again. */
void tg_occupy_standard_streams(void);

/* Frees the storage of a file's first bytes, where the file system can. Offsets stay as they are. */
void tg_discard_before(int file, uint64_t offset);

bool tg_make_folders(const char *path);

/* Renames an existing file to PATH.1, PATH.2, ..., whichever is free. `moved_to` is empty if there was none.
 */
bool tg_move_aside(const char *path, struct tg_path *moved_to);

/* Removes a folder and the plain files in it. */
void tg_remove_folder(const char *path);

#endif
