/* Inflates a zlib stream (RFC 1950 and 1951) of a known size. It is our own because most of a chunk is runs
 * of one byte, which zlib, ISA-L and libdeflate all copy a few bytes at a time.
 * tests/bench/measure_own_code.py measures the gain, and tests/import/test_codecs.c holds it to zlib on valid
 * and on damaged streams. */
#ifndef TG_STORE_INFLATE_H
#define TG_STORE_INFLATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TG_INFLATE_SLACK 32 /* This many bytes after the output may be overwritten. */

/* Returns false unless the stream is valid and gives exactly `size` bytes. */
bool tg_inflate(const void *stream, size_t stream_size, uint8_t *out, size_t size);

#endif
