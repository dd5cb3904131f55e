/* Small functions on names and paths, which the formats and the stages share. */
#ifndef TG_IMPORT_TEXT_H
#define TG_IMPORT_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns a hash of the text, as a key for a tg_map. */
uint64_t tg_text_key(const char *text);

/* The first byte is compared apart, because most names differ there. */
static inline bool tg_starts_with(const char *text, const char *prefix)
{
    return *text == *prefix && __builtin_strncmp(text, prefix, __builtin_strlen(prefix)) == 0;
}

static inline const char *tg_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

enum tg_prefix_position {
    TG_PREFIX_ANYWHERE,
    TG_PREFIX_AT_WORD, /* No letter comes right before it. */
    TG_PREFIX_AT_START,
};

/* Returns the number after the last `prefix` that begins in the first `length` bytes of a name, or TG_NONE.
 * With the prefix "rank", it finds the 3 of rank3, rank-3, RANK_03 and rank=3. */
int64_t tg_number_after(const char *name, size_t length, const char *prefix,
                        enum tg_prefix_position position);

/* Returns the number in the innermost folder whose name begins with the prefix, or TG_NONE. */
int64_t tg_number_in_folders(const char *path, const char *prefix);

#endif
