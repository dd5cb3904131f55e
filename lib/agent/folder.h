/* Keeps the spool folder usable when something deletes it, as a cleaner of /tmp does.
 *
 * The rank's processes hold no descriptors, and open their files by name. The agent holds those files open.
 * If one loses its name, the agent puts a link to its own descriptor there. */
#ifndef TG_AGENT_FOLDER_H
#define TG_AGENT_FOLDER_H

#include "core/array.h"
#include "runtime/control/control.h"

struct tg_folder {
    struct tg_control *control;
    TG_ARRAY(struct tg_held_file) files;
    bool has_reported;
};

/* Holds a file open, if it exists and the agent has descriptors to spare. */
void tg_folder_hold(struct tg_folder *folder, const char *name);

/* Removes a file, and lets go of it. */
void tg_folder_remove(struct tg_folder *folder, const char *name);

/* Puts back what has been deleted, and then answers the processes that wait for that. */
void tg_folder_repair(struct tg_folder *folder);

/* Whether any other process is still attached to the control block. */
bool tg_folder_is_in_use(const struct tg_folder *folder);

#endif
