/* Writes the definitions that the archive's records refer to. Each comes before any that refers to it. */
#ifndef TG_EXPORT_OTF2_DEFINITIONS_H
#define TG_EXPORT_OTF2_DEFINITIONS_H

#include "export/otf2/events.h"

/* The events must have been written, since a location's definition counts its records. */
void tg_otf2_write_definitions(struct tg_otf2_job *job);

#endif
