#include "import/chrome/interned.h"

#include <string.h>

#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

enum {
    SLOT_BITS = 17,
    MAX_TEXT = 4 << 20,
};

_Static_assert(1 << SLOT_BITS >= 2 * TG_MAX_INTERNED, "probes must soon meet a free slot");

void tg_interned_start(struct tg_interned *interned)
{
#define TEXT(enumerator, text) text,
    static const char *const known[] = {TG_KNOWN_STRINGS(TEXT)};
    *interned = (struct tg_interned){.slots = tg_allocate(1 << SLOT_BITS, sizeof *interned->slots)};
    TG_APPEND(interned->offsets, 0);
    for (size_t i = 0; i < TG_COUNT(known); i++)
        tg_interned_add(interned, known[i], strlen(known[i]));
}

void tg_interned_free(struct tg_interned *interned)
{
    free(interned->text.items);
    free(interned->offsets.items);
    free(interned->slots);
}

/* This hash is lighter than tg_hash_bytes, because most strings of every event pass through it. */
static inline size_t first_slot(const char *text, size_t length)
{
    uint64_t hash = length, chunk = 0;
    if (length < sizeof chunk) {
        for (size_t i = 0; i < length; i++)
            chunk = chunk << 8 | (unsigned char)text[i];
    } else {
        for (size_t i = 0; i + sizeof chunk < length; i += sizeof chunk) {
            memcpy(&chunk, text + i, sizeof chunk);
            hash = (hash ^ chunk ^ hash >> 32) * HASH_MULTIPLIER;
        }
        memcpy(&chunk, text + length - sizeof chunk, sizeof chunk);
    }
    hash ^= chunk;
    return (size_t)((hash ^ hash >> 32) * HASH_MULTIPLIER >> (64 - SLOT_BITS));
}

static uint32_t find_or_add(struct tg_interned *interned, const char *text, size_t length)
{
    size_t slot = first_slot(text, length);
    for (; interned->slots[slot]; slot = (slot + 1) % (1 << SLOT_BITS)) {
        const uint32_t *offsets = &interned->offsets.items[interned->slots[slot] - 1];
        if (offsets[1] - offsets[0] == length + 1 &&
            memcmp(interned->text.items + *offsets, text, length) == 0)
            return interned->slots[slot] - 1;
    }
    if (interned->offsets.count > TG_MAX_INTERNED || interned->text.count + length >= MAX_TEXT)
        return TG_NOT_INTERNED;
    tg_bytes_append(&interned->text, text, length);
    TG_APPEND(interned->text, '\0');
    interned->slots[slot] = (uint32_t)TG_APPEND(interned->offsets, (uint32_t)interned->text.count);
    return interned->slots[slot] - 1;
}

uint32_t tg_interned_add(struct tg_interned *interned, const char *text, size_t length)
{
    if (length < 2 || length > 16)
        return find_or_add(interned, text, length);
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
    struct tg_short_string *recent =
        &interned->recent[((head + 3 * tail) * HASH_MULTIPLIER >> 48) % TG_COUNT(interned->recent)];
    if (recent->head != head || recent->tail != tail || recent->length != length)
        *recent = (struct tg_short_string){head, tail, (uint32_t)length, find_or_add(interned, text, length)};
    return recent->id;
}
