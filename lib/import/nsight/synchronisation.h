/* Reads an export's waits on the GPU, and finds where each awaited CUDA event was recorded.
 *
 * The records of events have no usable time, but correlation ids rise in the order of the calls. So waits and
 * records are sorted by those, and a wait takes the latest earlier record of its event. */
#ifndef TG_IMPORT_NSIGHT_SYNCHRONISATION_H
#define TG_IMPORT_NSIGHT_SYNCHRONISATION_H

#include "import/nsight/reader.h"

/* Returns false, after logging why, if a temporary file has failed. */
bool tg_nsight_read_synchronisation(struct tg_nsight_reader *reader);

void tg_nsight_add_synchronisation(struct tg_nsight_reader *reader, const struct tg_nsight_row *row);

#endif
