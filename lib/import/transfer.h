/* What the processes of an import send each other. */
#ifndef TG_IMPORT_TRANSFER_H
#define TG_IMPORT_TRANSFER_H

#include "import/format.h"
#include "work/team.h"

void tg_transfer_import_files(const struct tg_route *route, struct tg_import_files *files);

/* With their events, from one scratch file to the other, whose failure the receiver's then has. Their `path`
 * is left to the caller. */
void tg_transfer_recordings(const struct tg_route *route, struct tg_recording_list *recordings,
                            struct tg_scratch *scratch);

#endif
