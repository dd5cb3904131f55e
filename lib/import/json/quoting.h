/* Finds the end of a JSON string and decodes it, even if its writer escaped nothing. Only the scanner uses
 * it.
 *
 * Every text here lies in the scanner's buffer, which ends in zero bytes, so the loops need no other limit.
 */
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

/* The scanner looks this far past a quote, to judge whether the quote ends its string. */
#define TG_LOOKAHEAD 4096

static inline const char *tg_skip_blanks(const char *at)
{
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
        at++;
    return at;
}

/* Returns the first quote, backslash, control character or byte outside ASCII. */
const char *tg_string_plain_end(const char *at);

/* Returns the first quote that no backslash escapes, or `end`. */
const char *tg_string_strict_end(const char *at, const char *end);

/* Whether the text after this quote could follow a value in this context. */
bool tg_string_may_end(const struct tg_string_context *context, const char *quote);

/* Returns the likeliest closing quote of a value in which nothing was escaped. Returns the context's `end` if
 * that quote is not in the buffer yet, and NULL if there is none. */
const char *tg_string_loose_end(const struct tg_string_context *context, const char *first);

/* Decodes a string into `text`. Returns a bit for each tg_repair that it needed. */
unsigned tg_string_decode(const char *first, const char *end, bool has_escapes, struct tg_bytes *text);

/* Appends the text as a valid JSON string. */
void tg_string_encode(const char *text, size_t length, struct tg_bytes *json);

#endif
