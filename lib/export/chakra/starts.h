/* Finds how late each rank starts each window. A Chakra file has its windows one after another, with the same
 * time taken out between them on every rank. A rank whose gap was longer than the shortest is late by the
 * difference, and gets a node of that length. */
#ifndef TG_EXPORT_CHAKRA_STARTS_H
#define TG_EXPORT_CHAKRA_STARTS_H

#include "export/export.h"

/* Says whether the event belongs in the host's chains. Marks and counters do not, and a garbage
 * collection is part of the work around it. */
bool tg_is_host_work(const struct tg_item *item);

/* Returns how late each rank is, at [window * world_size + rank]. The caller frees it. */
int64_t *tg_chakra_late_starts(const struct tg_export *export);

#endif
