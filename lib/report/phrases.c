#include "report/phrases.h"

#include <string.h>

#include "core/array.h"

FILE *tg_sentence_begin(struct tg_sentence *sentence)
{
    sentence->out = open_memstream(&sentence->text, &sentence->size);
    if (!sentence->out)
        tg_out_of_memory();
    return sentence->out;
}

char *tg_sentence_end(struct tg_sentence *sentence)
{
    if (fclose(sentence->out) != 0)
        tg_out_of_memory();
    return sentence->text;
}

struct tg_phrase tg_percent(double share)
{
    struct tg_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, share < 0.0095 ? "%.1f%%" : "%.0f%%", 100 * share);
    return phrase;
}

static bool continues_a_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

struct tg_duration_text tg_size(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double scaled = (double)bytes;
    size_t power = 0;
    for (; scaled >= 1024 && power + 1 < TG_COUNT(units); power++)
        scaled /= 1024;
    struct tg_duration_text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", power > 0 ? 1 : 0, scaled, units[power]);
    return size;
}

struct tg_phrase tg_shorten(const char *name, size_t width)
{
    struct tg_phrase phrase;
    size_t length = strlen(name), head = length, tail = length;
    width = TG_MIN(width, sizeof phrase.text - 1);
    if (length > width) {
        head = (width - strlen("...")) / 2;
        tail = length - (width - strlen("...") - head);
    }
    while (head > 0 && continues_a_character(name[head]))
        head--;
    while (continues_a_character(name[tail]))
        tail++;
    snprintf(phrase.text, sizeof phrase.text, "%.*s%s%s", (int)head, name, length > width ? "..." : "",
             name + tail);
    return phrase;
}

struct tg_phrase tg_function_in_file(const char *function, const char *file, size_t width)
{
    if (!*file)
        return tg_shorten(function, width);
    struct tg_phrase base = tg_shorten(basename(file), width / 2);
    struct tg_phrase phrase = tg_shorten(function, width - strlen(base.text) - strlen(" ()"));
    size_t length = strlen(phrase.text);
    snprintf(phrase.text + length, sizeof phrase.text - length, " (%.99s)", base.text);
    return phrase;
}
