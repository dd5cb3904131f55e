#include "formats/json.h"

#include <math.h>
#include <stdio.h>

#include "core/text.h"

enum {
    DEEPEST_VALUE = 64
};

static bool is_plain(unsigned char byte)
{
    return byte >= 0x20 && byte < 0x7f && byte != '"' && byte != '\\';
}

/* Most text needs no escape, and goes straight into the buffer. Returns what is left of it. */
static const char *put_plain(struct tg_output *output, const char *text)
{
    char *next = output->buffer + output->used;
    for (const char *end = output->buffer + sizeof output->buffer;
         next < end && is_plain((unsigned char)*text);)
        *next++ = *text++;
    output->used = (size_t)(next - output->buffer);
    return text;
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
    tg_output_text(output, "\"");
    text = put_plain(output, text);
    if (*text)
        put_escaped(output, text);
    tg_output_text(output, "\"");
}

static void begin_value(struct tg_json *json, const char *key)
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

/* By hand: printf would be most of an export's time. */
static void put_number(struct tg_json *json, const char *key, bool negative, uint64_t digits, int decimals)
{
    char text[24], *next = text + sizeof text;
    for (int place = 0; digits > 0 || place <= decimals; place++, digits /= 10) {
        if (place == decimals && decimals > 0)
            *--next = '.';
        *--next = (char)('0' + digits % 10);
    }
    if (negative)
        *--next = '-';
    begin_value(json, key);
    tg_output_write(json->output, next, (size_t)(text + sizeof text - next));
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

/* Each returns the text after the thing that it names, or NULL if that is not there. */

static const char *skip_digits(const char *text)
{
    const char *first = text;
    while (*text >= '0' && *text <= '9')
        text++;
    return text > first ? text : NULL;
}

static const char *skip_number(const char *text)
{
    text += *text == '-';
    text = *text == '0' ? text + 1 : skip_digits(text);
    if (text && *text == '.')
        text = skip_digits(text + 1);
    if (text && (*text == 'e' || *text == 'E'))
        text = skip_digits(text + 1 + (text[1] == '+' || text[1] == '-'));
    return text;
}

static const char *skip_string(const char *text)
{
    if (*text++ != '"')
        return NULL;
    while (*text != '"') {
        size_t length = (unsigned char)*text < 0x20 ? 0 : tg_utf8_length(text);
        if (*text == '\\' && text[1] == 'u')
            length = strspn(text + 2, "0123456789abcdefABCDEF") >= 4 ? 6 : 0;
        else if (*text == '\\')
            length = text[1] && strchr("\"\\/bfnrt", text[1]) ? 2 : 0;
        if (length == 0)
            return NULL;
        text += length;
    }
    return text + 1;
}

static const char *skip_scalar(const char *text)
{
    static const char *const words[] = {"true", "false", "null"};
    for (size_t i = 0; i < TG_COUNT(words); i++)
        if (*text == *words[i])
            return strncmp(text, words[i], strlen(words[i])) == 0 ? text + strlen(words[i]) : NULL;
    return *text == '"' ? skip_string(text) : skip_number(text);
}

static const char *skip_spaces(const char *text)
{
    while (*text == ' ' || *text == '\n' || *text == '\t' || *text == '\r')
        text++;
    return text;
}

static const char *skip_key(const char *text)
{
    text = skip_string(text);
    text = text ? skip_spaces(text) : NULL;
    return text && *text == ':' ? skip_spaces(text + 1) : NULL;
}

/* A trace is input too, so what it calls JSON is checked. */
static bool is_one_value(const char *text)
{
    char closers[DEEPEST_VALUE];
    for (size_t depth = 0;; text++) {
        text = skip_spaces(text);
        if (depth > 0 && closers[depth - 1] == '}' && !(text = skip_key(text)))
            return false;
        if ((*text == '[' || *text == '{') && depth < DEEPEST_VALUE) {
            closers[depth++] = *text == '[' ? ']' : '}';
            if (*skip_spaces(text + 1) != closers[depth - 1])
                continue;
            text++;
        } else if (!(text = skip_scalar(text))) {
            return false;
        }
        for (text = skip_spaces(text); depth > 0 && *text == closers[depth - 1]; depth--)
            text = skip_spaces(text + 1);
        if (depth == 0 || *text != ',')
            return depth == 0 && !*text;
    }
}

void tg_json_value(struct tg_json *json, const char *key, const char *value)
{
    (is_one_value(value) ? put_literal : tg_json_text)(json, key, value);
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
