/* Pairs one rank's GPU work with the calls that launched it, while the rank's events are read in order.
 *
 * The GPU's clock can put work before its launch. The caller then defers that early work, and takes it back
 * when the call comes. Memory is bounded, so old launches and old early work are forgotten. */
#ifndef TG_ANALYSIS_LAUNCH_PAIRS_H
#define TG_ANALYSIS_LAUNCH_PAIRS_H

#include "store/cursor.h"

/* Early work is forgotten once this much more has been deferred. */
#define TG_MAX_EARLY_WORK 65536

struct tg_launch_site {
    uint64_t key;
    int64_t start;
    uint64_t value; /* The caller chooses this, and gets it back with the launch. */
};

struct tg_early_work {
    uint64_t key;
    uint64_t before; /* The number of the same launch's previous early work, or 0. */
};

/* The caller sets `by_window` in a zeroed struct. */
struct tg_launch_pairs {
    /* Correlations are unique only within a window, because each imported file has its own. */
    bool by_window;
    TG_ARRAY(struct tg_launch_site) sites;
    uint32_t *site_plus_one;     /* It is indexed by the key's lowest bits. */
    struct tg_early_work *early; /* It is a ring, indexed by the work's number. */
    uint64_t early_count;
    struct tg_map latest_early; /* It maps a launch's key to the number of its latest early work. */
};

/* A runtime call and the driver call inside it share a correlation. Only the first of them is kept. */
void tg_pairs_add_call(struct tg_launch_pairs *pairs, const struct tg_item *call, uint64_t value);

/* Returns NULL if the launch has not been seen. */
const struct tg_launch_site *tg_pairs_find_launch(const struct tg_launch_pairs *pairs,
                                                  const struct tg_item *work);

/* Defers work whose launch was not found. Returns an index below TG_MAX_EARLY_WORK, under which the caller
 * keeps what it will need of the work. */
size_t tg_pairs_defer_work(struct tg_launch_pairs *pairs, const struct tg_item *work);

/* Gives the index of one deferred work of this call each time, and returns false when none is left. */
bool tg_pairs_take_work(struct tg_launch_pairs *pairs, const struct tg_item *call, size_t *index);

void tg_launch_pairs_free(struct tg_launch_pairs *pairs);

#endif
