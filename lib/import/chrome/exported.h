/* The dialect of tracegather's own Chrome export. Unlike any other, it names the host of each rank, and its
 * operations have their communicators and sequence numbers already. */
#ifndef TG_IMPORT_CHROME_EXPORTED_H
#define TG_IMPORT_CHROME_EXPORTED_H

#include "import/chrome/collectives.h"

/* Takes the host from the title of the rank's process, where it stands in parentheses. */
void tg_exported_host(const struct tg_document *document, struct tg_rank_trace *rank_trace);

/* The export moves slices that do not nest to further rows, such as "solver #2". This gives those rows back
 * to their threads. */
void tg_exported_join_rows(struct tg_document *document);

/* Adds the event's operations to the rank trace, and returns whether it has any. `unfinished` starts empty,
 * and keeps the operations that are posted and not complete. */
bool tg_exported_operations(const struct tg_document *document, struct tg_rank_trace *rank_trace,
                            struct tg_map *unfinished, const struct tg_seen_event *seen);

/* Whether the export writes this argument to describe an event's operations. */
bool tg_is_exported_operation_key(uint32_t key);

#endif
