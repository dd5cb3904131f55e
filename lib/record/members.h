/* The slot's members file, in which operations and boards find who belongs to a communicator. */
#ifndef TG_RECORD_MEMBERS_H
#define TG_RECORD_MEMBERS_H

#include "record/spool_format.h"

/* Stores the runs that `place` counts, and gives it their offset. */
bool tg_record_members(const struct tg_member_run *runs, struct tg_members_place *place);

/* The session has a new slot, or its slot a folder. */
void tg_members_after_move(void);

void tg_members_after_fork(void);

#endif
