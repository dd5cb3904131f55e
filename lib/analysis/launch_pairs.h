/* Pairs one rank's GPU work with its launches, also where the GPU's clock puts the work before the call. */
#ifndef TG_ANALYSIS_LAUNCH_PAIRS_H
#define TG_ANALYSIS_LAUNCH_PAIRS_H

#include "store/cursor.h"

/* Work is forgotten once this many others have come before their launches. */
#define TG_EARLY_SLOTS 65536

struct tg_launch_site {
    uint64_t key;
    int64_t start;
    uint64_t place; /* the caller's: a track, or a node */
};

struct tg_early_work {
    uint64_t key;
    uint64_t before; /* the number of the previous work of that launch, or 0 */
};

/* Zeroed but for `by_window`, it is empty. */
struct tg_launch_pairs {
    bool by_window; /* each imported file numbers its launches for itself */
    TG_ARRAY(struct tg_launch_site) sites;
    uint32_t *site_plus_one; /* by the key's lowest bits */
    struct tg_early_work *early;
    uint64_t early_count;
    struct tg_map latest_early;
};

/* Of a runtime call and the driver call inside it, which share a correlation, the first is kept. */
void tg_pairs_add_call(struct tg_launch_pairs *pairs, const struct tg_item *call, uint64_t place);

/* NULL if it was not seen. */
const struct tg_launch_site *tg_pairs_find_launch(const struct tg_launch_pairs *pairs,
                                                  const struct tg_item *work);

/* For work whose launch was not found. Returns a slot, under which the caller keeps what it will need. */
size_t tg_pairs_defer_work(struct tg_launch_pairs *pairs, const struct tg_item *work);

/* Gives the slot of each deferred work of this call in turn. */
bool tg_pairs_take_work(struct tg_launch_pairs *pairs, const struct tg_item *call, size_t *slot);

void tg_launch_pairs_free(struct tg_launch_pairs *pairs);

#endif
