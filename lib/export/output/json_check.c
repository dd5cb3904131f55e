#include "export/output/json_check.h"

#include <string.h>

#include "core/text.h"

enum {
    MAX_DEPTH = 64
};

/* Each skip function returns the text after the thing that it names, or NULL if that is not there. */

static const char *skip_digits(const char *text)
{
    const char *first = text;
    while (*text >= '0' && *text <= '9')
        text++;
    return text > first ? text : NULL;
}

static const char *skip_number(const char *text)
{
    if (*text == '-')
        text++;
    text = *text == '0' ? text + 1 : skip_digits(text);
    if (text && *text == '.')
        text = skip_digits(text + 1);
    if (text && (*text == 'e' || *text == 'E'))
        text = skip_digits(text[1] == '+' || text[1] == '-' ? text + 2 : text + 1);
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

bool tg_is_one_json_value(const char *text)
{
    char closers[MAX_DEPTH];
    for (size_t depth = 0;; text++) {
        text = skip_spaces(text);
        if (depth > 0 && closers[depth - 1] == '}' && !(text = skip_key(text)))
            return false;
        if ((*text == '[' || *text == '{') && depth < MAX_DEPTH) {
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
