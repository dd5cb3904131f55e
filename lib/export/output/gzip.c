#include "export/output/gzip.h"

#ifdef TG_HAVE_ISAL
#include <isa-l/igzip_lib.h>
#else
#include <zlib.h>
#endif

enum {
    ROOM = 65536
};

struct tg_gzip {
    struct tg_bytes packed;
#ifdef TG_HAVE_ISAL
    struct isal_zstream stream;
    _Alignas(max_align_t) uint8_t scratch[ISAL_DEF_LVL1_DEFAULT];
#else
    z_stream stream;
#endif
};

struct tg_gzip *tg_gzip_start(void)
{
    struct tg_gzip *gzip = tg_allocate(1, sizeof *gzip);
#ifdef TG_HAVE_ISAL
    isal_deflate_init(&gzip->stream);
    gzip->stream.level = 1;
    gzip->stream.level_buf = gzip->scratch;
    gzip->stream.level_buf_size = sizeof gzip->scratch;
    gzip->stream.gzip_flag = IGZIP_GZIP;
#else
    if (deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        tg_out_of_memory();
#endif
    return gzip;
}

/* Returns whether the stream has ended. */
static bool deflate_some(struct tg_gzip *gzip, bool is_last)
{
#ifdef TG_HAVE_ISAL
    gzip->stream.end_of_stream = is_last;
    if (isal_deflate(&gzip->stream) != COMP_OK)
        abort();
    return gzip->stream.internal_state.state == ZSTATE_END;
#else
    return deflate(&gzip->stream, is_last ? Z_FINISH : Z_NO_FLUSH) == Z_STREAM_END;
#endif
}

const struct tg_bytes *tg_gzip_pack(struct tg_gzip *gzip, const void *data, size_t size, bool is_last)
{
    gzip->stream.next_in = (unsigned char *)data;
    gzip->stream.avail_in = (uint32_t)size;
    gzip->packed.count = 0;
    for (bool ended = false; is_last ? !ended : gzip->stream.avail_in > 0;) {
        TG_RESERVE(gzip->packed, gzip->packed.count + ROOM);
        gzip->stream.next_out = (unsigned char *)gzip->packed.items + gzip->packed.count;
        gzip->stream.avail_out = ROOM;
        ended = deflate_some(gzip, is_last);
        gzip->packed.count += ROOM - gzip->stream.avail_out;
    }
    return &gzip->packed;
}

void tg_gzip_free(struct tg_gzip *gzip)
{
#ifndef TG_HAVE_ISAL
    deflateEnd(&gzip->stream);
#endif
    free(gzip->packed.items);
    free(gzip);
}
