/* From rows in memory to the chunks of a column. */
#ifndef TG_STORE_CHUNK_H
#define TG_STORE_CHUNK_H

#include "store/schema.h"

/* Appends each column's chunks in turn: a 32-bit size, and what HDF5's shuffle and deflate filters would have
 * made of it. A chunk of zeros has size 0. */
void tg_chunks_append(struct tg_bytes *out, const struct tg_table *table, struct tg_rows rows);

#endif
