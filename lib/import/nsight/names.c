#include "import/nsight/names.h"

#include <string.h>

#include "core/text.h"

enum {
    MAX_ENTRIES = 1 << 15,
    MAX_SIZE = 8 << 20,
};

void tg_nsight_names_clear(struct tg_nsight_names *names)
{
    for (size_t i = 0; i < names->entries.count; i++)
        free(names->entries.items[i].text);
    names->entries.count = names->size = 0;
    tg_map_clear(&names->index);
}

static struct tg_nsight_name *find(const struct tg_nsight_names *names, uint64_t key)
{
    const uint64_t *index = tg_map_find(&names->index, key);
    return index ? &names->entries.items[*index] : NULL;
}

/* The entry takes over the text. */
static struct tg_nsight_name *add(struct tg_nsight_names *names, uint64_t key, char *text)
{
    if (names->entries.count == MAX_ENTRIES || names->size > MAX_SIZE)
        tg_nsight_names_clear(names);
    names->size += strlen(text);
    *tg_map_add(&names->index, key) = TG_APPEND(names->entries, (struct tg_nsight_name){text});
    return &TG_LAST(names->entries);
}

struct tg_nsight_name *tg_nsight_name(struct tg_nsight_names *names, int64_t id,
                                      tg_nsight_interpreter *interpret)
{
    uint64_t key = tg_hash_mix((uintptr_t)interpret, (uint64_t)id);
    struct tg_nsight_name *name = find(names, key);
    if (name)
        return name;
    if (!names->query)
        names->query = tg_database_select(names->database, "StringIds", "value id", "WHERE id = ?");
    bool is_found = tg_database_find(names->database, names->query, id);
    name = add(names, key, tg_format("%s", is_found ? tg_column_text(names->query, 0) : ""));
    if (interpret)
        name->meaning = interpret(name->text);
    return name;
}

struct tg_nsight_name *tg_nsight_shape(struct tg_nsight_names *names, const int32_t extents[3])
{
    uint64_t key = tg_hash_mix((uint64_t)extents[0] << 32 | (uint32_t)extents[1], ~(uint64_t)extents[2]);
    struct tg_nsight_name *name = find(names, key);
    return name ? name : add(names, key, tg_format("[%d,%d,%d]", extents[0], extents[1], extents[2]));
}

uint32_t tg_nsight_name_in(struct tg_nsight_name *name, struct tg_open_batch *open)
{
    if (name->batch != open || name->first_event != open->first_event) {
        name->batch = open;
        name->first_event = open->first_event;
        name->id_in_batch = tg_names_add(&open->batch.strings, name->text);
    }
    return name->id_in_batch;
}

void tg_nsight_names_free(struct tg_nsight_names *names)
{
    tg_nsight_names_clear(names);
    free(names->entries.items);
    tg_map_free(&names->index);
}
