/* From rows in memory to the chunks of a column. */
#ifndef TG_STORE_CHUNK_H
#define TG_STORE_CHUNK_H

#include "store/schema.h"

/* Appends a 32-bit size and one chunk, as HDF5's shuffle and deflate filters would have made it. */
void tg_chunk_append(struct tg_bytes *out, const struct tg_table *table, const struct tg_column *column,
                     struct tg_rows rows, size_t chunk);

#endif
