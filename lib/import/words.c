#include "import/words.h"

#include <string.h>

#define ODD UINT64_C(0x9e3779b97f4a7c15)

enum {
    SLOT_BITS = 17,
    MAX_TEXT = 4 << 20,
};

_Static_assert(1 << SLOT_BITS >= 2 * TG_MAX_WORDS, "probes must soon meet a free slot");

void tg_words_start(struct tg_words *words)
{
#define TEXT(enumerator, text) text,
    static const char *const known[] = {TG_WORDS(TEXT)};
    *words = (struct tg_words){.slots = tg_allocate(1 << SLOT_BITS, sizeof *words->slots)};
    TG_APPEND(words->offsets, 0);
    for (size_t i = 0; i < TG_COUNT(known); i++)
        tg_words_add(words, known[i], strlen(known[i]));
}

void tg_words_free(struct tg_words *words)
{
    free(words->text.items);
    free(words->offsets.items);
    free(words->slots);
}

/* Lighter than tg_hash_bytes, since most strings of every event come through here. */
static inline size_t first_slot(const char *text, size_t length)
{
    uint64_t hash = length, word = 0;
    if (length < sizeof word) {
        for (size_t i = 0; i < length; i++)
            word = word << 8 | (unsigned char)text[i];
    } else {
        for (size_t i = 0; i + sizeof word < length; i += sizeof word) {
            memcpy(&word, text + i, sizeof word);
            hash = (hash ^ word ^ hash >> 32) * ODD;
        }
        memcpy(&word, text + length - sizeof word, sizeof word);
    }
    hash ^= word;
    return (size_t)((hash ^ hash >> 32) * ODD >> (64 - SLOT_BITS));
}

static uint32_t find_or_add(struct tg_words *words, const char *text, size_t length)
{
    size_t slot = first_slot(text, length);
    for (; words->slots[slot]; slot = (slot + 1) % (1 << SLOT_BITS)) {
        const uint32_t *offsets = &words->offsets.items[words->slots[slot] - 1];
        if (offsets[1] - offsets[0] == length + 1 && memcmp(words->text.items + *offsets, text, length) == 0)
            return words->slots[slot] - 1;
    }
    if (words->offsets.count > TG_MAX_WORDS || words->text.count + length >= MAX_TEXT)
        return TG_NO_WORD;
    tg_bytes_append(&words->text, text, length);
    TG_APPEND(words->text, '\0');
    words->slots[slot] = (uint32_t)TG_APPEND(words->offsets, (uint32_t)words->text.count);
    return words->slots[slot] - 1;
}

uint32_t tg_words_add(struct tg_words *words, const char *text, size_t length)
{
    if (length < 2 || length > 16)
        return find_or_add(words, text, length);
    uint64_t head = 0, tail = 0;
    if (length >= 8) {
        memcpy(&head, text, 8);
        memcpy(&tail, text + length - 8, 8);
    } else if (length >= 4) {
        memcpy(&head, text, 4);
        memcpy(&tail, text + length - 4, 4);
    } else {
        memcpy(&head, text, 2);
        memcpy(&tail, text + length - 2, 2);
    }
    struct tg_short_word *recent = &words->recent[((head + 3 * tail) * ODD >> 48) % TG_COUNT(words->recent)];
    if (recent->head != head || recent->tail != tail || recent->length != length)
        *recent = (struct tg_short_word){head, tail, (uint32_t)length, find_or_add(words, text, length)};
    return recent->word;
}
