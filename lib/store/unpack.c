#include "store/unpack.h"

#include <string.h>

enum {
    BLOCK = 32 /* Rows are taken this many at a time, since loops of a fixed length become vector code. */
};

_Static_assert(BLOCK <= TG_PLANES_SLACK, "the last block of a small chunk reads past its planes");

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

/* One column of the rows that are being filled. */
struct target {
    char *field; /* It points into the first row. */
    size_t stride, count;
};

static void scatter_narrow(struct target to, const uint8_t *planes, size_t chunk_rows)
{
    for (size_t done = 0; done < to.count; done += BLOCK) {
        uint32_t values[BLOCK];
        interleave_four((uint8_t *)values, planes + done, chunk_rows);
        for (size_t i = 0; i < TG_MIN(to.count - done, BLOCK); i++, to.field += to.stride)
            memcpy(to.field, &values[i], sizeof *values);
    }
}

/* For deltas, each value is added to the one before, and the first to `before`. */
static void scatter_wide(struct target to, const uint8_t *planes, size_t chunk_rows, bool deltas,
                         uint64_t before)
{
    uint64_t keep = deltas ? UINT64_MAX : 0;
    for (size_t done = 0; done < to.count; done += BLOCK) {
        uint64_t values[BLOCK];
        interleave_eight((uint8_t *)values, planes + done, chunk_rows);
        for (size_t i = 0; i < TG_MIN(to.count - done, BLOCK); i++, to.field += to.stride) {
            before = (before & keep) + values[i];
            memcpy(to.field, &before, sizeof before);
        }
    }
}

void tg_chunk_scatter(const struct tg_layout *layout, const struct tg_column *column, const uint8_t *planes,
                      void *rows, size_t first, size_t count)
{
    size_t stride = layout->table->row_size;
    struct target to = {(char *)rows + first * stride + column->offset, stride, count};
    if (column->size == sizeof(uint64_t)) {
        uint64_t before = 0;
        if (first > 0)
            memcpy(&before, to.field - stride, sizeof before);
        scatter_wide(to, planes, layout->chunk_rows, column->type == TG_DELTAS, before);
    } else if (column->size == sizeof(uint32_t)) {
        scatter_narrow(to, planes, layout->chunk_rows);
    } else if (stride == 1) {
        memcpy(to.field, planes, count);
    } else {
        for (size_t i = 0; i < count; i++)
            to.field[i * stride] = (char)planes[i];
    }
}
