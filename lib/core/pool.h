/* Memory for the recorder. An event may come from a signal handler that has interrupted the program's malloc,
 * so the recorder cannot call that. These functions never wait, and they keep errno. */
#ifndef TG_CORE_POOL_H
#define TG_CORE_POOL_H

#include <stddef.h>

/* Returns zeroed memory, or NULL. */
void *tg_pool_allocate(size_t size);

/* This accepts NULL. */
void tg_pool_free(void *memory);

/* These do for the pool what tg_try_grow and TG_TRY_RESERVE (array.h) do for the heap. */
void *tg_pool_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

#define TG_POOL_RESERVE(array, wanted) \
    ((array).items = tg_pool_grow((array).items, &(array).capacity, (wanted), sizeof *(array).items), \
     (array).capacity >= (wanted))

#endif
