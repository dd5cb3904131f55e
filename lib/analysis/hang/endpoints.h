/* The operations that each rank is waiting for, from its own point of view. */
#ifndef TG_ANALYSIS_HANG_ENDPOINTS_H
#define TG_ANALYSIS_HANG_ENDPOINTS_H

#include "analysis/hang/diagnosis.h"

struct tg_waiting_endpoint {
    int rank;
    struct tg_live_wait wait;
    struct tg_hung_comm *communicator;
    int64_t silent_for;
    bool is_still;     /* for long enough to be a hang */
    bool is_uncertain; /* it may be complete, or another of the call's operations would do */
};

struct tg_waiting_endpoints {
    struct tg_waiting_endpoint *items;
    size_t count, capacity;
};

/* Also fills the diagnosis's communicators. */
struct tg_waiting_endpoints tg_find_waiting_endpoints(struct tg_diagnosis *diagnosis);

#endif
