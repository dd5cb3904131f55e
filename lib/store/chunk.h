/* Turns rows in memory into the chunks of their datasets. The ranks do this, so that rank 0 need not, and
 * they do it without HDF5, whose filters are several times slower. unpack.h does the reverse. */
#ifndef TG_STORE_CHUNK_H
#define TG_STORE_CHUNK_H

#include "store/layout.h"

/* Appends each dataset's chunks in turn. A chunk is a 32-bit size, and then what HDF5's shuffle and deflate
 * filters would have made of it. A chunk of zeros has size 0. */
void tg_chunks_append(struct tg_bytes *out, const struct tg_layout *layout, struct tg_rows rows);

#endif
