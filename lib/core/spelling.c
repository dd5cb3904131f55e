#include "core/spelling.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "core/array.h"

enum {
    MIN_PREFIX = 3,      /* a word's first letters count as its abbreviation from this length on */
    PREFIX_DISTANCE = 3, /* an abbreviation ranks behind a slip of one or two letters */
};

static int folded(char letter)
{
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

/* Returns the edit distance: how many letters must be added, dropped, changed or swapped with a neighbour. */
static size_t distance_between(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t costs[TG_MAX_SPELLING][TG_MAX_SPELLING];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            int cost = (int)(i + j);
            if (i > 0 && j > 0)
                cost = TG_MIN(TG_MIN(costs[i - 1][j], costs[i][j - 1]) + 1,
                              costs[i - 1][j - 1] + (folded(a[i - 1]) == folded(b[j - 1]) ? 0 : 1));
            if (i > 1 && j > 1 && folded(a[i - 1]) == folded(b[j - 2]) &&
                folded(a[i - 2]) == folded(b[j - 1]))
                cost = TG_MIN(cost, costs[i - 2][j - 2] + 1);
            costs[i][j] = (uint8_t)cost;
        }
    }
    return costs[a_length][b_length];
}

struct tg_spelling tg_spelling_of(const char *typed, size_t length)
{
    struct tg_spelling spelling = {.distance = SIZE_MAX};
    if (length < sizeof spelling.typed)
        memcpy(spelling.typed, typed, length);
    return spelling;
}

void tg_spelling_offer(struct tg_spelling *spelling, const char *prefix, const char *word)
{
    size_t typed_length = strlen(spelling->typed), length = strnlen(word, TG_MAX_SPELLING - 1);
    size_t distance = distance_between(spelling->typed, typed_length, word, length);
    size_t shorter = TG_MIN(typed_length, length);
    if (shorter >= MIN_PREFIX && distance_between(spelling->typed, shorter, word, shorter) == 0)
        distance = TG_MIN(distance, (size_t)PREFIX_DISTANCE);
    else if (3 * distance > TG_MAX(typed_length, length))
        return;
    if (distance < spelling->distance) {
        spelling->distance = distance;
        snprintf(spelling->hint, sizeof spelling->hint, " (did you mean '%s%s'?)", prefix, word);
    }
}
