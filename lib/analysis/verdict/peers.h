/* Decides which ranks can be compared with each other. Ranks that are connected by communication form a
 * component. Within a component, ranks with the same role are peers, and roles follow from who sends messages
 * to whom. A component's peer sets are one of:
 *
 *     [ all ranks ]                   an ordinary SPMD program
 *     [ stage 0 ][ stage 1 ] ...      two or more pipelines of equal length
 *     [ workers ][ master ]           a task farm: the master hands out tasks, and the workers do them
 *
 * A tg_peers owns its components and sets. */
#ifndef TG_ANALYSIS_VERDICT_PEERS_H
#define TG_ANALYSIS_VERDICT_PEERS_H

#include "analysis/verdict/table.h"

enum tg_peer_role {
    TG_ALL_ALIKE,    /* all ranks of the component */
    TG_STAGE,        /* one stage of two or more pipelines */
    TG_MASTER,       /* the one rank that all others exchange messages with, and that only serves them */
    TG_FARM_WORKERS, /* the other ranks of a master's component */
};

struct tg_ranks {
    int *items;
    size_t count, capacity;
};

/* The ranks must be in ascending order. */
static inline bool tg_has_rank(const struct tg_ranks *ranks, int rank)
{
    return ranks->count > 0 && bsearch(&rank, ranks->items, ranks->count, sizeof rank, tg_compare_int);
}

struct tg_peer_set {
    enum tg_peer_role role;
    int stage; /* TG_NONE in other roles */
    struct tg_ranks ranks;
};

/* Ranks that are connected by communication. */
struct tg_component {
    struct tg_peer_set all;
    TG_ARRAY(struct tg_peer_set) sets;
    int64_t length; /* of its run: the sum over the recordings of the longest rank's time */
};

struct tg_peers {
    TG_ARRAY(struct tg_component) components;
    const struct tg_peer_set **set_of; /* by rank; NULL for one that has no locations */
    size_t *component_of;              /* by rank, where `set_of` is not NULL */
};

void tg_find_peers(struct tg_peers *peers, const struct tg_activity_table *table);
void tg_peers_free(struct tg_peers *peers);

/* Returns the time against which a delay of the component in this part of the run is judged (rounds.h). */
static inline double tg_judged_length(const struct tg_activity_table *table,
                                      const struct tg_component *component, enum tg_run_part part)
{
    return tg_judged_share(&table->rounds, part) * (double)component->length;
}

#endif
