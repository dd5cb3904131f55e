/* Gives an operation to each event that was stored without one, although its name says that it communicates:
 * a communication kernel, or a range of gloo's. This happens as a batch is loaded, so that it also serves
 * older traces and the names that a user adds. The operation's communicator is of TG_LIBRARY_UNKNOWN, and the
 * matching finds its members. */
#ifndef TG_STORE_NAMED_OPERATIONS_H
#define TG_STORE_NAMED_OPERATIONS_H

#include "core/batch.h"

static inline bool tg_may_name_operation(enum tg_event_kind kind)
{
    return kind == TG_KERNEL || kind == TG_RANGE;
}

/* Takes a linked batch, and also sets each event's `communicates`. `added` is as for tg_comm_kernel_named. */
void tg_add_named_operations(struct tg_batch *batch, const char *added);

/* Needs only the batch's strings and its events' kinds and names, which may be damaged. */
bool tg_has_named_operation(const struct tg_batch *batch, const char *added);

#endif
