/* Puts NCCL's communicators together from what each rank knew of them. */
#ifndef TG_ANALYSIS_NCCL_MEMBERS_H
#define TG_ANALYSIS_NCCL_MEMBERS_H

#include "store/trace.h"

struct tg_nccl_group {
    TG_ARRAY(int) ranks;    /* by place; TG_NONE for a member that recorded nothing */
    TG_ARRAY(int) unplaced; /* only while reading */
    bool places_are_known;  /* or can be assumed to follow the ranks */
};

/* Zeroed, it has not been read yet. */
struct tg_nccl_members {
    TG_ARRAY(struct tg_nccl_group) groups;
    struct tg_map by_id;
};

/* From the whole trace, whatever is selected. */
bool tg_nccl_members_read(struct tg_nccl_members *members, const struct tg_trace *trace);

/* The id must be in the trace. */
const struct tg_nccl_group *tg_nccl_group_of(struct tg_nccl_members *members, uint64_t id);

void tg_nccl_members_free(struct tg_nccl_members *members);

#endif
