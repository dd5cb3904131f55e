/* Compresses a stream in gzip format, for speed rather than size. It uses ISA-L if the build has it, and
 * otherwise zlib. The caller frees the stream with tg_gzip_free. */
#ifndef TG_EXPORT_OUTPUT_GZIP_H
#define TG_EXPORT_OUTPUT_GZIP_H

#include "core/array.h"

struct tg_gzip;

struct tg_gzip *tg_gzip_start(void);

/* Compresses the data, and returns the stream's next bytes, which are valid until the next call. `size` must
 * be below 4 GiB. */
const struct tg_bytes *tg_gzip_pack(struct tg_gzip *gzip, const void *data, size_t size, bool is_last);

void tg_gzip_free(struct tg_gzip *gzip);

#endif
