/* The files and folders that an interrupted command must not leave behind. */
#ifndef TG_WORK_UNFINISHED_H
#define TG_WORK_UNFINISHED_H

/* Held while such a path is made or moved into place, so that an interruption comes before or after. */
void tg_unfinished_lock(void);
void tg_unfinished_unlock(void);

/* These need the lock. The path is a file, or a folder of plain files, and must last until it is forgotten.
 */
void tg_unfinished_add(const char *path);
void tg_unfinished_forget(const char *path);

/* Removes them all and keeps the lock, since the process is about to end. */
void tg_unfinished_remove(void);

#endif
