/* Turns the events of one location into records. An event comes whole, but its leave and what it completes
 * must wait until the events inside it are written. So the location keeps a stack of open regions. */
#ifndef TG_EXPORT_OTF2_LOCATION_H
#define TG_EXPORT_OTF2_LOCATION_H

#include "export/otf2/labels.h"
#include "export/otf2/one_sided.h"

/* The caller sets the first three fields in a zeroed struct. */
struct tg_otf2_location_writer {
    struct tg_otf2_records records;
    OTF2_AttributeList *attributes; /* It is borrowed, and empty between calls. */
    OTF2_RegionRef program;         /* It lies around each stretch of recording, or is undefined. */

    bool is_in_program;
    int32_t window;
    TG_ARRAY(struct tg_otf2_open_region) open;
    TG_ARRAY(struct tg_otf2_operation) operations; /* Those of the open regions, in turn. */
    struct tg_otf2_transfers transfers;
};

/* The events must be those of one lane, in order. `labels` must describe the event. */
void tg_otf2_write_event(struct tg_otf2_location_writer *location, const struct tg_item *item,
                         const struct tg_otf2_labels *labels);

/* Leaves the open regions, and frees the struct's memory. */
void tg_otf2_finish_location(struct tg_otf2_location_writer *location);

#endif
