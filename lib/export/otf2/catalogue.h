/* The definitions that events bring with them, such as their names. Records refer to them by number.
 *
 * Each rank first lists its own in a catalogue, and those are merged in the order of the ranks. So the
 * numbers do not depend on the threads. A zeroed catalogue is empty, and its owner calls
 * tg_otf2_catalogue_free. */
#ifndef TG_EXPORT_OTF2_CATALOGUE_H
#define TG_EXPORT_OTF2_CATALOGUE_H

#include "core/array.h"
#include "core/map.h"

/* Each kind is numbered from 0. The comments say what an entry's variant and its text hold. */
enum tg_otf2_entry_kind {
    TG_OTF2_STRING,    /* 0, and the string */
    TG_OTF2_REGION,    /* a tg_event_kind, and the name */
    TG_OTF2_ATTRIBUTE, /* an OTF2_Type, and the key */
    TG_OTF2_METRIC,    /* 0, and the counter's name */
    TG_OTF2_PEERS,     /* 0, and ranks of the archive in decimal, each with a space after it */
    TG_OTF2_FILE_NAME, /* the index of an open file's communicator in the matching, and the file's name */
    TG_OTF2_ENTRY_KIND_COUNT,
};

struct tg_otf2_entry {
    size_t text; /* It is an offset in the catalogue's `texts`. */
    uint32_t variant, number;
    enum tg_otf2_entry_kind kind;
};

struct tg_otf2_catalogue {
    TG_ARRAY(struct tg_otf2_entry) entries;
    struct tg_bytes texts;
    struct tg_map numbers; /* Its key is a hash of all that an entry is. */
    uint32_t counts[TG_OTF2_ENTRY_KIND_COUNT];
};

/* Returns the entry's number, after adding it if it is new. A catalogue that has the entry does not change,
 * so threads may share one that is complete. */
uint32_t tg_otf2_number(struct tg_otf2_catalogue *catalogue, enum tg_otf2_entry_kind kind, uint32_t variant,
                        const char *text);

static inline const char *tg_otf2_text(const struct tg_otf2_catalogue *catalogue,
                                       const struct tg_otf2_entry *entry)
{
    return catalogue->texts.items + entry->text;
}

void tg_otf2_catalogue_merge(struct tg_otf2_catalogue *into, const struct tg_otf2_catalogue *from);

/* Leaves the catalogue empty. */
void tg_otf2_catalogue_free(struct tg_otf2_catalogue *catalogue);

#endif
