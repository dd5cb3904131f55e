/* One rank's dependency graph, written while its events stream by.
 *
 * The host and each stream are chains of nodes. Communication branches off where it is posted and joins where
 * it is completed; GPU work branches off at its launch and joins at a synchronisation. Time spent waiting is
 * in no node: the simulator finds it again. */
#ifndef TG_EXPORT_CHAKRA_GRAPH_H
#define TG_EXPORT_CHAKRA_GRAPH_H

#include "analysis/activity.h"
#include "analysis/launch_pairs.h"
#include "export/chakra/order.h"
#include "export/chakra/tensors.h"

struct tg_awaited {
    uint32_t endpoint;
    bool covers_tips; /* its node waits for the chain's first `covered` tips */
};

struct tg_chain {
    struct tg_node_ids tips;             /* what its next node waits for */
    TG_ARRAY(struct tg_awaited) awaited; /* become tips once they are due */
    size_t covered;
};

struct tg_host_chain {
    struct tg_chain chain;
    int64_t process;
    struct tg_activity_stack stack;
    int32_t window;
    bool makes_calls;              /* MPI or CUDA: its time outside ranges is work too, and not idleness */
    TG_ARRAY(uint32_t) background; /* the sides that it posted for worker threads to complete */
};

struct tg_graph {
    struct tg_chakra_writer *writer;
    const struct tg_matching *matching;
    struct tg_turn *turns;
    const uint32_t *endpoints; /* of the current event's operations */
    struct tg_names names;

    TG_ARRAY(struct tg_held_collective) held; /* the first in turn comes last */
    uint32_t collectives;
    uint64_t last_send, last_collective;

    /* Threads that may block in MPI calls need a chain each. Otherwise those of a process take turns in one,
     * as they do in the simulator, so that a thread that waits for another, as for autograd's, does not
     * count. */
    bool threads_apart;
    TG_ARRAY(struct tg_host_chain) hosts;
    struct tg_map host_of_key;
    TG_ARRAY(struct tg_synchronisation) synchronisations;
    const int64_t *late_starts; /* this rank's, a row of ranks apart */
    int32_t started_windows;

    TG_ARRAY(struct tg_stream_chain) streams;
    struct tg_map stream_of_track;
    TG_ARRAY(struct tg_busy_time) busy; /* the latest times at which any stream computed */
    struct tg_launch_pairs launches;    /* the place is a node */
    struct tg_tensors tensors;
};

/* graph.c */

/* Adds a compute node. `stream` is NULL on the host. */
uint64_t tg_chain_extend(struct tg_graph *graph, struct tg_chain *chain, const char *name,
                         struct tg_interval time, const struct tg_track *stream);

void tg_chain_await(const struct tg_graph *graph, struct tg_chain *chain, uint32_t endpoint,
                    bool covers_tips);

/* Adds the nodes of the event's operations. The chain waits for those that the event completes, if `waits` is
 * set. Returns whether the event's own time has to stay, as compute. */
bool tg_chain_communicate(struct tg_graph *graph, struct tg_chain *chain, const struct tg_item *item,
                          bool waits);

void tg_chain_free(struct tg_chain *chain);

/* Writes the collectives that are due. */
void tg_graph_release(struct tg_graph *graph, int64_t now);

/* After tg_host_finish and tg_streams_finish. */
void tg_graph_free(struct tg_graph *graph);

/* host.c */

void tg_host_add_event(struct tg_graph *graph, const struct tg_item *item);

/* Lets the calls that have returned by now wait for the GPU. */
void tg_host_end_synchronisations(struct tg_graph *graph, int64_t now);

/* The node that the work's process has reached at the work's start, or 0. */
uint64_t tg_host_progress(struct tg_graph *graph, const struct tg_item *work);

void tg_host_finish(struct tg_graph *graph);

/* streams.c */

void tg_streams_add_work(struct tg_graph *graph, const struct tg_item *work);

/* The chain waits for the process's GPU work that had ended when a call, which lasted this long, returned. */
void tg_streams_join(const struct tg_graph *graph, struct tg_host_chain *host, struct tg_interval call);

/* How much of this recent time any stream spent in compute nodes. */
int64_t tg_streams_compute_within(const struct tg_graph *graph, struct tg_interval time);

void tg_streams_finish(struct tg_graph *graph);

#endif
