/* Writes the records of messages and collectives, whichever library carried them. OTF2 has them only for MPI.
 */
#ifndef TG_EXPORT_OTF2_MESSAGES_H
#define TG_EXPORT_OTF2_MESSAGES_H

#include "export/otf2/records.h"

/* Each writes nothing for an endpoint that communication.h has left out. */
void tg_otf2_start_message(const struct tg_otf2_records *records, struct tg_otf2_operation operation);
void tg_otf2_end_message(const struct tg_otf2_records *records, struct tg_otf2_operation operation);
void tg_otf2_start_collective(const struct tg_otf2_records *records, struct tg_otf2_operation operation);
void tg_otf2_end_collective(const struct tg_otf2_records *records, struct tg_otf2_operation operation);

#endif
