/* What a record means: its kind, track, step and correlation id in the event model. */
#ifndef TG_IMPORT_CHROME_KINETO_H
#define TG_IMPORT_CHROME_KINETO_H

#include "import/chrome/document.h"

struct tg_meaning {
    struct tg_track track; /* with no name */
    int64_t correlation;
    int64_t step; /* TG_NONE unless the record itself says */
    uint8_t kind, flags;
    bool starts_step, keeps_category;
};

/* Remembers what the categories stand for, by their words. Starts zeroed. */
struct tg_category_cache {
    struct tg_known_category {
        uint32_t id;
        uint8_t kind;
        bool is_known, is_implied;
    } known[251];
};

struct tg_meaning tg_kineto_meaning(const struct tg_document *document, const struct tg_file_record *record,
                                    struct tg_category_cache *categories_seen);

/* Whether the meaning stands for this argument. */
bool tg_meaning_covers(const struct tg_document *document, const struct tg_meaning *meaning,
                       const struct tg_arg *arg);

bool tg_is_launch_category(const char *category);

#endif
