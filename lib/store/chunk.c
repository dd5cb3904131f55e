#include "store/chunk.h"

#include <assert.h>
#include <string.h>
#include <zlib.h>
#ifdef TG_HAVE_ISAL
#include <isa-l/igzip_lib.h>
#endif

enum {
    BLOCK = 64, /* Rows are taken this many at a time, since loops of a fixed length become vector code. */
};

/* Returns the deflated size. `out` must have room for compressBound(size) bytes. */
static size_t deflate_chunk(unsigned char *out, unsigned char *data, size_t size)
{
    uLongf written = compressBound(size);
#ifdef TG_HAVE_ISAL
    /* ISA-L keeps tables of words in this buffer, and writes streams that cannot be read if those are
     * misaligned. */
    static _Thread_local _Alignas(64) uint8_t scratch[ISAL_DEF_LVL1_DEFAULT];
    struct isal_zstream stream;
    isal_deflate_stateless_init(&stream);
    stream.level = 1;
    stream.level_buf = scratch;
    stream.level_buf_size = sizeof scratch;
    stream.gzip_flag = IGZIP_ZLIB;
    stream.end_of_stream = 1;
    stream.next_in = data;
    stream.avail_in = (uint32_t)size;
    stream.next_out = out;
    stream.avail_out = (uint32_t)written;
    if (isal_deflate_stateless(&stream) == COMP_OK)
        return stream.total_out;
#endif
    if (compress2(out, &written, data, size, Z_BEST_SPEED) != Z_OK)
        tg_out_of_memory();
    return written;
}

/* A block of values, split into 32-bit words, which vector code narrows to bytes far faster than 64 bits. */
struct block {
    uint32_t low[BLOCK], high[BLOCK];
};

/* One column of the chunk that is being made. Shuffling puts byte b of every value into plane b. */
struct column_state {
    unsigned char *planes;
    size_t filled[sizeof(uint64_t)]; /* Each plane is written this far, and not yet zeroed beyond. */
};

static size_t block_rows(const struct tg_layout *layout)
{
    return TG_MIN(layout->chunk_rows, BLOCK);
}

/* The collect functions copy a field of some rows into a block, and return the bits that any value has set.
 */

static uint64_t collect_wide(struct block *values, const char *field, size_t stride, size_t count,
                             bool deltas, uint64_t before)
{
    uint64_t any = 0, keep = deltas ? UINT64_MAX : 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++, field += stride) {
        uint64_t value;
        memcpy(&value, field, sizeof value);
        uint64_t stored = value - before;
        before = value & keep;
        values->low[i] = (uint32_t)stored;
        values->high[i] = (uint32_t)(stored >> 32);
        any |= stored;
    }
    return any;
}

static uint64_t collect_narrow(uint32_t *restrict values, const char *field, size_t stride, size_t count)
{
    uint32_t any = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++, field += stride) {
        memcpy(&values[i], field, sizeof *values);
        any |= values[i];
    }
    return any;
}

static uint64_t collect_bytes(uint32_t *restrict values, const char *field, size_t stride, size_t count)
{
    uint32_t any = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++, field += stride)
        any |= values[i] = (unsigned char)*field;
    return any;
}

static uint64_t collect(struct block *values, const struct tg_layout *layout, const struct tg_column *column,
                        struct tg_rows rows, size_t first)
{
    size_t count = TG_MIN(rows.count - first, block_rows(layout)), stride = layout->table->row_size;
    const char *field = (const char *)rows.items + first * stride + column->offset;
    uint64_t before = 0;
    if (count < BLOCK)
        memset(values, 0, sizeof *values);
    if (column->type == TG_DELTAS && first > 0)
        memcpy(&before, field - stride, sizeof before);
    if (column->size == sizeof(uint64_t))
        return collect_wide(values, field, stride, count, column->type == TG_DELTAS, before);
    return column->size == 1 ? collect_bytes(values->low, field, stride, count)
                             : collect_narrow(values->low, field, stride, count);
}

