/* Replays the job under several what-ifs, in one sweep over its sections. */
#ifndef TG_ANALYSIS_VERDICT_WHAT_IF_H
#define TG_ANALYSIS_VERDICT_WHAT_IF_H

#include "analysis/verdict/candidates.h"
#include "analysis/verdict/sections.h"

enum tg_network {
    TG_RECORDED_NETWORK,
    TG_IDEAL_NETWORK, /* transfers take no time, but ranks still wait for each other */
    TG_NO_NETWORK,    /* they do not */
};

struct tg_what_if {
    TG_ARRAY(const struct tg_change *) changes;
    enum tg_network network;
    int64_t *lengths; /* the result: by group of ranks, then recording */
};

struct tg_what_ifs {
    struct tg_what_if *items;
    size_t count, capacity;
};

/* Gives a result to each what-if that has none. */
bool tg_replay_what_ifs(struct tg_what_ifs *what_ifs, struct tg_sections *sections,
                        const struct tg_activity_table *table, const struct tg_peers *peers);

/* The run's length in the groups that are marked, or in all for NULL: for each recording, that of the rank
 * which takes longest. */
int64_t tg_length_if(const struct tg_what_if *what_if, const struct tg_activity_table *table,
                     const struct tg_peers *peers, const bool *groups);

void tg_what_ifs_free(struct tg_what_ifs *what_ifs);

#endif
