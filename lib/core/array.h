/* Growable arrays, with sorting and searching. An array is any struct with the fields of TG_ARRAY. A zeroed
 * one is empty, and its owner frees `items`. Growing an array may move its items.
 *
 * Allocation ends the process when memory runs out, so code that runs inside the traced program must use only
 * TG_TRY_RESERVE and tg_try_grow. The macros may evaluate their arguments more than once. */
#ifndef TG_CORE_ARRAY_H
#define TG_CORE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define TG_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TG_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TG_MAX(a, b) ((a) > (b) ? (a) : (b))
/* Evaluates to -1, 0 or 1, as qsort expects. */
#define TG_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* The sum stops at INT64_MAX, which only a damaged trace reaches. */
static inline int64_t tg_saturated_sum(int64_t a, int64_t b)
{
    return __builtin_add_overflow(a, b, &a) ? INT64_MAX : a;
}

#define TG_ARRAY(type) \
    struct { \
        type *items; /* NOLINT(bugprone-macro-parentheses) */ \
        size_t count, capacity; \
    }

#define TG_RESERVE(array, wanted) \
    ((array).items = tg_grow((array).items, &(array).capacity, (wanted), sizeof *(array).items))

/* Evaluates to false, and leaves the array as it was, if memory runs out. */
#define TG_TRY_RESERVE(array, wanted) \
    ((array).items = tg_try_grow((array).items, &(array).capacity, (wanted), sizeof *(array).items), \
     (array).capacity >= (wanted))

/* Frees the capacity that no item uses. */
#define TG_TRIM(array) \
    ((array).items = tg_trim((array).items, &(array).capacity, (array).count, sizeof *(array).items))

/* Evaluates to the new item's index. */
#define TG_APPEND(array, ...) \
    (TG_RESERVE(array, (array).count + 1), (array).items[(array).count] = (__VA_ARGS__), (array).count++)

#define TG_LAST(array) ((array).items[(array).count - 1])
#define TG_SORT(array, compare) tg_sort((array).items, (array).count, sizeof *(array).items, (compare))

struct tg_bytes {
    char *items;
    size_t count, capacity;
};

_Noreturn void tg_out_of_memory(void);

void *tg_trim(void *items, size_t *capacity, size_t count, size_t item_size);

/* If this is set, tg_out_of_memory calls it in place of logging the plain message. */
extern void (*tg_explain_out_of_memory)(void);

/* Returns zeroed memory, even for a count of 0. */
void *tg_allocate(size_t count, size_t item_size) __attribute__((returns_nonnull));

void *tg_enlarge(void *items, size_t *capacity, size_t wanted, size_t item_size)
    __attribute__((returns_nonnull));

__attribute__((returns_nonnull)) static inline void *tg_grow(void *items, size_t *capacity, size_t wanted,
                                                             size_t item_size)
{
    return items && wanted <= *capacity ? items : tg_enlarge(items, capacity, wanted, item_size);
}

/* On failure the items and the capacity stay as they were. */
void *tg_try_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

void tg_bytes_append(struct tg_bytes *bytes, const void *data, size_t size);

/* This is qsort, but it accepts an empty array whose `items` is NULL. */
void tg_sort(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *));

/* These compare two numbers for qsort. */
int tg_compare_int(const void *a, const void *b);
int tg_compare_int64(const void *a, const void *b);

/* For an even count, tg_median returns the upper of the middle two values, and tg_low_median the lower. Each
 * sorts the values, and returns 0 if there are none. */
int64_t tg_median(int64_t *values, size_t count);
int64_t tg_low_median(int64_t *values, size_t count);

/* Returns how many items have a key of at most `limit`, by binary search. The key is the int64_t at `offset`,
 * and the items must be sorted by it. */
size_t tg_count_up_to(const void *items, size_t count, size_t item_size, size_t offset, int64_t limit);

#define TG_COUNT_UP_TO(items, count, field, limit) \
    tg_count_up_to(items, count, sizeof *(items), offsetof(__typeof__(*(items)), field), limit)

#endif
