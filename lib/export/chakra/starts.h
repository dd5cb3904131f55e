/* Windows follow each other in a Chakra export, with the same time cut out on every rank. What a rank spent
 * beyond that makes it late into the window, which the simulator has to be told in a node. */
#ifndef TG_EXPORT_CHAKRA_STARTS_H
#define TG_EXPORT_CHAKRA_STARTS_H

#include "export/export.h"

/* Whether the event has a part in the host's chains. Marks have none. */
bool tg_is_host_work(const struct tg_item *item);

/* Allocates how late each rank is, by window and then by rank. */
int64_t *tg_chakra_late_starts(const struct tg_export *export);

#endif
