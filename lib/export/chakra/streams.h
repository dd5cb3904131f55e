/* The GPU's part of a rank's Chakra graph (graph.h): a chain for each stream. Work depends on its launch, on
 * the producers of its tensors, and on the other streams' work that analysis/edges/stream_waits.h infers. */
#ifndef TG_EXPORT_CHAKRA_STREAMS_H
#define TG_EXPORT_CHAKRA_STREAMS_H

#include "analysis/edges/stream_waits.h"
#include "export/chakra/graph.h"

/* The caller sets `graph` in a zeroed struct. */
struct tg_stream_chains {
    struct tg_chakra_graph *graph;
    struct tg_streams streams;
    TG_ARRAY(struct tg_stream_chain) chains; /* They have the same indices as the streams. */
};

struct tg_chakra_launch {
    uint64_t node; /* The host's node that the work depends on, or 0. */
    int64_t time;
};

void tg_stream_chains_add_work(struct tg_stream_chains *gpu, const struct tg_item *item,
                               struct tg_chakra_launch launch);

/* Makes a host's chain depend on the GPU work of its process that had ended when this call returned. */
void tg_stream_chains_synchronise(const struct tg_stream_chains *gpu, struct tg_chain *host, int64_t process,
                                  struct tg_interval call);

void tg_stream_chains_free(struct tg_stream_chains *gpu);

#endif
