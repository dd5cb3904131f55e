#include "store/unpack.h"

#include <string.h>

#include "store/inflate.h"

/* Divides every table's chunks. Compilers turn loops of a fixed length into vector code. */
enum {
    BLOCK = 32
};

static void interleave_four(uint8_t *restrict values, const uint8_t *restrict planes, size_t stride)
{
    for (size_t i = 0; i < BLOCK; i++) {
#pragma GCC unroll 4
        for (size_t byte = 0; byte < 4; byte++)
            values[4 * i + byte] = planes[byte * stride + i];
    }
}

static void interleave_eight(uint8_t *restrict values, const uint8_t *restrict planes, size_t stride)
{
    for (size_t i = 0; i < BLOCK; i++) {
#pragma GCC unroll 8
        for (size_t byte = 0; byte < 8; byte++)
            values[8 * i + byte] = planes[byte * stride + i];
    }
}

bool tg_chunk_unpack(const struct tg_bytes *packed, const struct tg_table *table,
                     const struct tg_column *column, union tg_chunk_values *values, size_t count)
{
    uint8_t planes[sizeof *values + TG_INFLATE_SLACK];
    if (!tg_inflate(packed->items, packed->count, planes, table->chunk_rows * column->size))
        return false;
    if (column->size == 1)
        memcpy(values->bytes, planes, count);
    for (size_t i = 0; column->size == sizeof(uint32_t) && i < count; i += BLOCK)
        interleave_four(values->bytes + i * sizeof(uint32_t), planes + i, table->chunk_rows);
    for (size_t i = 0; column->size == sizeof(uint64_t) && i < count; i += BLOCK)
        interleave_eight(values->bytes + i * sizeof(uint64_t), planes + i, table->chunk_rows);
    return true;
}

void tg_chunk_scatter(const struct tg_table *table, const struct tg_column *column,
                      const union tg_chunk_values *values, void *rows, size_t first, size_t count)
{
    size_t stride = table->row_size;
    char *field = (char *)rows + first * stride + column->offset;
    if (column->type == TG_DELTAS) {
        uint64_t sum = 0;
        if (first > 0)
            memcpy(&sum, field - stride, sizeof sum);
        for (size_t i = 0; i < count; i++) {
            sum += values->wide[i];
            memcpy(field + i * stride, &sum, sizeof sum);
        }
    } else if (column->size == sizeof(uint64_t)) {
        for (size_t i = 0; i < count; i++)
            memcpy(field + i * stride, &values->wide[i], sizeof(uint64_t));
    } else if (column->size == sizeof(uint32_t)) {
        for (size_t i = 0; i < count; i++)
            memcpy(field + i * stride, &values->narrow[i], sizeof(uint32_t));
    } else if (stride == 1) {
        memcpy(field, values->bytes, count);
    } else {
        for (size_t i = 0; i < count; i++)
            field[i * stride] = (char)values->bytes[i];
    }
}
