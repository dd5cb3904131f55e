/* A buffered output file that appears under its name only once it is whole. */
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

/* "-" is standard output, and a name that ends in .gz is gzipped. NULL on failure, with a message. */
struct tg_output *tg_output_open(const char *path);

/* Frees the output, and removes it unless `keep` is set. True if it is kept and whole. */
bool tg_output_close(struct tg_output *output, bool keep);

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

/* Room for a few bytes at the buffer's end. The caller adds what it fills to `used`. */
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
