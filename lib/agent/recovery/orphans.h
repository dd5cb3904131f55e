/* An orphan is a part for which rank 0 has begun no trace. Its rank may name another output than rank 0 does,
 * or rank 0 may be untraced, or on a node that does not share the folder.
 *
 * The rank leaves an empty trace in its parts folder. If rank 0 comes after all, it takes the parts as usual.
 * If not, `merge` puts that empty trace in place, and adds the parts to it. */
#ifndef TG_AGENT_RECOVERY_ORPHANS_H
#define TG_AGENT_RECOVERY_ORPHANS_H

#include "runtime/control/control.h"

/* Adds the empty trace to a parts folder of `trace`. The first rank to do so tells the user. */
void tg_orphans_leave_header(const struct tg_control *control, const char *folder, const char *trace,
                             const struct tg_launch *launch);

/* Gives a trace to one folder of orphans beside `trace`, and puts its path into `made`. That is `trace`
 * itself, or a numbered name if another run has it. Returns false if there is no such folder. */
bool tg_orphans_adopt(const char *trace, struct tg_path *made);

#endif
