/* A helper's own side of helpers.h: how it detaches from the job, and how it learns of its rank's end. */
#ifndef TG_RUNTIME_CONTROL_HELPER_ENTRY_H
#define TG_RUNTIME_CONTROL_HELPER_ENTRY_H

#include "runtime/control/control.h"

/* A helper calls this first. It opens the control block that the arguments name, and leaves the job's Unix
 * session and the rank's core. `name` is that of the helper's lock file. */
struct tg_control *tg_helper_enter(int argc, char **argv, const char *name);

/* Lowers the priority of the helper's session, of the calling thread, and of the threads that it starts
 * later. */
void tg_helper_give_way(void);
int tg_helper_niceness(void);

bool tg_owner_is_alive(const struct tg_control *control);

#endif
