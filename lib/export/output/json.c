#include "export/output/json.h"

#include <math.h>
#include <stdio.h>

#include "core/text.h"
#include "export/output/json_check.h"

enum {
    ROOM = 48 /* bytes that suffice for punctuation and one number */
};

static bool is_plain(unsigned char byte)
{
    return byte >= 0x20 && byte < 0x7f && byte != '"' && byte != '\\';
}

/* Returns 0 only if all eight bytes of the word are plain. */
static inline uint64_t special_bytes(uint64_t word)
{
    const uint64_t ones = UINT64_MAX / 255;
    /* This sets the top bit of each byte that is a quote, a backslash, below a space, or above a tilde. */
    return (((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones) | (word - ones * ' ') |
            (word + ones) | word) &
           ones * 0x80;
}

/* Copies the text a word at a time, and returns whether it needs no escape. The last word may overlap the one
 * before it. */
static inline bool copy_plain(char *out, const char *text, size_t length)
{
    uint64_t special = 0, word;
    if (length < sizeof(uint32_t)) {
        bool all_plain = true;
        for (size_t i = 0; i < length; i++) {
            out[i] = text[i];
            all_plain &= is_plain((unsigned char)text[i]);
        }
        return all_plain;
    }
    if (length < sizeof word) {
        uint32_t head, tail;
        memcpy(out, memcpy(&head, text, sizeof head), sizeof head);
        memcpy(out + length - sizeof tail, memcpy(&tail, text + length - sizeof tail, sizeof tail),
               sizeof tail);
        return !special_bytes((uint64_t)head << 32 | tail);
    }
    for (size_t i = 0; i < length; i += sizeof word) {
        size_t offset = TG_MIN(i, length - sizeof word);
        memcpy(out + offset, memcpy(&word, text + offset, sizeof word), sizeof word);
        special |= special_bytes(word);
    }
    return !special;
}

static void put_escaped(struct tg_output *output, const char *text)
{
    const char *plain = text;
    while (*text) {
        unsigned char byte = (unsigned char)*text;
        size_t length = is_plain(byte) ? 1 : 0;
        if (byte >= 0x80)
            length = tg_utf8_length(text);
        text += length;
        if (length > 0)
            continue;
        tg_output_write(output, plain, (size_t)(text - plain));
        char escape[8];
        snprintf(escape, sizeof escape, byte == '"' || byte == '\\' ? "\\%c" : "\\u%04x",
                 byte >= 0x80 ? 0xfffd : byte);
        tg_output_text(output, escape);
        plain = ++text;
    }
    tg_output_write(output, plain, (size_t)(text - plain));
}

/* The functions below pass the end of the written text along as a pointer, and keep ROOM bytes free after it.
 * Holding it in a register, not in `output->used`, is most of what makes them fast. */

static inline char *resume(struct tg_output *output)
{
    return tg_output_reserve(output, ROOM);
}

static inline void pause_at(struct tg_output *output, const char *out)
{
    output->used = (size_t)(out - output->buffer);
}

static char *put_any_string(struct tg_output *output, char *out, const char *text)
{
    *out++ = '"';
    pause_at(output, out);
    put_escaped(output, text);
    tg_output_text(output, "\"");
    return resume(output);
}

static inline char *put_string(struct tg_output *output, char *out, const char *text)
{
    size_t length = strlen(text);
    if (length + 2 + ROOM > (size_t)(output->buffer + sizeof output->buffer - out) ||
        !copy_plain(out + 1, text, length))
        return put_any_string(output, out, text);
    out[0] = out[length + 1] = '"';
    return out + length + 2;
}

__attribute__((always_inline)) static inline char *begin_value(struct tg_json *json, const char *key)
{
    struct tg_output *output = json->output;
    bool needs_comma = json->needs_comma, wants_line = json->wants_line;
    json->needs_comma = true;
    json->wants_line = false;
    char *out = resume(output);
    /* Each separator is always stored, and kept only if it is wanted, which avoids a branch. */
    *out = ',';
    out += needs_comma ? 1 : 0;
    *out = '\n';
    out += wants_line ? 1 : 0;
    if (key) {
        out = put_string(output, out, key);
        *out++ = ':';
    }
    return out;
}

void tg_json_open(struct tg_json *json, const char *key, char bracket)
{
    char *out = begin_value(json, key);
    *out = bracket;
    pause_at(json->output, out + 1);
    json->needs_comma = false;
}

void tg_json_close(struct tg_json *json, char bracket)
{
    tg_output_write(json->output, &bracket, 1);
    json->needs_comma = true;
}

void tg_json_text(struct tg_json *json, const char *key, const char *text)
{
    pause_at(json->output, put_string(json->output, begin_value(json, key), text));
}

static const uint64_t powers_of_ten[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};

/* Splits a value below 10^8 into eight digits, one in each byte, with the highest digit in the lowest byte.
 * The multiplications divide all parts of the word at once: first by 100, and then by 10. */
static inline uint64_t spread_digits(uint64_t value)
{
    uint64_t fours = value / 10000 | value % 10000 << 32;
    uint64_t high = fours * 10486 >> 20 & 0x0000007f0000007fU;
    uint64_t twos = high | (fours - 100 * high) << 16;
    high = twos * 103 >> 10 & 0x000f000f000f000fU;
    return high | (twos - 10 * high) << 8;
}

/* Writes `count` digits, eight at most, or with a count of 0 as many as the value needs. It always overwrites
 * eight bytes. */
static inline char *put_digits(char *out, uint64_t value, int count)
{
    uint64_t digits = spread_digits(value);
    int skipped = count ? 8 - count : __builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    digits = (digits + UINT64_MAX / 255 * '0') >> 8 * skipped;
    memcpy(out, &digits, sizeof digits);
    return out + 8 - skipped;
}

/* Writes `digits` with a point before the last `decimals` of them. It avoids printf, which would take most of
 * an export's time. */
__attribute__((always_inline)) static inline void put_number(struct tg_json *json, const char *key,
                                                             bool negative, uint64_t digits, int decimals)
{
    const uint64_t group = powers_of_ten[8], whole = digits / powers_of_ten[decimals];
    char *out = begin_value(json, key);
    *out = '-';
    out += negative ? 1 : 0;
    if (whole < 10) {
        *out++ = (char)('0' + whole);
    } else if (whole < group) {
        out = put_digits(out, whole, 0);
    } else {
        if (whole >= group * group)
            out = put_digits(out, whole / group / group, 0);
        out = put_digits(out, whole / group % group, whole >= group * group ? 8 : 0);
        out = put_digits(out, whole % group, 8);
    }
    if (decimals > 0) {
        *out++ = '.';
        out = put_digits(out, digits % powers_of_ten[decimals], decimals);
    }
    pause_at(json->output, out);
}

static uint64_t magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

void tg_json_integer(struct tg_json *json, const char *key, int64_t value)
{
    put_number(json, key, value < 0, magnitude(value), 0);
}

void tg_json_unsigned(struct tg_json *json, const char *key, uint64_t value)
{
    put_number(json, key, false, value, 0);
}

void tg_json_microseconds(struct tg_json *json, const char *key, int64_t nanoseconds)
{
    put_number(json, key, nanoseconds < 0, magnitude(nanoseconds), 3);
}

static void put_literal(struct tg_json *json, const char *key, const char *literal)
{
    pause_at(json->output, begin_value(json, key));
    tg_output_text(json->output, literal);
}

void tg_json_value(struct tg_json *json, const char *key, const char *value)
{
    if (tg_is_one_json_value(value))
        put_literal(json, key, value);
    else
        tg_json_text(json, key, value);
}

void tg_json_optional(struct tg_json *json, const char *key, int64_t value)
{
    if (value < 0)
        put_literal(json, key, "null");
    else
        tg_json_integer(json, key, value);
}

void tg_json_real(struct tg_json *json, const char *key, double value)
{
    /* Most values are short decimals. This loop writes them as %.15g would, but faster. */
    double size = fabs(value);
    for (int decimals = 0; size >= 1e-4 && size < 1e7 && decimals < (int)TG_COUNT(powers_of_ten);
         decimals++) {
        uint64_t digits = (uint64_t)llround(size * (double)powers_of_ten[decimals]);
        if ((double)digits / (double)powers_of_ten[decimals] == size) {
            put_number(json, key, value < 0, digits, decimals);
            return;
        }
    }
    char text[32];
    snprintf(text, sizeof text, "%.15g", value);
    if (strtod(text, NULL) != value)
        snprintf(text, sizeof text, "%.17g", value);
    if (isfinite(value))
        put_literal(json, key, text);
    else
        tg_json_text(json, key, text);
}

void tg_json_boolean(struct tg_json *json, const char *key, bool value)
{
    put_literal(json, key, value ? "true" : "false");
}

void tg_json_text_or_null(struct tg_json *json, const char *key, const char *text)
{
    if (text)
        tg_json_text(json, key, text);
    else
        tg_json_optional(json, key, -1);
}

/* Adding 0.0 turns -0 into 0. */
void tg_json_share(struct tg_json *json, const char *key, double share)
{
    tg_json_real(json, key, round(share * 1e4) / 1e4 + 0.0);
}

bool tg_json_open_or_null(struct tg_json *json, const char *key, bool exists)
{
    if (exists)
        tg_json_open(json, key, '{');
    else
        tg_json_optional(json, key, -1);
    return exists;
}
