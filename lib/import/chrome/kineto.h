/* Decides what a record means in our event model: its kind, track, step and correlation id. The rules are
 * those of Kineto, PyTorch's profiler, and leave the slices of any other Chrome trace as plain ranges. */
#ifndef TG_IMPORT_CHROME_KINETO_H
#define TG_IMPORT_CHROME_KINETO_H

#include "import/chrome/document.h"

struct tg_meaning {
    struct tg_track track; /* Its name is not set. */
    int64_t correlation;
    int64_t step; /* It is TG_NONE unless the record itself states it. */
    uint8_t kind, flags;
    bool starts_step;
    bool is_hccl_operation;
    bool keeps_category; /* The kind does not imply the category, so that is kept as an argument. */
};

/* This caches the kind of each category, by its interned id. A zeroed cache is empty. */
struct tg_category_cache {
    struct tg_known_category {
        uint32_t id;
        uint8_t kind;
        bool is_known, is_implied;
    } known[251];
};

struct tg_meaning tg_kineto_meaning(const struct tg_document *document, const struct tg_file_record *record,
                                    struct tg_category_cache *categories_seen);

/* Whether the meaning holds this argument's value already, so that the event need not keep it. */
bool tg_meaning_covers(const struct tg_document *document, const struct tg_meaning *meaning,
                       const struct tg_arg *arg);

/* Whether this is the category of calls to a GPU's runtime or driver. */
bool tg_is_launch_category(const char *category);

#endif
