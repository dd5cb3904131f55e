/* The control block's members file, in which operations and boards find who belongs to a communicator. */
#ifndef TG_RUNTIME_MEMBERS_H
#define TG_RUNTIME_MEMBERS_H

#include "runtime/control/spool_format.h"

/* Stores the runs that `place` counts, and gives it their offset. */
bool tg_record_members(const struct tg_rank_range *runs, struct tg_members_ref *place);

/* The session has a new control block, or its control block a folder. */
void tg_members_after_move(void);

void tg_members_after_fork(void);

#endif
