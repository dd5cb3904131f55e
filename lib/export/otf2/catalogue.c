#include "export/otf2/catalogue.h"

#include <string.h>

uint32_t tg_otf2_number(struct tg_otf2_catalogue *catalogue, enum tg_otf2_entry_kind kind, uint32_t variant,
                        const char *text)
{
    size_t length = strlen(text);
    uint64_t key = tg_hash_bytes(tg_hash_mix(kind, variant), text, length);
    const uint64_t *known = tg_map_find(&catalogue->numbers, key);
    if (known)
        return (uint32_t)*known;
    uint32_t number = catalogue->counts[kind]++;
    *tg_map_add(&catalogue->numbers, key) = number;
    TG_APPEND(catalogue->entries, (struct tg_otf2_entry){catalogue->texts.count, variant, number, kind});
    tg_bytes_append(&catalogue->texts, text, length + 1);
    return number;
}

void tg_otf2_catalogue_merge(struct tg_otf2_catalogue *into, const struct tg_otf2_catalogue *from)
{
    for (size_t i = 0; i < from->entries.count; i++) {
        const struct tg_otf2_entry *entry = &from->entries.items[i];
        tg_otf2_number(into, entry->kind, entry->variant, tg_otf2_text(from, entry));
    }
}

void tg_otf2_catalogue_free(struct tg_otf2_catalogue *catalogue)
{
    free(catalogue->entries.items);
    free(catalogue->texts.items);
    tg_map_free(&catalogue->numbers);
    *catalogue = (struct tg_otf2_catalogue){0};
}
