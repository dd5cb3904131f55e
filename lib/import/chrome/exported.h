/* What only our own Chrome export says: its ranks' hosts, and operations that are paired already. */
#ifndef TG_IMPORT_CHROME_EXPORTED_H
#define TG_IMPORT_CHROME_EXPORTED_H

#include "import/chrome/collectives.h"

void tg_exported_host(const struct tg_document *document, struct tg_recording *recording);

/* Adds the event's operations to the recording, and says whether it has any. `unfinished` starts empty. */
bool tg_exported_operations(const struct tg_document *document, struct tg_recording *recording,
                            struct tg_map *unfinished, const struct tg_seen_event *seen);

/* Whether an export makes this argument of an event's operations. */
bool tg_is_exported_operation_key(uint32_t key);

#endif
