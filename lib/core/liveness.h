/* Tells whether another process is still alive: by its id, or by a lock that it holds on a file. The kernel
 * releases a lock when its holder dies, however that happens, so a locked file proves that its owner lives.
 *
 * The locks are flock's. On a file system that has none, a list of process ids in a second file,
 * "holder-INODE" in the same folder, stands in for the lock. */
#ifndef TG_CORE_LIVENESS_H
#define TG_CORE_LIVENESS_H

#include <stdbool.h>
#include <stdint.h>

/* Identifies a process, in a form that can be stored in a file which other nodes may read. */
struct tg_process {
    uint64_t system; /* a hash of the boot and the PID namespace in which the id is valid */
    int64_t id;
};

enum tg_liveness {
    TG_DEAD,
    TG_ALIVE,
    /* The process is of another node, boot or PID namespace, so we cannot tell. */
    TG_ELSEWHERE,
};

struct tg_process tg_process_of(int id);
enum tg_liveness tg_process_liveness(struct tg_process process);
/* A zombie exists too. This keeps errno. */
bool tg_process_exists(int id);

bool tg_is_zombie(int process);

/* Whether the process's first thread has yet to end. This needs no free descriptor. */
bool tg_process_runs(int id);

/* Creates a private file, and locks it for as long as it is open or mapped. Where the file system has no
 * locks, it is locked for as long as the process lives. Returns the descriptor, or -1 with the cause in
 * errno. */
int tg_create_locked(const char *path);
bool tg_is_locked(const char *path);

/* Does the same for a file whose holder is known. If the file or its list has been deleted, or no descriptor
 * is free, it says whether that process runs. */
bool tg_is_locked_by(const char *path, int process);

/* Takes the same kind of lock on an open file, without waiting. After a failure with EWOULDBLOCK, the caller
 * must ask again until it gets the lock, because it may have been put in a queue. */
bool tg_hold_lock(const char *path, int file);

/* Passes the lock to a child process that has inherited the file. */
bool tg_pass_lock(const char *path, int file, int process);

#endif
