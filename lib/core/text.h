/* Handles text that comes from users: it repairs UTF-8, and parses and formats numbers and lists of numbers.
 * Nothing here depends on the program's locale, except tg_format, which is printf. */
#ifndef TG_CORE_TEXT_H
#define TG_CORE_TEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <wchar.h>

#include "core/array.h"

#define TG_REPLACEMENT_CHARACTER "\xef\xbf\xbd"

/* Returns the length of the valid UTF-8 character that starts here, or 0 if none does. */
size_t tg_utf8_length(const char *text);

/* Copies the text, with U+FFFD for each byte that is not valid UTF-8. The result lives in `storage`. */
const char *tg_utf8_repair(const char *text, struct tg_bytes *storage);

/* This is tg_utf8_repair, but control characters, which could drive a terminal, are written as \xNN. */
const char *tg_text_for_terminal(const char *text, struct tg_bytes *storage);

/* Writes a character in at most four bytes, or U+FFFD if it is none. Returns their end. */
char *tg_utf8_put(char *next, uint32_t code);

/* Returns a copy in UTF-8, in the pool (pool.h). Returns NULL for NULL, or when memory runs out. */
char *tg_utf8_from_wide(const wchar_t *text);

/* Copies as much as fits, and returns whether all of it did. */
bool tg_copy_text(char *destination, size_t size, const char *text);

/* Returns an allocated string. The process ends when memory runs out. */
char *tg_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* These accept decimal digits only, and a value up to `limit`. tg_take_number advances the text past the
 * number, and tg_parse_number requires the text to end there. */
bool tg_take_number(const char **text, int64_t limit, int64_t *number);
bool tg_parse_number(const char *text, int64_t limit, int64_t *number);

/* An interval runs from `first` up to, but not including, `end`. */
struct tg_interval {
    int64_t first, end;
};

/* Orders intervals by `first`, for qsort. */
int tg_compare_intervals(const void *a, const void *b);

/* Parses "A:B", where A < B <= limit. Without A it starts at 0, and without B it ends at the limit. */
bool tg_parse_interval(const char *text, int64_t limit, struct tg_interval *interval);

/* Lists look like "0,4-7" or "0,4:8". "all" and "-1" hold every number. */
bool tg_list_is_valid(const char *list);
bool tg_list_contains(const char *list, int64_t number);

/* Writes the numbers as such a list, with "..." for those that do not fit. Returns `text`. */
const char *tg_list_format(char *text, size_t size, const int *numbers, size_t count);

#endif
