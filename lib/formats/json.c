#include "formats/json.h"

#include <math.h>
#include <stdio.h>

#include "core/text.h"

static void put_string(struct tg_output *output, const char *text)
{
    tg_output_text(output, "\"");
    const char *plain = text;
    while (*text) {
        unsigned char byte = (unsigned char)*text;
        size_t length =
            byte >= 0x80 ? tg_utf8_length(text) : byte >= 0x20 && byte != 0x7f && byte != '"' && byte != '\\';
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
