#include "import/json/quoting.h"

#include <stdio.h>
#include <string.h>

#include "core/pool.h"
#include "core/text.h"

const char *tg_string_plain_end(const char *at)
{
    const uint64_t ones = UINT64_MAX / 255;
    for (;; at += sizeof ones) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        /* Subtraction sets the top bit of a byte that is too small, and disturbs only later bytes. */
        uint64_t special =
            (((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones) | (word - ones * ' ') | word) &
            ones * 0x80;
        if (special)
            return at + __builtin_ctzll(special) / 8;
    }
}

const char *tg_string_strict_end(const char *at, const char *end)
{
    while (at < end && *(at = tg_string_plain_end(at)) != '"')
        at += *at == '\\' ? 2 : 1;
    return TG_MIN(at, end);
}

static bool is_key(const struct tg_string_context *context, const char *at)
{
    if (*at != '"')
        return false;
    at = tg_string_strict_end(at + 1, context->end);
    at = at < context->end ? tg_skip_blanks(at + 1) : at;
    return *at == ':' || !*at;
}

static bool may_follow_comma(const struct tg_string_context *context, const char *at, char closer)
{
    while (*at == ',')
        at = tg_skip_blanks(at + 1);
    return closer == ']' || *at == '}' || !*at || is_key(context, at);
}

bool tg_string_may_end(const struct tg_string_context *context, const char *quote)
{
    const char *at = tg_skip_blanks(quote + 1);
    int depth = context->depth;
    for (; depth > 0 && *at == context->closers[depth]; depth--)
        at = tg_skip_blanks(at + 1);
    if (depth == 0 || !*at)
        return true;
    if (*at == ',')
        return may_follow_comma(context, at, context->closers[depth]);
    return *at == '{' && depth < context->depth && context->closers[depth] == ']';
}

/* A repair never reaches past one of an event's keys, so it cannot swallow an event. A name that is itself
 * JSON may hold any of these keys but the first. */
static bool opens_event_key(const char *quote, bool is_in_braces)
{
    static const char *const keys[] = {"\"ph\"", "\"ts\"", "\"dur\"", "\"pid\"", "\"tid\"", "\"args\""};
    for (size_t i = 0; i < (is_in_braces ? 1 : TG_COUNT(keys)); i++)
        if (strncmp(quote, keys[i], strlen(keys[i])) == 0)
            return *tg_skip_blanks(quote + strlen(keys[i])) == ':';
    return false;
}

/* Quotes within a name mostly come in pairs, so an end that pairs them all beats an earlier one. */
const char *tg_string_loose_end(const struct tg_string_context *context, const char *first)
{
    /* A valid string before a valid key lacks only a comma, which is no fault of the string. */
    const char *next = tg_skip_blanks(tg_string_strict_end(first, context->end) + 1), *unpaired = NULL;
    if (is_key(context, next) && tg_string_strict_end(next + 1, context->end) < context->end)
        return NULL;
    bool paired = true;
    int braces = 0;
    for (const char *at = first; at < context->end; at++) {
        if (*at == '{')
            braces++;
        else if (*at == '}')
            braces--;
        if (*at != '"')
            continue;
        if (opens_event_key(at, braces > 0) || (unpaired && at - unpaired > TG_LOOKAHEAD / 2))
            return unpaired;
        if (tg_string_may_end(context, at)) {
            if (paired)
                return at;
            unpaired = unpaired ? unpaired : at;
        }
        paired = !paired;
    }
    return unpaired ? unpaired : context->end;
}

/* Returns the code unit of a \uXXXX escape, or -1. */
static int32_t code_unit(const char *at, const char *end)
{
    char digits[5] = "";
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    memcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int32_t)strtol(digits, NULL, 16) : -1;
}

/* Decodes one escape and returns its end. Returns NULL if it is not a valid escape. */
static const char *unescape(const char *at, const char *end, struct tg_bytes *text)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = at[1] ? strchr(letters, at[1]) : NULL;
    if (letter) {
        tg_bytes_append(text, &meanings[letter - letters], 1);
        return at + 2;
    }
    int32_t code = code_unit(at, end);
    if (code < 0)
        return NULL;
    at += 6;
    int32_t low = code_unit(at, end);
    if (code >> 10 == 0xd800 >> 10 && low >> 10 == 0xdc00 >> 10) {
        code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
        at += 6;
    }
    char *character = tg_utf8_from_wide((wchar_t[]){code ? code : 0xfffd, 0});
    if (!character)
        tg_out_of_memory();
    tg_bytes_append(text, character, strlen(character));
    tg_pool_free(character);
    return at;
}

unsigned tg_string_decode(const char *first, const char *end, bool has_escapes, struct tg_bytes *text)
{
    unsigned repairs = 0;
    TG_RESERVE(*text, 1);
    text->count = 0;
    for (const char *at = first; at < end;) {
        size_t length = *at ? tg_utf8_length(at) : 0;
        if (length == 0) {
            tg_bytes_append(text, TG_REPLACEMENT_CHARACTER, strlen(TG_REPLACEMENT_CHARACTER));
            repairs |= 1U << TG_REPAIR_ENCODING;
            at++;
        } else if (*at != '\\' || !has_escapes) {
            repairs |= (unsigned char)*at < ' ' ? 1U << TG_REPAIR_STRING : 0;
            length = (size_t)(tg_string_plain_end(at + length) - at);
            tg_bytes_append(text, at, length);
            at += length;
        } else if (!(at = unescape(at, end, text))) {
            /* The writer escaped nothing, so decoding starts over: the \n of C:\new\data is no newline
             * either. */
            has_escapes = false;
            text->count = 0;
            at = first;
        }
    }
    return repairs | (has_escapes ? 0 : 1U << TG_REPAIR_STRING);
}

void tg_string_encode(const char *text, size_t length, struct tg_bytes *json)
{
    TG_RESERVE(*json, json->count + 6 * length + 3);
    char *out = json->items + json->count;
    *out++ = '"';
    for (const char *at = text; at < text + length; at++) {
        if (*at == '"' || *at == '\\')
            *out++ = '\\';
        if ((unsigned char)*at < ' ')
            out += snprintf(out, 7, "\\u%04x", (unsigned)*at);
        else
            *out++ = *at;
    }
    *out++ = '"';
    json->count = (size_t)(out - json->items);
}
