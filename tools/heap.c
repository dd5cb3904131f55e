#include "heap.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    HUGE_PAGE = 2 << 20,
    KEPT = 30 << 20,
    MAX_ON_HEAP = 8 << 20,
};

void tg_prepare_heap(void)
{
    mallopt(M_TRIM_THRESHOLD, 2 * KEPT);
    mallopt(M_MMAP_THRESHOLD, KEPT + HUGE_PAGE);
    /* This block makes the heap grow, and the raised trim threshold keeps that memory after it is freed. */
    char *room = malloc(KEPT);
    if (room)
        madvise(room + -(uintptr_t)room % HUGE_PAGE, KEPT - HUGE_PAGE, MADV_HUGEPAGE);
    free(room);
    mallopt(M_MMAP_THRESHOLD, MAX_ON_HEAP);
}
