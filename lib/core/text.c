#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/pool.h"

size_t tg_utf8_length(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    static const uint32_t shortest_form_from[] = {0, 0, 0x80, 0x800, 0x10000};
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < shortest_form_from[length] || code > 0x10ffff || surrogate ? 0 : length;
}

static const char *repair(const char *text, bool escape_controls, struct tg_bytes *storage)
{
    storage->count = 0;
    while (*text) {
        const char *plain = text;
        while ((unsigned char)*text >= 0x20 && (unsigned char)*text < 0x7f)
            text++;
        tg_bytes_append(storage, plain, (size_t)(text - plain));
        if (!*text)
            break;
        size_t length = tg_utf8_length(text);
        unsigned last = length ? (unsigned char)text[length - 1] : 0;
        bool control = length == 1 ? last < 0x20 || last == 0x7f : *text == '\xc2' && last < 0xa0;
        if (length == 0) {
            tg_bytes_append(storage, TG_REPLACEMENT_CHARACTER, strlen(TG_REPLACEMENT_CHARACTER));
        } else if (control && escape_controls) {
            char escape[8];
            tg_bytes_append(storage, escape, (size_t)snprintf(escape, sizeof escape, "\\x%02x", last));
        } else {
            tg_bytes_append(storage, text, length);
        }
        text += TG_MAX(length, 1);
    }
    tg_bytes_append(storage, "", 1);
    return storage->items;
}

const char *tg_utf8_repair(const char *text, struct tg_bytes *storage)
{
    return repair(text, false, storage);
}

const char *tg_text_for_terminal(const char *text, struct tg_bytes *storage)
{
    return repair(text, true, storage);
}

char *tg_utf8_put(char *next, uint32_t code)
{
    if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        code = 0xfffd;
    int extra = code >= 0x10000 ? 3 : code >= 0x800 ? 2 : code >= 0x80 ? 1 : 0;
    static const unsigned char lead[] = {0x00, 0xc0, 0xe0, 0xf0};
    *next++ = (char)(lead[extra] | code >> (6 * extra));
    while (extra-- > 0)
        *next++ = (char)(0x80 | ((code >> (6 * extra)) & 0x3f));
    return next;
}

/* This does not use wcstombs, which follows the program's locale. */
char *tg_utf8_from_wide(const wchar_t *text)
{
    char *result = text ? tg_pool_allocate(wcslen(text) * 4 + 1) : NULL;
    if (!result)
        return NULL;
    char *next = result;
    for (; *text; text++)
        next = tg_utf8_put(next, (uint32_t)*text);
    *next = '\0';
    return result;
}

bool tg_copy_text(char *destination, size_t size, const char *text)
{
    size_t length = strnlen(text, size);
    if (size > 0)
        *(char *)mempcpy(destination, text, length < size ? length : size - 1) = '\0';
    return length < size;
}

char *tg_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        tg_out_of_memory();
    return text;
}

bool tg_take_number(const char **text, int64_t limit, int64_t *number)
{
    const char *next = *text;
    int64_t value = 0;
    for (; *next >= '0' && *next <= '9'; next++) {
        int digit = *next - '0';
        if (digit > limit || value > (limit - digit) / 10)
            return false;
        value = value * 10 + digit;
    }
    if (next == *text)
        return false;
    *text = next;
    *number = value;
    return true;
}

bool tg_parse_number(const char *text, int64_t limit, int64_t *number)
{
    return tg_take_number(&text, limit, number) && *text == '\0';
}

bool tg_parse_interval(const char *text, int64_t limit, struct tg_interval *interval)
{
    *interval = (struct tg_interval){0, limit};
    if (*text != ':' && !tg_take_number(&text, limit, &interval->first))
        return false;
    if (*text++ != ':' || (*text && !tg_parse_number(text, limit, &interval->end)))
        return false;
    return interval->first < interval->end;
}

static bool scan_list(const char *list, int64_t number, bool *found)
{
    *found = strcmp(list, "all") == 0 || strcmp(list, "-1") == 0;
    if (*found)
        return true;
    do {
        int64_t first;
        list += strspn(list, " ");
        if (!tg_take_number(&list, INT32_MAX, &first))
            return false;
        int64_t last = first;
        if (*list == '-' || *list == ':') {
            bool leaves_out_end = *list++ == ':';
            if (!tg_take_number(&list, INT32_MAX, &last))
                return false;
            if (leaves_out_end)
                last--;
        }
        if (last < first || (*list && *list != ','))
            return false;
        *found |= number >= first && number <= last;
    } while (*list++);
    return true;
}

bool tg_list_is_valid(const char *list)
{
    bool found;
    return scan_list(list, 0, &found);
}

bool tg_list_contains(const char *list, int64_t number)
{
    bool found;
    return scan_list(list, number, &found) && found;
}

const char *tg_list_format(char *text, size_t size, const int *numbers, size_t count)
{
    size_t length = 0;
    text[0] = '\0';
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && numbers[last + 1] == numbers[last] + 1)
            last++;
        char item[32];
        snprintf(item, sizeof item, last > first ? "%s%d-%d" : "%s%d", first ? "," : "", numbers[first],
                 numbers[last]);
        bool fits = length + strlen(item) + sizeof ",..." <= size;
        length += (size_t)snprintf(text + length, size - length, "%s", fits ? item : ",...");
        if (!fits)
            break;
    }
    return text;
}

int tg_compare_intervals(const void *a, const void *b)
{
    return TG_COMPARE(((const struct tg_interval *)a)->first, ((const struct tg_interval *)b)->first);
}
