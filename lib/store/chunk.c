#include "store/chunk.h"

#include <string.h>
#include <zlib.h>
#ifdef TG_HAVE_ISAL
#include <isa-l/igzip_lib.h>
#endif

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "chunks and packets are little-endian");

enum {
    LARGEST_CHUNK = 65536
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

static inline uint64_t load(const char *field, size_t size)
{
    uint64_t wide;
    uint32_t narrow;
    if (size == sizeof wide)
        return *(uint64_t *)memcpy(&wide, field, sizeof wide);
    if (size == sizeof narrow)
        return *(uint32_t *)memcpy(&narrow, field, sizeof narrow);
    return (unsigned char)*field;
}

/* Byte b of every value goes to plane b. Returns whether any value is other than 0. */
static bool shuffle(unsigned char *planes, const struct tg_table *table, const struct tg_column *column,
                    struct tg_rows rows, size_t first)
{
    size_t count = TG_MIN(rows.count - first, table->chunk_rows);
    const char *field = (const char *)rows.items + first * table->row_size + column->offset;
    bool deltas = column->type == TG_DELTAS;
    uint64_t before = deltas && first > 0 ? load(field - table->row_size, column->size) : 0, any = 0;
    uint64_t mask = UINT64_MAX >> (64 - 8 * column->size);
    memset(planes, 0, table->chunk_rows * column->size);
    for (size_t i = 0; i < count; i++, field += table->row_size) {
        uint64_t value = load(field, column->size), stored = (value - before) & mask;
        before = deltas ? value : 0;
        any |= stored;
        for (unsigned char *byte = planes + i; stored; stored >>= 8, byte += table->chunk_rows)
            *byte = (unsigned char)stored;
    }
    return any != 0;
}

void tg_chunk_append(struct tg_bytes *out, const struct tg_table *table, const struct tg_column *column,
                     struct tg_rows rows, size_t chunk)
{
    unsigned char planes[LARGEST_CHUNK];
    size_t plain_size = table->chunk_rows * column->size;
    uint32_t size = 0;
    if (plain_size > sizeof planes)
        abort();
    TG_RESERVE(*out, out->count + sizeof size + compressBound(plain_size));
    if (shuffle(planes, table, column, rows, chunk * table->chunk_rows))
        size = (uint32_t)deflate_chunk((unsigned char *)out->items + out->count + sizeof size, planes,
                                       plain_size);
    memcpy(out->items + out->count, &size, sizeof size);
    out->count += sizeof size + size;
}
