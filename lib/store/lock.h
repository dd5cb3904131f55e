/* Makes sure that a trace has only one writer at a time, which is its job or a merge. Readers take no lock.
 */
#ifndef TG_STORE_LOCK_H
#define TG_STORE_LOCK_H

#include <stdbool.h>

struct tg_lock;

enum tg_lock_result {
    TG_LOCK_TAKEN,
    TG_LOCK_JOB_IS_WRITING,
    TG_LOCK_MERGE_IS_WRITING,
    TG_LOCK_JOB_MAY_BE_WRITING, /* A job on another node holds it, and may have died. Trying later will tell.
                                 */
    TG_LOCK_FAILED,             /* The cause is in errno. */
};

/* Locks a new file, which nobody else knows of yet. The lock follows it when it is renamed within its folder.
 */
struct tg_lock *tg_lock_for_job(const char *path);

/* This does not wait, and sets `lock` only if it was taken. */
enum tg_lock_result tg_lock_for_merge(const char *path, struct tg_lock **lock);

/* `lock` may be NULL. */
void tg_unlock(struct tg_lock *lock);

bool tg_job_is_writing(const char *path);

#endif
