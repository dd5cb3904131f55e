/* Writes and reads the attributes of a trace's root, which say what the file is and which job it is of.
 * Private to lib/store. */
#ifndef TG_STORE_HEADER_H
#define TG_STORE_HEADER_H

#include <hdf5.h>

#include "store/schema.h"

/* A failure leaves its cause in tg_hdf5_cause. */
bool tg_header_write(hid_t file, const struct tg_trace_header *header);

/* Fills a zeroed header, which needs tg_header_free even after a failure. Returns false, with a message, for
 * a foreign, damaged or newer file. */
bool tg_header_read(hid_t file, const char *path, struct tg_trace_header *header);

void tg_header_free(struct tg_trace_header *header);

#endif
