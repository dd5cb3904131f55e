#include "store/chunk.h"

#include <string.h>
#include <zlib.h>
#ifdef TG_HAVE_ISAL
#include <isa-l/igzip_lib.h>
#endif

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "chunks and packets are little-endian");

enum {
    LARGEST_PLANES = 8192 * sizeof(struct tg_event),
    BLOCK = 64, /* rows; loops of a fixed length become vector code */
};

/* `out` has compressBound(size) bytes. */
static size_t deflate_chunk(unsigned char *out, unsigned char *data, size_t size)
{
    uLongf written = compressBound(size);
#ifdef TG_HAVE_ISAL
    /* ISA-L keeps tables of words in it, and writes streams that cannot be read if those are misaligned. */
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

/* Some values, as halves: vector code narrows these to bytes far quicker than it does whole ones. */
struct halves {
    uint32_t low[BLOCK], high[BLOCK];
};

/* One column on its way: byte b of every value of the present chunk goes to plane b. */
struct column_state {
    unsigned char *planes;
    size_t filled[sizeof(uint64_t)]; /* of each plane, whose rest is not yet zeroed */
    struct tg_bytes chunks;
};

/* Each returns the bits that any value has set. */

static uint64_t collect_wide(struct halves *values, const char *field, size_t stride, size_t count,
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

static uint64_t collect(struct halves *values, const struct tg_table *table, const struct tg_column *column,
                        struct tg_rows rows, size_t first)
{
    size_t count = TG_MIN(rows.count - first, BLOCK), stride = table->row_size;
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

static void fill_plane(unsigned char *restrict plane, const uint32_t *restrict values, unsigned shift)
{
    for (size_t i = 0; i < BLOCK; i++)
        plane[i] = (unsigned char)(values[i] >> shift);
}

static void shuffle_block(struct column_state *state, const struct tg_table *table,
                          const struct tg_column *column, struct tg_rows rows, size_t first)
{
    struct halves values;
    size_t place = first % table->chunk_rows;
    uint64_t any = collect(&values, table, column, rows, first);
    for (unsigned byte = 0; any; byte++, any >>= 8) {
        if ((any & 0xff) == 0)
            continue;
        unsigned char *plane = state->planes + byte * table->chunk_rows;
        if (state->filled[byte] < place)
            memset(plane + state->filled[byte], 0, place - state->filled[byte]);
        fill_plane(plane + place, byte < 4 ? values.low : values.high, 8 * (byte % 4));
        state->filled[byte] = place + BLOCK;
    }
}

static void end_chunk(struct column_state *state, const struct tg_table *table,
                      const struct tg_column *column)
{
    struct tg_bytes *out = &state->chunks;
    size_t plain_size = table->chunk_rows * column->size, any = 0;
    uint32_t size = 0;
    for (size_t byte = 0; byte < column->size; byte++)
        any |= state->filled[byte];
    for (size_t byte = 0; any && byte < column->size; byte++) {
        memset(state->planes + byte * table->chunk_rows + state->filled[byte], 0,
               table->chunk_rows - state->filled[byte]);
        state->filled[byte] = 0;
    }
    TG_RESERVE(*out, out->count + sizeof size + (any ? compressBound(plain_size) : 0));
    if (any)
        size = (uint32_t)deflate_chunk((unsigned char *)out->items + out->count + sizeof size, state->planes,
                                       plain_size);
    memcpy(out->items + out->count, &size, sizeof size);
    out->count += sizeof size + size;
}

void tg_chunks_append(struct tg_bytes *out, const struct tg_table *table, struct tg_rows rows)
{
    struct column_state states[TG_MAX_COLUMNS];
    unsigned char planes[LARGEST_PLANES];
    size_t columns = 0;
    if (table->chunk_rows * table->row_size > sizeof planes || table->chunk_rows % BLOCK != 0)
        abort();
    for (; table->columns[columns].name; columns++)
        states[columns] = (struct column_state){planes + table->columns[columns].offset * table->chunk_rows};
    /* Every column of a few rows in turn: the time goes into fetching the rows. */
    for (size_t first = 0; first < rows.count; first += BLOCK) {
        for (size_t i = 0; i < columns; i++)
            shuffle_block(&states[i], table, &table->columns[i], rows, first);
        for (size_t i = 0;
             i < columns && ((first + BLOCK) % table->chunk_rows == 0 || first + BLOCK >= rows.count); i++)
            end_chunk(&states[i], table, &table->columns[i]);
    }
    for (size_t i = 0; i < columns; i++) {
        tg_bytes_append(out, states[i].chunks.items, states[i].chunks.count);
        free(states[i].chunks.items);
    }
}
