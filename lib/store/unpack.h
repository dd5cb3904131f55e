/* Turns an inflated chunk into rows in memory, which is the reverse of chunk.h. Such a chunk is a series of
 * planes, of which plane b holds byte b of every stored row. */
#ifndef TG_STORE_UNPACK_H
#define TG_STORE_UNPACK_H

#include "store/layout.h"

#define TG_PLANES_SLACK 64 /* A buffer of planes needs this many spare bytes at its end. */

/* Fills one column of `count` rows from `first` on, from the column's own planes. The rows before `first`
 * must be filled already. */
void tg_chunk_scatter(const struct tg_layout *layout, const struct tg_column *column, const uint8_t *planes,
                      void *rows, size_t first, size_t count);

#endif
