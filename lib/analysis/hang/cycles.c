#include "analysis/hang/cycles.h"

/* The graph's nodes are the ranks, and after them the blockages. A rank leads to those in which it waits, and
 * they lead to their missing ranks: so a collective of many ranks has no more edges than members. */
struct node {
    struct tg_rank_list blockages; /* of a rank, as nodes */
    size_t next_edge;
    size_t level; /* on the path, plus one */
    bool visited;
};

static const struct tg_rank_list *edges_of(const struct tg_diagnosis *diagnosis, const struct node *nodes,
                                           int node)
{
    int ranks = diagnosis->snapshot->world_size;
    return node < ranks ? &nodes[node].blockages : &diagnosis->blockages.items[node - ranks].missing;
}

/* Takes the end of the path, from this level on. The cycle begins with its lowest rank. */
static void take_cycle(struct tg_diagnosis *diagnosis, struct node *nodes, struct tg_rank_list *path,
                       size_t level)
{
    int ranks = diagnosis->snapshot->world_size;
    size_t length = path->count - level, lowest = 0;
    const int *loop = path->items + level;
    for (size_t i = 0; i < length; i++)
        lowest = loop[i] < loop[lowest] ? i : lowest;
    struct tg_rank_list cycle = {0};
    for (size_t i = 0; i < length; i++) {
        int node = loop[(lowest + i) % length];
        nodes[node].level = 0;
        if (node < ranks)
            TG_APPEND(cycle, node);
        else
            diagnosis->blockages.items[node - ranks].is_cause = true;
    }
    TG_APPEND(diagnosis->cycles, cycle);
    path->count = level;
}

static void search_from(struct tg_diagnosis *diagnosis, struct node *nodes, struct tg_rank_list *path,
                        int start)
{
    nodes[start].visited = true;
    nodes[start].level = TG_APPEND(*path, start) + 1;
    while (path->count > 0) {
        struct node *node = &nodes[TG_LAST(*path)];
        const struct tg_rank_list *edges = edges_of(diagnosis, nodes, TG_LAST(*path));
        if (node->next_edge == edges->count) {
            node->level = 0;
            path->count--;
            continue;
        }
        int next = edges->items[node->next_edge++];
        if (nodes[next].level) {
            take_cycle(diagnosis, nodes, path, nodes[next].level - 1);
        } else if (!nodes[next].visited) {
            nodes[next].visited = true;
            nodes[next].level = TG_APPEND(*path, next) + 1;
        }
    }
}

void tg_find_cycles(struct tg_diagnosis *diagnosis)
{
    int ranks = diagnosis->snapshot->world_size;
    struct node *nodes = tg_allocate((size_t)ranks + diagnosis->blockages.count, sizeof *nodes);
    for (size_t i = 0; i < diagnosis->blockages.count; i++) {
        const struct tg_blockage *blockage = &diagnosis->blockages.items[i];
        for (size_t k = 0;
             blockage->needs_all_missing && !blockage->is_mismatched && k < blockage->waiting.count; k++)
            TG_APPEND(nodes[blockage->waiting.items[k]].blockages, ranks + (int)i);
    }
    struct tg_rank_list path = {0};
    for (int rank = 0; rank < ranks; rank++)
        if (!nodes[rank].visited)
            search_from(diagnosis, nodes, &path, rank);
    for (int rank = 0; rank < ranks; rank++)
        free(nodes[rank].blockages.items);
    free(nodes);
    free(path.items);
}
