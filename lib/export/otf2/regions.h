/* Says what kind of region an event is, in the terms by which readers colour and classify regions. */
#ifndef TG_EXPORT_OTF2_REGIONS_H
#define TG_EXPORT_OTF2_REGIONS_H

#include <otf2/otf2.h>

#include "core/model.h"

struct tg_otf2_region {
    OTF2_Paradigm paradigm;
    OTF2_RegionRole role;
    const char *file; /* Scalasca knows an MPI call only by the source file "MPI". */
};

/* The result depends on nothing else, so that all calls of one name are one region. */
struct tg_otf2_region tg_otf2_region_of(enum tg_event_kind kind, const char *name);

/* Returns OTF2's name for a collective. `call` is the name of the event that posts it, which tells the uneven
 * forms from the even ones. */
OTF2_CollectiveOp tg_otf2_collective_of(enum tg_operation_kind kind, const char *call);

#endif
