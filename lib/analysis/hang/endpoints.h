/* Finds the endpoints at which ranks wait. An endpoint is one rank's share in a message or a collective.
 *
 * An MPI thread shows the operations of its call, but not which of them are complete. The counts of
 * messages and collectives on the other ranks tell that. An NCCL call returns at once, so its waits come
 * from such counts alone. */
#ifndef TG_ANALYSIS_HANG_ENDPOINTS_H
#define TG_ANALYSIS_HANG_ENDPOINTS_H

#include "analysis/hang/diagnosis.h"

struct tg_waiting_endpoint {
    int rank;
    struct tg_live_wait wait;
    struct tg_hung_comm *communicator;
    int64_t silent_for;
    bool is_still;     /* It has stood still for long enough to be a hang. */
    bool is_uncertain; /* It may be complete, or another of the call's operations could end the wait. */
};

struct tg_waiting_endpoints {
    struct tg_waiting_endpoint *items;
    size_t count, capacity;
};

/* The caller frees the items. This also fills the diagnosis's communicators. */
struct tg_waiting_endpoints tg_find_waiting_endpoints(struct tg_diagnosis *diagnosis);

#endif
