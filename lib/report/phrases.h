/* Small tools for building sentences: a stream that collects one, and percentages and shortened names to put
 * in it. A tg_phrase is returned by value, so it needs no freeing. */
#ifndef TG_REPORT_PHRASES_H
#define TG_REPORT_PHRASES_H

#include <stdio.h>

#include "core/duration.h"

struct tg_sentence {
    char *text;
    size_t size;
    FILE *out;
};

/* Returns the stream to write the sentence to. */
FILE *tg_sentence_begin(struct tg_sentence *sentence);

/* Returns its text, for the caller to free. */
char *tg_sentence_end(struct tg_sentence *sentence);

struct tg_phrase {
    char text[200];
};

/* Formats a share as "37%", or as "0.4%" if it is small. */
struct tg_phrase tg_percent(double share);

/* Formats a number of bytes with a fitting unit, such as "1.5 MiB". */
struct tg_duration_text tg_size(int64_t bytes);

/* Names often differ only at their ends, so a long one loses its middle. `width` is in bytes. */
struct tg_phrase tg_shorten(const char *name, size_t width);

/* Formats a function as "read_shard (data.py)", or without the file if that is empty, in `width` bytes. */
struct tg_phrase tg_function_in_file(const char *function, const char *file, size_t width);

#endif
