#include "formats/json.h"

#include <math.h>
#include <stdio.h>

#include "core/text.h"
#include "formats/json_check.h"

enum {
    LONGEST_NUMBER = 24,
    LONGEST_QUICK_TEXT = 4096,
};

static bool is_plain(unsigned char byte)
{
    return byte >= 0x20 && byte < 0x7f && byte != '"' && byte != '\\';
}

/* Copies the text if it needs no escape, a word at a time. Two words overlap where they must. */
static inline bool copy_plain(char *out, const char *text, size_t length)
{
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t special = 0, word;
    for (size_t i = 0; length < sizeof word && i < length; i++)
        special |= is_plain((unsigned char)(out[i] = text[i])) ? 0 : 0x80;
    for (size_t i = 0; length >= sizeof word && i < length; i += sizeof word) {
        size_t place = TG_MIN(i, length - sizeof word);
        memcpy(&word, text + place, sizeof word);
        memcpy(out + place, &word, sizeof word);
        /* Sets the top bit of a byte that is one of the two, too small, or too large. */
        special |= ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones) | (word - ones * ' ') |
                   (word + ones) | word;
    }
    return !(special & ones * 0x80);
}

static void put_escaped(struct tg_output *output, const char *text)
{
    const char *plain = text;
    while (*text) {
        unsigned char byte = (unsigned char)*text;
        size_t length = byte >= 0x80 ? tg_utf8_length(text) : is_plain(byte);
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

static void put_string(struct tg_output *output, const char *text)
{
    size_t length = strlen(text);
    char *out = length <= LONGEST_QUICK_TEXT ? tg_output_reserve(output, length + 2) : NULL;
    if (out && copy_plain(out + 1, text, length)) {
        out[0] = out[length + 1] = '"';
        output->used += length + 2;
        return;
    }
    tg_output_text(output, "\"");
    put_escaped(output, text);
    tg_output_text(output, "\"");
}

static inline void begin_value(struct tg_json *json, const char *key)
{
    if (json->needs_comma)
        tg_output_text(json->output, ",");
    if (json->wants_line)
        tg_output_text(json->output, "\n");
    json->needs_comma = true;
    json->wants_line = false;
    if (key) {
        put_string(json->output, key);
        tg_output_text(json->output, ":");
    }
}

void tg_json_open(struct tg_json *json, const char *key, char bracket)
{
    begin_value(json, key);
    tg_output_write(json->output, &bracket, 1);
    json->needs_comma = false;
}

void tg_json_close(struct tg_json *json, char bracket)
{
    tg_output_write(json->output, &bracket, 1);
    json->needs_comma = true;
}

void tg_json_text(struct tg_json *json, const char *key, const char *text)
{
    begin_value(json, key);
    put_string(json->output, text);
}

static const uint64_t powers_of_ten[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};

/* Eight digits, the highest in the lowest byte, found side by side in one word. */
static inline uint64_t spread_digits(uint64_t value)
{
    uint64_t fours = value / 10000 | value % 10000 << 32;
    uint64_t high = fours * 10486 >> 20 & 0x0000007f0000007fU;
    uint64_t twos = high | (fours - 100 * high) << 16;
    high = twos * 103 >> 10 & 0x000f000f000f000fU;
    return high | (twos - 10 * high) << 8;
}

/* Up to eight digits: this many, or with 0 as many as it takes. Overwrites eight bytes. */
static inline char *put_digits(char *out, uint64_t value, int count)
{
    uint64_t digits = spread_digits(value);
    int skipped = count ? 8 - count : __builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    digits = (digits + UINT64_MAX / 255 * '0') >> 8 * skipped;
    memcpy(out, &digits, sizeof digits);
    return out + 8 - skipped;
}

/* By hand: printf would be most of an export's time. */
__attribute__((always_inline)) static inline void put_number(struct tg_json *json, const char *key,
                                                             bool negative, uint64_t digits, int decimals)
{
    const uint64_t group = powers_of_ten[8], whole = digits / powers_of_ten[decimals];
    begin_value(json, key);
    char *out = tg_output_reserve(json->output, LONGEST_NUMBER + sizeof digits);
    *out = '-';
    out += negative;
    if (whole >= group * group)
        out = put_digits(out, whole / group / group, 0);
    if (whole >= group)
        out = put_digits(out, whole / group % group, whole >= group * group ? 8 : 0);
    out = put_digits(out, whole % group, whole >= group ? 8 : 0);
    if (decimals > 0) {
        *out++ = '.';
        out = put_digits(out, digits % powers_of_ten[decimals], decimals);
    }
    json->output->used = (size_t)(out - json->output->buffer);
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
    begin_value(json, key);
    tg_output_text(json->output, literal);
}

void tg_json_value(struct tg_json *json, const char *key, const char *value)
{
    (tg_is_one_json_value(value) ? put_literal : tg_json_text)(json, key, value);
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
    /* Most are short decimals, which %.15g would write just so. */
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
    (isfinite(value) ? put_literal : tg_json_text)(json, key, text);
}

void tg_json_boolean(struct tg_json *json, const char *key, bool value)
{
    put_literal(json, key, value ? "true" : "false");
}
