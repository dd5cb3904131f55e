/* The first pass over a rank's events. It finds the rank's locations and the definitions that it needs.
 *
 * A location's records must nest and must not go back in time. So each lane (timeline/lanes.h) is a location.
 */
#ifndef TG_EXPORT_OTF2_SURVEY_H
#define TG_EXPORT_OTF2_SURVEY_H

#include "export/otf2/catalogue.h"
#include "export/otf2/communication.h"

struct tg_otf2_location {
    char *name;
    int32_t device;
    uint64_t events, mpi_calls;
    uint64_t records; /* The second pass counts them. */
};

struct tg_otf2_rank {
    /* The first is the main location, which stands for the rank in communicators. It is a thread, which has
     * no events if the rank has none on the host. */
    TG_ARRAY(struct tg_otf2_location) locations;
    size_t *location_of_lane;
    struct tg_interval time; /* It runs from the first start to the last end, if there are events. */
    struct tg_otf2_catalogue catalogue;
};

/* As with Score-P, a main location has the number of its rank. */
static inline OTF2_LocationRef tg_otf2_location_number(size_t archive_rank, size_t location)
{
    return (uint64_t)location << 32 | archive_rank;
}

/* Fills a zeroed struct, and the rank's part of the communication's `posts`. Returns false, with a message,
 * for a damaged trace. */
bool tg_otf2_survey(const struct tg_export *export, const struct tg_otf2_communication *communication,
                    int rank, struct tg_otf2_rank *result);

void tg_otf2_rank_free(struct tg_otf2_rank *rank);

#endif
