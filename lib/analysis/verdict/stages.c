#include "analysis/verdict/stages.h"

struct node {
    int pipeline; /* a rank of the same one, and finally its first */
    int source;   /* of its first message */
    int64_t first_received, first_sent;
    int depth, size; /* the size is its pipeline's, on the first rank */
};

static int pipeline_of(struct node *nodes, int rank)
{
    while (nodes[rank].pipeline != rank)
        rank = nodes[rank].pipeline = nodes[nodes[rank].pipeline].pipeline;
    return rank;
}

static void follow_messages(struct node *nodes, const struct tg_matching *matching)
{
    for (const struct tg_side *side = matching->sides.items;
         side && side < matching->sides.items + matching->sides.count; side++) {
        if (side->match == TG_NO_MATCH || (side->kind != TG_SEND && side->kind != TG_RECEIVE) ||
            side->peer == side->rank)
            continue;
        struct node *node = &nodes[side->rank];
        int own = pipeline_of(nodes, side->rank), other = pipeline_of(nodes, side->peer);
        nodes[TG_MAX(own, other)].pipeline = TG_MIN(own, other);
        if (side->kind == TG_SEND && side->posted != TG_UNSEEN)
            node->first_sent = TG_MIN(node->first_sent, side->posted);
        if (side->kind == TG_RECEIVE && side->left < node->first_received) {
            node->first_received = side->left;
            node->source = side->peer;
        }
    }
}

/* A first stage sends before it has received. Each other one follows the rank that first sends to it. */
static int depth_of(const struct node *nodes, int rank, int limit)
{
    int depth = 0;
    for (; nodes[rank].first_received <= nodes[rank].first_sent && nodes[rank].source != TG_NONE &&
           depth < limit;
         depth++)
        rank = nodes[rank].source;
    return depth;
}

static bool has_actors(const struct tg_job_graph *graph, int rank)
{
    return graph->first_actor[rank] < graph->first_actor[rank + 1];
}

/* The number of stages, if the ranks form two or more chains of one length. Otherwise 1. */
static int count_stages(struct node *nodes, const struct tg_job_graph *graph)
{
    int ranks = 0, length = 0;
    for (int rank = 0; rank < graph->trace->world_size; rank++) {
        ranks += has_actors(graph, rank);
        int size = nodes[pipeline_of(nodes, rank)].size += has_actors(graph, rank);
        length = TG_MAX(length, size);
    }
    if (length < 2 || ranks < 2 * length)
        return 1;
    int *at_depth = tg_allocate((size_t)length + 1, sizeof *at_depth);
    for (int rank = 0; rank < graph->trace->world_size; rank++) {
        nodes[rank].depth = depth_of(nodes, rank, length);
        at_depth[nodes[rank].depth] += has_actors(graph, rank);
    }
    bool regular = true;
    for (int depth = 0; depth < length; depth++)
        regular &= at_depth[depth] * length == ranks;
    free(at_depth);
    return regular ? length : 1;
}

void tg_find_stages(struct tg_stages *stages, const struct tg_job_graph *graph)
{
    int world_size = graph->trace->world_size;
    struct node *nodes = tg_allocate((size_t)world_size, sizeof *nodes);
    for (int rank = 0; rank < world_size; rank++)
        nodes[rank] = (struct node){rank, TG_NONE, INT64_MAX, INT64_MAX};
    follow_messages(nodes, graph->matching);
    stages->count = (size_t)count_stages(nodes, graph);
    stages->items = tg_allocate(stages->count, sizeof *stages->items);
    stages->of_rank = tg_allocate((size_t)world_size, sizeof *stages->of_rank);
    for (int rank = 0; rank < world_size; rank++) {
        stages->of_rank[rank] = !has_actors(graph, rank) ? TG_NONE
                                : stages->count > 1      ? nodes[rank].depth
                                                         : 0;
        if (stages->of_rank[rank] != TG_NONE)
            TG_APPEND(stages->items[stages->of_rank[rank]].ranks, rank);
    }
    free(nodes);
}

void tg_stages_free(struct tg_stages *stages)
{
    for (size_t i = 0; i < stages->count; i++)
        free(stages->items[i].ranks.items);
    free(stages->items);
    free(stages->of_rank);
}
