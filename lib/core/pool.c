/* Small pieces have sizes that are powers of two. They are cut from mapped chunks, and reused through a list
 * for each size. A large piece is a mapping of its own, and so is any piece while the pool is in use. */
#include "core/pool.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "core/array.h"

enum {
    SMALLEST = 32,
    SIZES = 9,
    LARGEST = SMALLEST << (SIZES - 1),
    CHUNK_SIZE = 64 << 10,
};

struct piece {
    struct piece *next;
    size_t size; /* It includes this head. */
};

static atomic_flag in_use = ATOMIC_FLAG_INIT;
/* Anybody may add to a list, but only the holder of `in_use` takes from one. That keeps its head from being
 * taken and put back between a taker's two looks at it. */
static struct piece *_Atomic freed[SIZES];
static char *chunk;
static size_t left_in_chunk;

static void *map(size_t size)
{
    int saved_errno = errno;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = saved_errno;
    return memory == MAP_FAILED ? NULL : memory;
}

static struct piece *_Atomic *list_of(size_t size)
{
    return &freed[__builtin_ctzl(size / SMALLEST)];
}

static struct piece *take_small(size_t size)
{
    struct piece *piece = *list_of(size);
    while (piece && !atomic_compare_exchange_weak(list_of(size), &piece, piece->next))
        continue;
    if (piece)
        return memset(piece, 0, size);
    if (left_in_chunk < size) {
        chunk = map(CHUNK_SIZE);
        left_in_chunk = chunk ? CHUNK_SIZE : 0;
    }
    if (!chunk)
        return NULL;
    left_in_chunk -= size;
    return (struct piece *)(chunk + left_in_chunk);
}

void *tg_pool_allocate(size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size_t needed = size + sizeof(struct piece), given = SMALLEST;
    struct piece *piece;
    if (needed <= LARGEST && !atomic_flag_test_and_set(&in_use)) {
        while (given < needed)
            given *= 2;
        piece = take_small(given);
        atomic_flag_clear(&in_use);
    } else {
        given = TG_MAX(needed, LARGEST + 1);
        piece = map(given);
    }
    if (!piece)
        return NULL;
    piece->size = given;
    return piece + 1;
}

void tg_pool_free(void *memory)
{
    if (!memory)
        return;
    struct piece *piece = (struct piece *)memory - 1;
    if (piece->size > LARGEST) {
        munmap(piece, piece->size);
        return;
    }
    struct piece *_Atomic *list = list_of(piece->size);
    struct piece *head = *list;
    do
        piece->next = head;
    while (!atomic_compare_exchange_weak(list, &head, piece));
}

void *tg_pool_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    if (wanted <= *capacity)
        return items;
    size_t larger = TG_MAX(TG_MAX(wanted, 8), *capacity * 2);
    void *moved = larger <= SIZE_MAX / item_size ? tg_pool_allocate(larger * item_size) : NULL;
    if (!moved)
        return items;
    if (items)
        memcpy(moved, items, *capacity * item_size);
    tg_pool_free(items);
    *capacity = larger;
    return moved;
}
