/* Writes the nodes of one rank's Chakra file, in a form that ASTRA-sim runs. graph.h decides what
 * depends on what. */
#ifndef TG_EXPORT_CHAKRA_NODES_H
#define TG_EXPORT_CHAKRA_NODES_H

#include "export/chakra/groups.h"

struct tg_node_ids {
    uint64_t *items;
    size_t count, capacity;
};

struct tg_node {
    const char *name;
    int64_t start, duration;
    struct tg_node_ids *parents; /* sorted here, and rid of repeats */
    int64_t overlapped;          /* a part of the duration that the simulator is not to spend */
};

enum tg_approximation {
    TG_STAND_INS,
    TG_RESIZED,
    TG_UNKNOWN_SIZES,
    TG_AS_COMPUTE,
    TG_SHORTENED,
    TG_INFERRED_WAITS,
    TG_WAITS_DROPPED,
    TG_EMPTY_RANKS,
    TG_APPROXIMATION_COUNT,
};

/* Zeroed but for the first four, it is ready for one rank. */
struct tg_chakra_writer {
    const struct tg_export *export;
    const struct tg_chakra_groups *groups;
    struct tg_output *output;
    bool rank_uses_mpi;
    uint64_t last_id;
    int64_t rounding; /* carried from node to node, so that short ones add up */
    struct tg_bytes record, name;
    int64_t approximated[TG_APPROXIMATION_COUNT];
};

void tg_chakra_begin_rank(struct tg_chakra_writer *writer);

/* Closes the output. */
bool tg_chakra_end_rank(struct tg_chakra_writer *writer, bool keep);

/* Each returns the node's id. `stream` is NULL for the host's work. */
uint64_t tg_chakra_compute(struct tg_chakra_writer *writer, struct tg_node node,
                           const struct tg_track *stream);
uint64_t tg_chakra_communication(struct tg_chakra_writer *writer, struct tg_node node,
                                 const struct tg_endpoint *endpoint);

enum tg_chakra_role {
    TG_ROLE_NONE,
    TG_ROLE_COMMUNICATION,
    TG_ROLE_COMPUTE, /* the simulator cannot run it, so its time is replayed */
};

enum tg_chakra_role tg_chakra_role_of(const struct tg_export *export, const struct tg_endpoint *endpoint);

#endif
