/* ASTRA-sim runs one send or collective of a rank at a time, so all ranks must start collectives in one
 * order, and none before a send that another member awaits. Recorded times give such an order only if the
 * clocks are exact. This replays the posts and completions instead, which gives one that cannot deadlock. */
#ifndef TG_EXPORT_CHAKRA_ORDER_H
#define TG_EXPORT_CHAKRA_ORDER_H

#include "export/chakra/nodes.h"

struct tg_turn {
    int64_t due;     /* when, among this rank's events, the other sides have been posted */
    uint64_t node;   /* for the graph to fill in */
    uint32_t number; /* of a collective, among its rank's */
    bool passes;     /* its rank goes on without waiting for it */
};

/* Allocates one for each side, and counts the waits that it has to leave out. */
struct tg_turn *tg_chakra_order(const struct tg_export *export, int64_t *waits_dropped);

#endif
