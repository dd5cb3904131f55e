/* The inside of JSON strings, sound or not. Private to the scanner, whose buffer ends in zero bytes. */
#ifndef TG_IMPORT_JSON_QUOTING_H
#define TG_IMPORT_JSON_QUOTING_H

#include "core/array.h"

/* The faults that the scanner repairs. */
enum tg_repair {
    TG_REPAIR_STRING,
    TG_REPAIR_ENCODING,
    TG_REPAIR_COMMA,
    TG_REPAIR_VALUE,
    TG_REPAIR_COUNT,
};

/* What surrounds a string, as far as it helps to find the string's end. */
struct tg_string_context {
    const char *end;     /* of the text in the buffer */
    const char *closers; /* This is the closing bracket of each open level, by depth. */
    int depth;
};

/* How far past a quote the scanner looks, to judge whether it ends its string. */
#define TG_LOOKAHEAD 4096

static inline const char *tg_skip_blanks(const char *at)
{
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
        at++;
    return at;
}

/* The first quote, backslash, control character or byte outside ASCII. */
const char *tg_string_plain_end(const char *at);

/* The first quote that no backslash escapes, or `end`. */
const char *tg_string_strict_end(const char *at, const char *end);

/* Whether what follows this quote could follow a value at the scanner's place. */
bool tg_string_may_end(const struct tg_string_context *context, const char *quote);

/* For a value in which nothing was escaped: its likeliest closing quote, the scanner's `end` if that is not
 * in sight, or NULL if it has none. */
const char *tg_string_loose_end(const struct tg_string_context *context, const char *first);

/* Gives the text, and returns a bit for each tg_repair that it needed. */
unsigned tg_string_decode(const char *first, const char *end, bool has_escapes, struct tg_bytes *text);

void tg_string_encode(const char *text, size_t length, struct tg_bytes *json);

#endif
