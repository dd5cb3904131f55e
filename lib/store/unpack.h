/* From a chunk as it is stored to the rows in memory: the reverse of chunk.h. */
#ifndef TG_STORE_UNPACK_H
#define TG_STORE_UNPACK_H

#include "store/schema.h"

/* A column's values in one chunk. */
union tg_chunk_values {
    uint8_t bytes[65536];
    uint32_t narrow[65536 / sizeof(uint32_t)];
    uint64_t wide[65536 / sizeof(uint64_t)];
};

/* Gives at least the first `count` values. False if `packed` is not a whole chunk. */
bool tg_chunk_unpack(const struct tg_bytes *packed, const struct tg_table *table,
                     const struct tg_column *column, union tg_chunk_values *values, size_t count);

/* Copies the values into the rows from `first` on. The rows before are filled already. */
void tg_chunk_scatter(const struct tg_table *table, const struct tg_column *column,
                      const union tg_chunk_values *values, void *rows, size_t first, size_t count);

#endif
