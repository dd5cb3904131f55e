/* Reads the members file, in which the traced processes list the ranks of each communicator. */
#ifndef TG_AGENT_MEMBERS_H
#define TG_AGENT_MEMBERS_H

#include "runtime/control/control.h"

/* Returns the rank ranges that `members` refers to, for the caller to free. If they cannot be read, or are
 * not ranks of the job, it sets their count to 0. */
struct tg_rank_range *tg_read_members(const struct tg_control *control, struct tg_members_ref *members);

#endif
