/* Puts the ranks' communication in an order in which ASTRA-sim cannot deadlock.
 *
 * The simulator runs one send or collective of a rank at a time. So all ranks must start their collectives in
 * the same order, and none before a send that another member is waiting for. The recorded times give such an
 * order only if the clocks are exact. This module steps through all ranks' posts and completions instead, and
 * blocks each rank where the simulator would. */
#ifndef TG_EXPORT_CHAKRA_ORDER_H
#define TG_EXPORT_CHAKRA_ORDER_H

#include "export/export.h"

struct tg_ordered_endpoint {
    /* The time, among its own rank's events, by which the match's other endpoints have been posted. */
    int64_t due;
    uint64_t node;   /* graph.c fills this in when it writes the endpoint's node. */
    uint32_t number; /* A collective's position among those of its rank. */
    bool skips_wait; /* Its rank goes on without waiting for it. */
};

/* Returns an entry for each endpoint, which the caller frees. It adds to `waits_dropped` the waits that it
 * leaves out to break a deadlock. */
struct tg_ordered_endpoint *tg_chakra_order(const struct tg_export *export, int64_t *waits_dropped);

#endif
