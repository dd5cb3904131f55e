/* Drives the fuzz target without libFuzzer, the same way on every run: fuzz_import RUNS SEED_FILE... */
#include <stdio.h>
#include <string.h>

#include "core/array.h"
#include "core/map.h"
#include "fuzz_import.h"

static size_t random_below(size_t limit)
{
    static uint64_t state;
    return (size_t)(tg_hash_mix(0, ++state) % limit);
}

static void splice(struct tg_bytes *text, size_t at, size_t removed, const char *added, size_t length)
{
    struct tg_bytes result = {0};
    tg_bytes_append(&result, text->items, at);
    tg_bytes_append(&result, added, length);
    tg_bytes_append(&result, text->items + at + removed, text->count - at - removed);
    free(text->items);
    *text = result;
}

/* Most changes keep the JSON valid, so that they reach what lies behind the scanner. */
static void mutate(struct tg_bytes *text)
{
    static const char *const numbers[] = {
        "0",       "1",     "2",      "7",   "-1",   "1e15",       "2.3e15",
        "-2.3e15", "1e400", "0.0004", "nan", "null", "4294967295", "9223372036854775807",
        "[[]]"};
    static const char *const marks[] = {"\"", "\\", "\\u", "\\ud800", "{",    "}",  "[",
                                        "]",  ",",  ":",   "\n",      "\xff", "\f", "..."};
    size_t at = random_below(text->count), length = random_below(TG_MIN(text->count - at, 200));
    size_t choice = random_below(12);
    if (choice == 0) {
        splice(text, at, length, " ", 1);
    } else if (choice == 1) {
        splice(text, random_below(text->count), 0, text->items + at, length);
    } else if (choice == 2) {
        const char *mark = marks[random_below(TG_COUNT(marks))];
        splice(text, at, 0, mark, strlen(mark));
    } else if (choice == 3) {
        text->items[at] = (char)random_below(256);
    } else {
        while (at < text->count && (text->items[at] < '0' || text->items[at] > '9'))
            at++;
        for (length = 0;
             at + length < text->count && text->items[at + length] >= '0' && text->items[at + length] <= '9';)
            length++;
        const char *number = numbers[random_below(TG_COUNT(numbers))];
        splice(text, at, length, number, strlen(number));
    }
}

static struct tg_bytes read_seed(const char *path)
{
    struct tg_bytes text = {0};
    FILE *file = fopen(path, "r");
    for (int byte; file && (byte = getc(file)) != EOF;)
        TG_APPEND(text, (char)byte);
    if (!file || fclose(file) != 0 || text.count == 0) {
        fprintf(stderr, "cannot read %s\n", path);
        exit(2);
    }
    return text;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: fuzz_import RUNS SEED_FILE...\n", stderr);
        return 2;
    }
    for (long run = 0, runs = strtol(argv[1], NULL, 10); run < runs; run++) {
        struct tg_bytes text = read_seed(argv[2 + run % (argc - 2)]);
        for (size_t changes = random_below(6); changes > 0; changes--)
            mutate(&text);
        LLVMFuzzerTestOneInput((const uint8_t *)text.items, text.count);
        free(text.items);
    }
    return 0;
}