static inline void fill_plane(unsigned char *restrict plane, const uint32_t *restrict values, unsigned shift,
                              size_t count)
{
    for (size_t i = 0; i < count; i++)
        plane[i] = (unsigned char)(values[i] >> shift);
}

static void shuffle_block(struct column_state *state, const struct tg_layout *layout,
                          const struct tg_column *column, struct tg_rows rows, size_t first)
{
    struct block values;
    size_t row = first % layout->chunk_rows, count = block_rows(layout);
    uint64_t any = collect(&values, layout, column, rows, first);
    for (unsigned byte = 0; any; byte++, any >>= 8) {
        if ((any & 0xff) == 0)
            continue;
        unsigned char *plane = state->planes + byte * layout->chunk_rows;
        const uint32_t *words = byte < 4 ? values.low : values.high;
        if (state->filled[byte] < row)
            memset(plane + state->filled[byte], 0, row - state->filled[byte]);
        /* The constant length lets the compiler make vector code of the usual case. */
        if (count == BLOCK)
            fill_plane(plane + row, words, 8 * (byte % 4), BLOCK);
        else
            fill_plane(plane + row, words, 8 * (byte % 4), count);
        state->filled[byte] = row + count;
    }
}

static bool is_all_zeros(const struct column_state *states, struct tg_field_group group)
{
    for (size_t i = 0; i < group.count; i++)
        for (size_t byte = 0; byte < group.fields[i].size; byte++)
            if (states[i].filled[byte] > 0)
                return false;
    return true;
}

/* Appends the chunk that the group's planes hold, and empties them. `planes` has those of all columns. */
static void end_chunk(struct tg_bytes *out, struct column_state *states, unsigned char *planes,
                      struct tg_field_group group, size_t chunk_rows)
{
    uint32_t size = 0;
    if (is_all_zeros(states, group)) {
        tg_bytes_append(out, &size, sizeof size);
        return;
    }
    for (size_t i = 0; i < group.count; i++) {
        for (size_t byte = 0; byte < group.fields[i].size; byte++) {
            size_t filled = states[i].filled[byte];
            memset(planes + (group.fields[i].offset + byte) * chunk_rows + filled, 0, chunk_rows - filled);
            states[i].filled[byte] = 0;
        }
    }
    size_t plain_size = chunk_rows * group.size;
    TG_RESERVE(*out, out->count + sizeof size + compressBound(plain_size));
    size = (uint32_t)deflate_chunk((unsigned char *)out->items + out->count + sizeof size,
                                   planes + group.offset * chunk_rows, plain_size);
    memcpy(out->items + out->count, &size, sizeof size);
    out->count += sizeof size + size;
}

void tg_chunks_append(struct tg_bytes *out, const struct tg_layout *layout, struct tg_rows rows)
{
    size_t step = block_rows(layout), chunk_rows = layout->chunk_rows;
    assert(chunk_rows % step == 0);
    struct column_state states[TG_MAX_COLUMNS] = {0};
    struct tg_bytes planes = {0}, datasets[TG_MAX_COLUMNS] = {0};
    TG_RESERVE(planes, chunk_rows * layout->row_size);
    for (size_t i = 0; i < layout->field_count; i++)
        states[i] =
            (struct column_state){(unsigned char *)planes.items + layout->fields[i].offset * chunk_rows};

    /* All columns of one block are done together, since most of the time goes into fetching the rows. */
    for (size_t first = 0; first < rows.count; first += step) {
        for (size_t i = 0; i < layout->field_count; i++)
            shuffle_block(&states[i], layout, layout->fields[i].column, rows, first);
        if ((first + step) % chunk_rows != 0 && first + step < rows.count)
            continue;
        for (size_t i = 0; i < layout->dataset_count; i++)
            end_chunk(&datasets[i], &states[i], (unsigned char *)planes.items, tg_layout_group(layout, i),
                      chunk_rows);
    }
    for (size_t i = 0; i < layout->dataset_count; i++) {
        tg_bytes_append(out, datasets[i].items, datasets[i].count);
        free(datasets[i].items);
    }
    free(planes.items);
}
