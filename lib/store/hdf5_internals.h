/* Everything that we take from HDF5 beyond its public API, in one place. docs/architecture.md lists why each
 * is needed, and tests/unit/test_hdf5_internals.c fails if a version of HDF5 changes one. Private to
 * lib/store. */
#ifndef TG_STORE_HDF5_INTERNALS_H
#define TG_STORE_HDF5_INTERNALS_H

#include <hdf5.h>
#include <stdbool.h>

/* Makes this thread keep the cause of each HDF5 failure, in place of printing HDF5's stack of errors. */
void tg_hdf5_catch_errors(void);
void tg_hdf5_forget_cause(void);

/* Returns why this thread's last HDF5 call failed, in the system's own words where HDF5 quotes them. */
const char *tg_hdf5_cause(void);

/* Logs that the file is damaged, with that cause, and returns false. */
bool tg_fail_damaged(const char *path);

struct tg_superblock {
    bool unclosed; /* The file's writer is still at work, or was killed. */
    bool can_grow; /* It may grow while it is read. A tool such as h5repack ends that. */
};

/* Reads the head of the file without HDF5, which does not check the length of a live file, and whose errors
 * do not tell a truncated file from a foreign one. Returns false, with a message, for either. */
bool tg_hdf5_read_superblock(const char *path, struct tg_superblock *superblock);

/* Lets a file be opened although its writer has marked it as open. */
bool tg_hdf5_ignore_open_mark(hid_t access);

/* Lets a file be opened although it seems shorter than its recorded end. HDF5 reads the length first, so it
 * takes a file for cut off if the writer closes it just then. */
bool tg_hdf5_ignore_length(hid_t access);

/* Does what `h5clear --status --increment` does. A killed writer leaves the file marked as open, and with a
 * recorded end that is short of its data. */
bool tg_hdf5_repair(const char *path, hid_t access);

#endif
