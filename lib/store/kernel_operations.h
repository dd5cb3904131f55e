/* Gives an operation to each communication kernel that was stored without one. This happens as a batch is
 * loaded, so that it also serves older traces and the names that a user adds. The operation's communicator
 * is of TG_LIBRARY_UNKNOWN, and the matching finds its members. */
#ifndef TG_STORE_KERNEL_OPERATIONS_H
#define TG_STORE_KERNEL_OPERATIONS_H

#include "core/batch.h"

/* Takes a linked batch. `added` is as for tg_comm_kernel_named. */
void tg_add_kernel_operations(struct tg_batch *batch, const char *added);

/* Needs only the batch's strings and its events' kinds and names, which may be damaged. */
bool tg_has_comm_kernel(const struct tg_batch *batch, const char *added);

#endif
