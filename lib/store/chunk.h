/* Between rows in memory and the chunks of a column. */
#ifndef TG_STORE_CHUNK_H
#define TG_STORE_CHUNK_H

#include "store/schema.h"

/* Appends a 32-bit size and one chunk, as HDF5's shuffle and deflate filters would have made it. */
void tg_chunk_append(struct tg_bytes *out, const struct tg_table *table, const struct tg_column *column,
                     struct tg_rows rows, size_t chunk);

/* Fills one chunk's rows of a column from that form, without its size. False if it is not a whole chunk. */
bool tg_chunk_unpack(const struct tg_bytes *packed, const struct tg_table *table,
                     const struct tg_column *column, void *values, size_t count);

/* Copies a column's stored values, from a batch's first row, into the rows. */
void tg_column_scatter(const struct tg_table *table, const struct tg_column *column, const void *values,
                       struct tg_rows rows);

#endif
