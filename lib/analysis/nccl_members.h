/* Finds the members of NCCL's communicators. A rank records only itself as a member, with its rank in the
 * communicator if it knows that, so the list must be put together from all ranks' batches. */
#ifndef TG_ANALYSIS_NCCL_MEMBERS_H
#define TG_ANALYSIS_NCCL_MEMBERS_H

#include "store/trace.h"

struct tg_nccl_group {
    /* They are indexed by rank in the communicator. TG_NONE is a member that recorded nothing. */
    TG_ARRAY(int) ranks;
    TG_ARRAY(int) unordered; /* The members that did not record their rank in the communicator. */
    bool order_is_known;     /* The order was recorded, or can be assumed to follow the job's ranks. */
};

/* A zeroed struct has not been read yet. */
struct tg_nccl_members {
    TG_ARRAY(struct tg_nccl_group) groups;
    struct tg_map by_id;
};

/* Reads the whole trace, whatever is selected. Returns false, with a message, if it is damaged. */
bool tg_nccl_members_read(struct tg_nccl_members *members, const struct tg_trace *trace);

/* The id must be in the trace. */
const struct tg_nccl_group *tg_nccl_group_of(struct tg_nccl_members *members, uint64_t id);

void tg_nccl_members_free(struct tg_nccl_members *members);

#endif
