/* Looks up the names that an export keeps in its table StringIds, through a cache of bounded size.
 *
 * An entry also keeps what its caller has worked out from the text, and the text's place in the batch that
 * last took it. So each event costs one probe of a map, however long its name is. */
#ifndef TG_IMPORT_NSIGHT_NAMES_H
#define TG_IMPORT_NSIGHT_NAMES_H

#include "import/builder.h"
#include "import/nsight/database.h"

/* What a name says about its events. Each kind of event uses the fields in its own way. */
struct tg_nsight_meaning {
    uint8_t kind, flags, role;
};

/* Works out a meaning. It may shorten the text. */
typedef struct tg_nsight_meaning tg_nsight_interpreter(char *text);

struct tg_nsight_name {
    char *text;
    struct tg_nsight_meaning meaning;
    uint32_t id_in_batch;
    const struct tg_open_batch *batch;
    int64_t first_event; /* This tells one filling of that batch from the next. */
};

/* The owner sets `database` in a zeroed struct. */
struct tg_nsight_names {
    struct tg_database *database;
    sqlite3_stmt *query;
    TG_ARRAY(struct tg_nsight_name) entries;
    struct tg_map index;
    size_t size; /* of all texts */
};

/* An entry lasts until the next look-up. `interpret` may be NULL. An unknown id has an empty text. */
struct tg_nsight_name *tg_nsight_name(struct tg_nsight_names *names, int64_t id,
                                      tg_nsight_interpreter *interpret);

/* Returns the entry for a kernel's grid or block, as a JSON list. */
struct tg_nsight_name *tg_nsight_shape(struct tg_nsight_names *names, const int32_t extents[3]);

/* Adds the text to the batch, and returns its id there. */
uint32_t tg_nsight_name_in(struct tg_nsight_name *name, struct tg_open_batch *open);

/* This must be called whenever a new builder starts. */
void tg_nsight_names_clear(struct tg_nsight_names *names);
void tg_nsight_names_free(struct tg_nsight_names *names);

#endif
