#include "report/page_string.h"

#include "report/phrases.h"

enum {
    MAX_NAME_WIDTH = 199
};

void tg_write_page_string(struct tg_json *json, const char *key, const char *text)
{
    struct tg_phrase name = tg_shorten(text, MAX_NAME_WIDTH);
    char encoded[3 * sizeof name.text], *next = encoded;
    text = name.text;
    for (size_t i = 0; text[i]; i++)
        next = text[i] == '<'   ? stpcpy(next, "%3C")
               : text[i] == '%' ? stpcpy(next, "%25")
                                : mempcpy(next, text + i, 1);
    *next = '\0';
    tg_json_text(json, key, encoded);
}
