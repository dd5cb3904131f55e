/* A buffered output file that appears under its name only once it is complete.
 *
 *     tg_output_write -> buffer -> gzip, if wanted -> PATH.PID.tmp -> renamed to PATH on closing
 *
 * Standard output, pipes and devices are written directly. Writes report no errors: the first error is kept,
 * and tg_output_close logs it. One thread at a time may use an output. */
#ifndef TG_EXPORT_OUTPUT_OUTPUT_H
#define TG_EXPORT_OUTPUT_OUTPUT_H

#include <string.h>

#include "core/files.h"

struct tg_output {
    size_t used;
    char buffer[65536];
    int file;
    struct tg_gzip *gzip; /* or NULL */
    struct tg_path path, unfinished;
    uint64_t spilled; /* bytes that have left the buffer, before any gzip */
    int error;        /* an errno value; after it, writes do nothing */
};

/* The path "-" is standard output, and one that ends in .gz is gzipped. Returns NULL on failure, after
 * logging why. */
struct tg_output *tg_output_open(const char *path);

/* Frees the output, and removes its file unless `keep` is set. Returns true if the file is complete and
 * kept. */
bool tg_output_close(struct tg_output *output, bool keep);

/* The slow path of the inline functions below: it empties the buffer, and then adds the data. */
void tg_output_spill(struct tg_output *output, const void *data, size_t size);

static inline void tg_output_write(struct tg_output *output, const void *data, size_t size)
{
    if (size > sizeof output->buffer - output->used) {
        tg_output_spill(output, data, size);
        return;
    }
    memcpy(output->buffer + output->used, data, size);
    output->used += size;
}

/* Returns room for a few bytes at the end of the buffer. The caller adds the number that it fills to
 * `used`. */
static inline char *tg_output_reserve(struct tg_output *output, size_t size)
{
    if (size > sizeof output->buffer - output->used)
        tg_output_spill(output, "", 0);
    return output->buffer + output->used;
}

static inline void tg_output_text(struct tg_output *output, const char *text)
{
    tg_output_write(output, text, strlen(text));
}

#endif
