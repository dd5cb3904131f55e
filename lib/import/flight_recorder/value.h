/* The plain values of a dump, which pickle.h and json.h both make.
 *
 * A pickle may refer to one value many times, so texts and containers count their references. A container
 * cannot change once it is inside another. So values form no circles, and each one's depth and expanded size
 * are known without a walk.
 *
 * A dump is never in memory whole: each dict is offered to `take` as soon as it is filled, and one that is
 * taken leaves only a placeholder. */
#ifndef TG_IMPORT_FLIGHT_RECORDER_VALUE_H
#define TG_IMPORT_FLIGHT_RECORDER_VALUE_H

#include "core/array.h"

enum {
    TG_MAX_VALUE_DEPTH = 32,
    TG_MAX_VALUE_MEMORY = 128 << 20,
};

enum tg_value_kind {
    TG_VALUE_NONE,    /* It also stands for what no reader needs, such as a float. */
    TG_VALUE_INTEGER, /* A boolean is 0 or 1. */
    TG_VALUE_TAKEN,   /* This is the placeholder of one or more dicts in a row. */
    TG_VALUE_TEXT,
    TG_VALUE_LIST, /* A tuple is a list too. */
    TG_VALUE_DICT,
};

struct tg_value {
    enum tg_value_kind kind;
    union {
        int64_t integer;
        struct tg_value_node *node;
    };
};

/* What the values of one file share. The caller sets `take` and `context`, and zeroes the rest. */
struct tg_values {
    bool (*take)(void *context, struct tg_value dict);
    void *context;
    size_t memory;
    uint64_t visited;    /* This is the expanded size of all that was handed to the caller. */
    const char *failure; /* This is the first reason why the file cannot be read. */
    uint64_t failed_at;
};

/* Keeps the first failure. Returns false, so that callers can `return tg_values_fail(...)`. */
bool tg_values_fail(struct tg_values *values, const char *failure);

/* Counts memory that a reader holds beside the values. Returns false beyond the limit. */
bool tg_values_charge(struct tg_values *values, size_t bytes);

/* Each of these returns a reference, which the caller releases or gives to tg_value_append. */
struct tg_value tg_value_new_text(struct tg_values *values, const char *text, size_t length);
struct tg_value tg_value_new_container(struct tg_values *values, enum tg_value_kind kind);
struct tg_value tg_value_share(struct tg_value value);
void tg_value_release(struct tg_values *values, struct tg_value value);

/* Takes over the item's reference, even if it fails. A dict gets its keys and values in turn. */
void tg_value_append(struct tg_values *values, struct tg_value container, struct tg_value item);

/* Returns false if shared references make the values so much larger than the `offset` bytes read so far that
 * walking them would not take linear time. */
bool tg_value_admit(struct tg_values *values, struct tg_value value, uint64_t offset);

/* Offers a filled dict to `take`. Returns the dict, or else releases it and returns a placeholder. */
struct tg_value tg_value_offer(struct tg_values *values, struct tg_value dict, uint64_t offset);

/* Shares a value that the file refers to again. A dict that was taken before is offered again. */
struct tg_value tg_value_repeat(struct tg_values *values, struct tg_value value, uint64_t offset);

/* These accept any kind, and lend what they return. What is absent is TG_VALUE_NONE, "" or `otherwise`. */
size_t tg_value_count(struct tg_value container);
struct tg_value tg_value_at(struct tg_value container, size_t index);
struct tg_value tg_value_get(struct tg_value dict, const char *key);
const char *tg_value_text(struct tg_value value);

/* Returns a number that is not negative, and that sums cannot overflow. JSON dumps quote some numbers. */
int64_t tg_value_number(struct tg_value value, int64_t otherwise);

#endif
