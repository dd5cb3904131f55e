/* A location that is being written, as the files that write its operations see it. They write what a call
 * posts at its start, and what it completes at its end:
 *
 *     messages.h     messages and collectives
 *     one_sided.h    operations on an RMA window
 *     file_io.h      operations on a file
 *
 * An endpoint's index is the id of its request, so no id is used twice in an archive. */
#ifndef TG_EXPORT_OTF2_RECORDS_H
#define TG_EXPORT_OTF2_RECORDS_H

#include "export/otf2/communication.h"

struct tg_otf2_records {
    OTF2_EvtWriter *writer;
    const struct tg_otf2_communication *communication;
    OTF2_TimeStamp time; /* The next records get this time, which never goes back. */
};

/* One of a call's operations. */
struct tg_otf2_operation {
    uint32_t endpoint;
    uint8_t phase;
    bool is_first; /* It is the first of its call. */
};

static inline const struct tg_endpoint *tg_otf2_endpoint(const struct tg_otf2_records *records,
                                                         uint32_t index)
{
    return &records->communication->matching->endpoints.items[index];
}

static inline const struct tg_otf2_communicator *tg_otf2_communicator(const struct tg_otf2_records *records,
                                                                      const struct tg_endpoint *endpoint)
{
    return &records->communication->communicators[endpoint->communicator];
}

#endif
