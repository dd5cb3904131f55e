/* Writes a rank's readings (core/samples.h) as counter tracks with titles such as "os: gpu_clock 3". A value
 * is drawn over its interval. A count of 0 is not stored, so a track is 0 wherever it has no reading. */
#ifndef TG_EXPORT_PERFETTO_READINGS_H
#define TG_EXPORT_PERFETTO_READINGS_H

#include "export/perfetto/packets.h"

/* The caller sets the first four fields in a zeroed struct. */
struct tg_reading_tracks {
    struct tg_packets *packets;
    uint64_t *last_uuid, parent;
    int64_t origin;
    struct tg_names titles;
    TG_ARRAY(struct tg_reading_track) tracks; /* They are indexed by title. */
};

void tg_write_reading(struct tg_reading_tracks *tracks, const struct tg_batch *batch,
                      const struct tg_reading *reading);

/* Ends the last interval of each track, and frees the tracks. */
void tg_reading_tracks_finish(struct tg_reading_tracks *tracks);

#endif
