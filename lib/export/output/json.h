/* Writes JSON to an output value by value, with no tree in memory. The result is valid whatever the values
 * hold. Each function takes the value's key, which is NULL for an element of an array. A tg_json borrows its
 * output, and starts with its other fields zeroed. */
#ifndef TG_EXPORT_OUTPUT_JSON_H
#define TG_EXPORT_OUTPUT_JSON_H

#include "export/output/output.h"

struct tg_json {
    struct tg_output *output;
    bool needs_comma, wants_line;
};

/* The bracket is { or [ to open, and } or ] to close. */
void tg_json_open(struct tg_json *json, const char *key, char bracket);
void tg_json_close(struct tg_json *json, char bracket);

/* Opens an object if it exists, and otherwise writes null. Returns `exists`. */
bool tg_json_open_or_null(struct tg_json *json, const char *key, bool exists);

/* Bytes that are not UTF-8 become U+FFFD. */
void tg_json_text(struct tg_json *json, const char *key, const char *text);
void tg_json_text_or_null(struct tg_json *json, const char *key, const char *text);

/* Copies text that is one valid JSON value. Any other text is written as a string. */
void tg_json_value(struct tg_json *json, const char *key, const char *value);

void tg_json_integer(struct tg_json *json, const char *key, int64_t value);
void tg_json_unsigned(struct tg_json *json, const char *key, uint64_t value);

/* A negative value is written as null. */
void tg_json_optional(struct tg_json *json, const char *key, int64_t value);

/* Infinities and NaN, which JSON lacks, are written as text. */
void tg_json_real(struct tg_json *json, const char *key, double value);

/* Rounds to four decimals. */
void tg_json_share(struct tg_json *json, const char *key, double share);

void tg_json_microseconds(struct tg_json *json, const char *key, int64_t nanoseconds);
void tg_json_boolean(struct tg_json *json, const char *key, bool value);

/* Writes a key quickly. The key must be a literal that needs no escape, and not its object's first. The value
 * follows, with NULL for its key. */
#define TG_JSON_KEY(json, key) ((json)->needs_comma = false, tg_output_text((json)->output, ",\"" key "\":"))

/* Puts the next value on a line of its own. */
static inline void tg_json_new_line(struct tg_json *json)
{
    json->wants_line = true;
}

#endif
