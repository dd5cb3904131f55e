/* Remembers recent launches while a rank's events stream by, for their GPU work to find. */
#ifndef TG_ANALYSIS_LAUNCHES_H
#define TG_ANALYSIS_LAUNCHES_H

#include "store/cursor.h"

struct tg_launch_site {
    uint64_t key;
    int64_t start;
    uint64_t place; /* the caller's: a track, or a node */
};

/* Zeroed, it is empty. */
struct tg_launches {
    uint32_t *index_plus_one; /* by the key's lowest bits */
    TG_ARRAY(struct tg_launch_site) sites;
};

/* Of a runtime call and the driver call inside it, which share a correlation, the first is kept. */
void tg_launches_add(struct tg_launches *launches, int rank, const struct tg_item *call, uint64_t place);

/* NULL if the launch was not seen. */
const struct tg_launch_site *tg_launches_find(const struct tg_launches *launches, int rank,
                                              const struct tg_item *work);

void tg_launches_free(struct tg_launches *launches);

#endif
