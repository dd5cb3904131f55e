#include "analysis/folding.h"

#include <ctype.h>
#include <string.h>

enum {
    COUNTERS = 1 << 14,
    SAMPLED = 256, /* The counters lie in the order of their hashes, so the first are a fair sample. */
    MIN_KEPT_OF_A_RANK = 64,
    MIN_HEX_DIGITS = 4, /* A shorter word, such as "fc1", is more likely a name. */
};

/* Finds the keys with the largest totals in bounded memory, after Misra and Gries. A key's true total lies
 * between its counter and that plus `error`. */
struct sketch {
    struct tg_map counters;
    int64_t error;
    bool has_overflowed;
};

/* Each kind of event has sketches of its own, so that long ranges cannot crowd out the kernels in them. */
struct chooser {
    struct sketch names[TG_EVENT_KIND_COUNT], families[TG_EVENT_KIND_COUNT];
};

static uint64_t hash_of(const char *name)
{
    return tg_hash_bytes(0, name, strlen(name));
}

/* Returns the length of the number at the start of the text, or 0. A whole word may be hexadecimal. */
static size_t number_length(const char *text, bool starts_word)
{
    static const char digits[] = "0123456789";
    if (!isxdigit((unsigned char)*text))
        return 0;
    size_t hex = starts_word ? strspn(text, "0123456789abcdefABCDEFx") : 0;
    bool is_hex_word =
        hex >= MIN_HEX_DIGITS && !isalpha((unsigned char)text[hex]) && strcspn(text, digits) < hex;
    return is_hex_word ? hex : strspn(text, digits);
}

/* A family is a name with a star for each number, and for the rest of a very long name. */
const char *tg_family_of(const char *name, struct tg_family *family)
{
    size_t length = 0;
    const char *next = name;
    while (*next && length < sizeof family->text - 2) {
        size_t number = number_length(next, next == name || !isalnum((unsigned char)next[-1]));
        family->text[length++] = (char)(number > 0 ? '*' : *next);
        next += TG_MAX(number, 1);
    }
    if (*next) {
        /* A character of UTF-8 is not cut in two. */
        while (length > 0 && (unsigned char)family->text[length - 1] >= 0x80)
            length--;
        family->text[length++] = '*';
    }
    family->text[length] = '\0';
    return family->text;
}

/* Of the first `among` counters, returns the one that at most `count` exceed, or -1 if there are no more. */
static int64_t counter_after(const struct sketch *sketch, size_t among, size_t count)
{
    TG_ARRAY(int64_t) values = {0};
    for (size_t i = 0; i < sketch->counters.capacity && values.count < among; i++)
        if (sketch->counters.slots[i].used)
            TG_APPEND(values, (int64_t)sketch->counters.slots[i].value);
    TG_SORT(values, tg_compare_int64);
    int64_t value = values.count > count ? values.items[values.count - 1 - count] : -1;
    free(values.items);
    return value;
}

static int64_t capped_sum(int64_t a, int64_t b)
{
    return TG_MIN(a + b, INT64_MAX / 4);
}

static void add_to_sketch(struct sketch *sketch, uint64_t key, int64_t duration)
{
    uint64_t *counter = tg_map_add(&sketch->counters, key);
    *counter = (uint64_t)capped_sum((int64_t)*counter, duration);
    if (sketch->counters.count < COUNTERS)
        return;
    int64_t median = counter_after(sketch, SAMPLED, SAMPLED / 2);
    struct tg_map survivors = {0};
    for (size_t i = 0; i < sketch->counters.capacity; i++) {
        struct tg_map_slot slot = sketch->counters.slots[i];
        if (slot.used && (int64_t)slot.value > median)
            *tg_map_add(&survivors, slot.key) = slot.value - (uint64_t)median;
    }
    tg_map_free(&sketch->counters);
    *sketch = (struct sketch){survivors, capped_sum(sketch->error, median), true};
}

static bool add_event(void *context, const struct tg_item *item)
{
    struct chooser *chooser = context;
    enum tg_event_kind kind = item->event->kind;
    struct tg_family family;
    if (kind == TG_MARK || kind == TG_COUNTER || kind == TG_STEP)
        return true;
    add_to_sketch(&chooser->names[kind], hash_of(item->name), item->event->duration);
    add_to_sketch(&chooser->families[kind], hash_of(tg_family_of(item->name, &family)),
                  item->event->duration);
    return true;
}

/* Adds to `kept` all keys of a sketch that has few, while there is room, and otherwise its `share` largest.
 * Empties the sketch. Returns the largest total that a key left out can have, or -1 if none is left out. */
static int64_t keep_largest(struct sketch *sketch, size_t share, struct tg_map *kept)
{
    int64_t limit = -1;
    if (sketch->has_overflowed || kept->count >= TG_MAX_NAMES / 2)
        limit = counter_after(sketch, COUNTERS, share);
    /* A counter below the error may be large only because its key came late. */
    if (sketch->has_overflowed)
        limit = TG_MAX(limit, sketch->error);
    for (size_t i = 0; i < sketch->counters.capacity; i++)
        if (sketch->counters.slots[i].used && (int64_t)sketch->counters.slots[i].value > limit)
            tg_map_add(kept, sketch->counters.slots[i].key);
    limit += sketch->error;
    tg_map_free(&sketch->counters);
    *sketch = (struct sketch){0};
    return limit;
}

/* Each rank chooses for itself, since a straggler's costly name may be small in the sum over a large job. */
bool tg_choose_names(struct tg_folding *folding, const struct tg_trace *trace,
                     const struct tg_selection *selection)
{
    struct chooser chooser = {0};
    struct tg_selection lean = *selection;
    lean.without_args = true;
    size_t share = (size_t)TG_MAX(COUNTERS / trace->world_size, MIN_KEPT_OF_A_RANK);
    bool read = true;
    for (int rank = 0; read && rank < trace->world_size; rank++) {
        read = tg_for_each_event(trace, &lean, rank, add_event, &chooser);
        for (int kind = 0; kind < TG_EVENT_KIND_COUNT; kind++) {
            int64_t most = keep_largest(&chooser.names[kind], share, &folding->names);
            folding->folds = folding->folds || most >= 0;
            folding->most_folded = TG_MAX(folding->most_folded, most);
            keep_largest(&chooser.families[kind], share, &folding->families);
        }
    }
    folding->is_chosen = true;
    return read;
}

const char *tg_folded_name(const struct tg_folding *folding, const char *name, struct tg_family *storage)
{
    if (!folding->folds || tg_map_find(&folding->names, hash_of(name)))
        return name;
    const char *family = tg_family_of(name, storage);
    return tg_map_find(&folding->families, hash_of(family)) ? family : TG_OTHER_NAMES;
}

void tg_folding_free(struct tg_folding *folding)
{
    tg_map_free(&folding->names);
    tg_map_free(&folding->families);
}
