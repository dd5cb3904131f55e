/* Keeps a trace to one writer: its job, or one merge at a time. */
#ifndef TG_STORE_LOCK_H
#define TG_STORE_LOCK_H

#include <stdbool.h>

struct tg_lock;

enum tg_lock_result {
    TG_LOCK_TAKEN,
    TG_LOCK_JOB_IS_WRITING,
    TG_LOCK_MERGE_IS_WRITING,
    TG_LOCK_JOB_MAY_BE_WRITING, /* on another host; time will tell */
    TG_LOCK_FAILED,             /* the cause is in errno */
};

/* For a file that nobody else knows of yet. The lock follows it when it is renamed within its folder. */
struct tg_lock *tg_lock_for_job(const char *path);

/* Does not wait. Sets `lock` only if it was taken. */
enum tg_lock_result tg_lock_for_merge(const char *path, struct tg_lock **lock);

/* Takes NULL too. */
void tg_unlock(struct tg_lock *lock);

bool tg_job_is_writing(const char *path);

#endif
