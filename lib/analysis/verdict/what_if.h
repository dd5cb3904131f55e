/* Replays the job under what-ifs, to see how long it would run. A what-if is a set of changes (candidates.h)
 * and a kind of network. This module turns a change's time per cell into time per segment, and graph/replay.h
 * runs the graph. All what-ifs are replayed in one pass over the sections.
 *
 * A what-if borrows its changes, and owns its result. */
#ifndef TG_ANALYSIS_VERDICT_WHAT_IF_H
#define TG_ANALYSIS_VERDICT_WHAT_IF_H

#include "analysis/verdict/candidates.h"
#include "analysis/verdict/sections.h"

enum tg_network {
    TG_RECORDED_NETWORK,
    TG_IDEAL_NETWORK, /* transfers take no time, but ranks still wait for each other */
    TG_NO_NETWORK,    /* transfers take no time, and no rank waits for another */
};

struct tg_what_if {
    TG_ARRAY(const struct tg_change *) changes;
    enum tg_network network;
    int64_t *lengths; /* the result: the run's length by component, then by recording */
};

struct tg_what_ifs {
    struct tg_what_if *items;
    size_t count, capacity;
};

/* Replays the what-ifs at the end of the list that have no result yet. Returns false if a section cannot be
 * read. */
bool tg_replay_what_ifs(struct tg_what_ifs *what_ifs, struct tg_sections *sections,
                        const struct tg_activity_table *table, const struct tg_peers *peers);

/* Returns the run's length under a what-if: the sum over the recordings of the longest rank's time.
 * `components` marks the components that count; NULL means all. */
int64_t tg_length_if(const struct tg_what_if *what_if, const struct tg_activity_table *table,
                     const struct tg_peers *peers, const bool *components);

void tg_what_ifs_free(struct tg_what_ifs *what_ifs);

#endif
