/* A thread's ranges that are open beyond its stack (thread.h), as when a program pushes and never pops. Each
 * domain has a ring of its latest TG_MAX_OPEN_RANGES, so that neither time nor memory grows with the depth.
 * An earlier range is only counted, since the agent has written it out as unfinished by then.
 *
 * A zeroed struct is empty. Only its thread touches it. */
#ifndef TG_RUNTIME_DEEP_RANGES_H
#define TG_RUNTIME_DEEP_RANGES_H

#include "core/map.h"

struct tg_deep_range {
    uint64_t id;  /* It is 0 if the range was not recorded. */
    int64_t step; /* The step that the range has begun, or TG_NONE. */
};

struct tg_deep_ranges {
    struct tg_map by_domain;
    size_t count;
    uint64_t recorded; /* It counts the ranges that have been given an id. */
};

/* Returns how many of the domain's ranges are open here. */
size_t tg_deep_count(const struct tg_deep_ranges *deep, const void *domain);

/* Returns the new range for the caller to fill, or NULL if memory runs out. It keeps errno. */
struct tg_deep_range *tg_deep_push(struct tg_deep_ranges *deep, const void *domain);

/* Removes the domain's innermost range, which must exist. */
struct tg_deep_range tg_deep_pop(struct tg_deep_ranges *deep, const void *domain);

/* Makes the pops of the ranges that are open now record nothing, and end no step. */
void tg_deep_disown(struct tg_deep_ranges *deep);

void tg_deep_free(struct tg_deep_ranges *deep);

#endif
