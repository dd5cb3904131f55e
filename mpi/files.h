/* The frame of the wrappers of MPI-IO, whose events name the file:
 *
 *     struct tg_comm *known = tg_file_enter(call, file, kind);
 *     if (tg_call_returned(call, real(...)) && known)
 *         ... add the operation ...
 *     return tg_file_leave(call, known, offset); */
#ifndef TG_MPI_FILES_H
#define TG_MPI_FILES_H

#include "requests.h"

/* Returns the file with a reference, which keeps its name until the event is written; or NULL. */
struct tg_comm *tg_file_hold(struct tg_call *call, uintptr_t key);

/* Does the same, and shows a collective in the live state. */
struct tg_comm *tg_file_enter(struct tg_call *call, MPI_File handle, enum tg_operation_kind kind);

/* Takes the place of tg_call_end, and gives the reference back. `offset` may be TG_NONE. */
int tg_file_leave(struct tg_call *call, struct tg_comm *file, int64_t offset);

#endif
