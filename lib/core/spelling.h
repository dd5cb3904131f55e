/* Finds the known word that a mistyped one was meant to be. The caller starts with tg_spelling_of(), offers
 * every known word, and then appends `hint` to its message. */
#ifndef TG_CORE_SPELLING_H
#define TG_CORE_SPELLING_H

#include <stddef.h>

enum {
    TG_MAX_SPELLING = 64
};

struct tg_spelling {
    char typed[TG_MAX_SPELLING];
    size_t distance;
    char hint[2 * TG_MAX_SPELLING]; /* " (did you mean 'x'?)", or empty while no word is near */
};

struct tg_spelling tg_spelling_of(const char *typed, size_t length);

/* Makes this word the hint if it is the nearest so far. `prefix` is shown before it, and not compared. */
void tg_spelling_offer(struct tg_spelling *spelling, const char *prefix, const char *word);

#endif
