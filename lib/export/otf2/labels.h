/* Gives an event the numbers of its definitions. The survey does so to fill a rank's catalogue, and the
 * writer to look them up in the job's. Both use this code, so the writer meets no definition that is missing.
 */
#ifndef TG_EXPORT_OTF2_LABELS_H
#define TG_EXPORT_OTF2_LABELS_H

#include "export/otf2/catalogue.h"
#include "export/otf2/communication.h"
#include "export/timeline/fields.h"

struct tg_otf2_attribute {
    OTF2_AttributeRef number;
    OTF2_Type type;
    OTF2_AttributeValue value;
};

/* The caller sets the first two fields in a zeroed struct. */
struct tg_otf2_labels {
    struct tg_otf2_catalogue *catalogue;
    const struct tg_otf2_communication *communication;

    /* These describe the last event. */
    bool is_sample;
    uint32_t number; /* It is that of the sample's metric, or else of the region. */
    double value;    /* Only a sample has one. */
    TG_ARRAY(struct tg_otf2_attribute) attributes;
    /* The group of the ranks that the call exchanges an epoch's signals with, or OTF2_UNDEFINED_GROUP. */
    OTF2_GroupRef peers;

    /* The rest is private to labels.c. */
    struct tg_fields fields;
    TG_ARRAY(int) ranks;
    struct tg_bytes text;
};

void tg_otf2_label(struct tg_otf2_labels *labels, const struct tg_item *item);

/* Returns the region that holds all others on the main location of a rank that calls MPI. Without it, readers
 * would count the program's own time for nothing. */
OTF2_RegionRef tg_otf2_program_region(struct tg_otf2_catalogue *catalogue);

void tg_otf2_labels_free(struct tg_otf2_labels *labels);

#endif
