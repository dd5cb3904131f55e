/* A later tracegather may store kinds of events, operations and arguments that this one does not know. They
 * are taken out of a batch as it is loaded, and counted, so that the rest of the trace can still be read.
 * Private to lib/store. */
#ifndef TG_STORE_UNKNOWN_KINDS_H
#define TG_STORE_UNKNOWN_KINDS_H

#include "core/batch.h"

/* Takes them out of a batch that is not linked yet, and returns their number. An event's own arguments and
 * operations go with it, uncounted. An operation also goes if its communicator's library is unknown. */
uint32_t tg_skip_unknown_kinds(struct tg_batch *batch);

/* Gives TG_LIBRARY_UNKNOWN to each communicator whose library this tracegather does not know. */
void tg_replace_unknown_libraries(struct tg_batch *batch);

#endif
