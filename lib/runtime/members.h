/* Writes the spool folder's members file, which lists the ranks of each communicator. Operations and the live
 * state refer to that list, so they need not repeat it. */
#ifndef TG_RUNTIME_MEMBERS_H
#define TG_RUNTIME_MEMBERS_H

#include "runtime/control/spool_format.h"

/* Stores as many rank ranges as `members` counts, and puts their offset into it. */
bool tg_record_members(const struct tg_rank_range *rank_ranges, struct tg_members_ref *members);

/* Writes this process's lists again, after it has got a new control block or its waiting one a folder. */
void tg_members_after_move(void);

void tg_members_after_fork(void);

#endif
