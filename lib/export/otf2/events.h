/* The second pass over a rank's events, which writes a file for each of its locations (location.h).
 *
 * An open file costs a descriptor and over 4 MiB, and a rank can have thousands of locations. So a file is
 * closed after its last event, and only so many are open at once. The others wait for a further pass. */
#ifndef TG_EXPORT_OTF2_EVENTS_H
#define TG_EXPORT_OTF2_EVENTS_H

#include "export/otf2/survey.h"

/* What all ranks share, once the surveys are merged and the communication is settled. */
struct tg_otf2_job {
    const struct tg_export *export;
    OTF2_Archive *archive;
    struct tg_otf2_communication communication;
    struct tg_otf2_catalogue catalogue;
    struct tg_otf2_rank *ranks; /* It is indexed by the ranks of the archive. */
};

/* Returns false if the archive has failed, and also, with a message, for a damaged trace. Threads may write
 * different ranks at once. */
bool tg_otf2_write_events(struct tg_otf2_job *job, size_t archive_rank);

#endif
