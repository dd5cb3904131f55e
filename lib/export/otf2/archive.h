/* An archive of the OTF2 library that is open for writing, on any number of threads.
 *
 * The library reports failures to one callback of the process, and does not return all of them. So callers
 * ignore what its functions return, and ask tg_otf2_has_failed. Only one archive may be open at a time. */
#ifndef TG_EXPORT_OTF2_ARCHIVE_H
#define TG_EXPORT_OTF2_ARCHIVE_H

#include <otf2/otf2.h>

#include "export/folder.h"

/* Starts the archive in the folder, with its event files open. `max_group` is the size of the largest group
 * that it will define. Returns NULL on failure, with a message. */
OTF2_Archive *tg_otf2_open(struct tg_folder *folder, size_t max_group);

bool tg_otf2_has_failed(void);

/* Call this in place of the library's own function, which is not safe after a failure. */
void tg_otf2_close_events(OTF2_Archive *archive, OTF2_EvtWriter *writer);

/* Completes the archive. Returns false, with a message, if anything has failed since it was opened. */
bool tg_otf2_close(OTF2_Archive *archive, const struct tg_folder *folder);

#endif
