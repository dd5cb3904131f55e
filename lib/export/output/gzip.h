/* A gzip stream, made quickly rather than small. */
#ifndef TG_EXPORT_OUTPUT_GZIP_H
#define TG_EXPORT_OUTPUT_GZIP_H

#include "core/array.h"

struct tg_gzip;

struct tg_gzip *tg_gzip_start(void);

/* Gives the next bytes of the stream, which last until the next call. `size` is below 4 GiB. */
const struct tg_bytes *tg_gzip_pack(struct tg_gzip *gzip, const void *data, size_t size, bool is_last);

void tg_gzip_free(struct tg_gzip *gzip);

#endif
