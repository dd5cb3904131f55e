/* Lists the half-written files and folders that a command must remove if it is interrupted. The list is
 * global to the process, and does not copy the paths. */
#ifndef TG_WORK_UNFINISHED_H
#define TG_WORK_UNFINISHED_H

/* Hold the lock while creating such a path or renaming it to its final name, so that an interruption comes
 * wholly before or after. */
void tg_unfinished_lock(void);
void tg_unfinished_unlock(void);

/* The caller must hold the lock. The path is a file, or a folder of plain files, and its string must live
 * until it is forgotten. */
void tg_unfinished_add(const char *path);
void tg_unfinished_forget(const char *path);

/* Removes every listed path. It keeps the lock, because the process is about to end. */
void tg_unfinished_remove(void);

#endif
