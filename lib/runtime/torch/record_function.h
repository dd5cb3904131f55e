/* Follows PyTorch's user-scope RecordFunctions: the ranges of record_function, and those in which gloo's
 * threads work. Operators are of another scope, and cost nothing.
 *
 * This file holds all that we know of a private C++ ABI. The hooks ask for it only in releases that we know,
 * and it is tried out before it stays. */
#ifndef TG_RUNTIME_TORCH_RECORD_FUNCTION_H
#define TG_RUNTIME_TORCH_RECORD_FUNCTION_H

#include <stdbool.h>
#include <stdint.h>

/* `function` is the RecordFunction's address, and `id` rises in the order in which they are made. */
struct tg_torch_range {
    const void *function;
    const char *name;
    uint64_t id;
    bool is_async; /* It may end on another thread. */
};

/* A range carries this from its beginning to its end. It must be the start of a block from malloc, which is
 * freed after the end. */
struct tg_torch_context {
    const void *virtual_functions;
};

struct tg_torch_observer {
    struct tg_torch_context *(*begin)(struct tg_torch_range range); /* It may return NULL. */
    void (*end)(const void *function, struct tg_torch_context *context);
};

/* Returns false, and leaves PyTorch as it was, if the ABI is not the one that we know. */
bool tg_torch_observe(struct tg_torch_observer observer);

/* Returns an id that lies between those of all earlier RecordFunctions and all later ones, or 0 without an
 * observer. */
uint64_t tg_torch_next_id(void);

#endif
