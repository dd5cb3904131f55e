/* Stands in for store/inflate.c and store/driver.c in a second build of the command, so that
 * measure_own_code.py can show what they gain over the libraries. */
#include "store/driver.h"
#include "store/inflate.h"

#ifdef TG_HAVE_ISAL
#include <isa-l/igzip_lib.h>
#else
#include <zlib.h>
#endif

bool tg_inflate(const void *stream, size_t stream_size, uint8_t *out, size_t size)
{
#ifdef TG_HAVE_ISAL
    struct inflate_state state;
    isal_inflate_init(&state);
    state.crc_flag = ISAL_ZLIB;
    state.next_in = (uint8_t *)stream;
    state.avail_in = (uint32_t)stream_size;
    state.next_out = out;
    state.avail_out = (uint32_t)size;
    return isal_inflate_stateless(&state) == ISAL_DECOMP_OK && state.total_out == size;
#else
    uLongf written = size;
    return uncompress(out, &written, stream, stream_size) == Z_OK && written == size;
#endif
}

void tg_use_coalescing_driver(hid_t access)
{
    H5Pset_fapl_sec2(access);
}
