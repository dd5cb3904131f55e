#include "core/array.h"

#include <string.h>

#include "core/log.h"

void (*tg_explain_out_of_memory)(void);

void tg_out_of_memory(void)
{
    if (tg_explain_out_of_memory)
        tg_explain_out_of_memory();
    else
        tg_log("out of memory");
    _Exit(TG_FAILED);
}

void *tg_allocate(size_t count, size_t item_size)
{
    void *items = calloc(TG_MAX(count, 1), item_size);
    if (!items)
        tg_out_of_memory();
    return items;
}

void *tg_try_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    if (items && wanted <= *capacity)
        return items;
    size_t larger = TG_MAX(TG_MAX(wanted, 8), *capacity * 2);
    void *moved = reallocarray(items, larger, item_size);
    if (!moved)
        return items;
    *capacity = larger;
    return moved;
}

void *tg_enlarge(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    items = tg_try_grow(items, capacity, wanted, item_size);
    if (!items || *capacity < wanted)
        tg_out_of_memory();
    return items;
}

void *tg_trim(void *items, size_t *capacity, size_t count, size_t item_size)
{
    void *moved = count > 0 ? reallocarray(items, count, item_size) : NULL;
    if (!moved)
        return items;
    *capacity = count;
    return moved;
}

void tg_bytes_append(struct tg_bytes *bytes, const void *data, size_t size)
{
    if (size == 0)
        return;
    TG_RESERVE(*bytes, bytes->count + size);
    memcpy(bytes->items + bytes->count, data, size);
    bytes->count += size;
}

void tg_sort(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, item_size, compare);
}

int tg_compare_int(const void *a, const void *b)
{
    return TG_COMPARE(*(const int *)a, *(const int *)b);
}

int tg_compare_int64(const void *a, const void *b)
{
    return TG_COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

size_t tg_count_up_to(const void *items, size_t count, size_t item_size, size_t offset, int64_t limit)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (*(const int64_t *)((const char *)items + middle * item_size + offset) <= limit)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

int64_t tg_median(int64_t *values, size_t count)
{
    tg_sort(values, count, sizeof *values, tg_compare_int64);
    return count > 0 ? values[count / 2] : 0;
}

int64_t tg_low_median(int64_t *values, size_t count)
{
    tg_sort(values, count, sizeof *values, tg_compare_int64);
    return count > 0 ? values[(count - 1) / 2] : 0;
}
