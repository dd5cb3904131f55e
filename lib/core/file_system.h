/* Tells what can be expected of the file system that holds a path. */
#ifndef TG_CORE_FILE_SYSTEM_H
#define TG_CORE_FILE_SYSTEM_H

enum tg_file_system {
    TG_LOCAL_FILE_SYSTEM,   /* It is a node's own. A path that does not exist counts as this too. */
    TG_LOCKING_FILE_SYSTEM, /* Nodes share it, and its locks reach all of them unless it is mounted otherwise.
                             */
    TG_OTHER_FILE_SYSTEM,   /* Nodes may share it, and its locks may hold only on one, as BeeGFS's do. */
};

enum tg_file_system tg_file_system_of(const char *path);

#endif
