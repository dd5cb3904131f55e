/* The ranges or spans whose ends the decoder awaits, in the order in which they were read. Each is found and
 * removed in constant time, however many there are. A zeroed set is empty, and owns its ranges. */
#ifndef TG_AGENT_BEGUN_RANGES_H
#define TG_AGENT_BEGUN_RANGES_H

#include "agent/unread.h"
#include "core/array.h"
#include "core/map.h"
#include "runtime/control/spool_format.h"

struct tg_begun_range {
    struct tg_begun_range *older, *newer;
    /* The ids of short records wrap, so several ranges can have the same. */
    struct tg_begun_range *older_with_id, *newer_with_id;

    /* A checkpoint holds the rest as it lies here. */
    uint64_t window_step;
    int64_t thread;
    struct tg_boundary_record begin; /* Its label follows it. */
};

struct tg_begun_ranges {
    struct tg_begun_range *oldest, *newest;
    struct tg_map newest_by_id;
    size_t count, record_bytes;
};

/* Copies the record and its label. */
void tg_begun_add(struct tg_begun_ranges *set, uint64_t window_step, int64_t thread,
                  struct tg_boundary_record begin, const void *label);

/* Returns the newest range with this id, or NULL. */
struct tg_begun_range *tg_begun_find(const struct tg_begun_ranges *set, uint64_t id);

/* Takes the range out of the set, and frees it. */
void tg_begun_remove(struct tg_begun_ranges *set, struct tg_begun_range *range);

/* These put the set into a checkpoint and take it out. */
void tg_begun_save(const struct tg_begun_ranges *set, struct tg_bytes *out);
void tg_begun_restore(struct tg_begun_ranges *set, struct tg_unread *saved);

void tg_begun_free(struct tg_begun_ranges *set);

#endif
