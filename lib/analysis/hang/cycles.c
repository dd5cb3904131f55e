#include "analysis/hang/cycles.h"

/* The graph has a vertex for each rank, and after those one for each blockage. A rank leads to the
 * blockages in which it waits, and a blockage leads to its missing ranks. So a large collective needs no
 * more edges than it has members. The search is depth-first, with its own stack, `path`. */
struct vertex {
    struct tg_rank_list blockages; /* A rank waits in these vertices. */
    size_t next_edge;
    size_t level; /* This is its index in the path plus one, or 0 if it is not on the path. */
    bool visited;
};

static const struct tg_rank_list *edges_of(const struct tg_diagnosis *diagnosis,
                                           const struct vertex *vertices, int vertex)
{
    int ranks = diagnosis->snapshot->world_size;
    return vertex < ranks ? &vertices[vertex].blockages : &diagnosis->blockages.items[vertex - ranks].missing;
}

/* Moves the end of the path, from index `level` on, into a new cycle that begins with its lowest rank. */
static void take_cycle(struct tg_diagnosis *diagnosis, struct vertex *vertices, struct tg_rank_list *path,
                       size_t level)
{
    int ranks = diagnosis->snapshot->world_size;
    size_t length = path->count - level, lowest = 0;
    const int *loop = path->items + level;
    for (size_t i = 0; i < length; i++)
        lowest = loop[i] < loop[lowest] ? i : lowest;
    struct tg_rank_list cycle = {0};
    for (size_t i = 0; i < length; i++) {
        int vertex = loop[(lowest + i) % length];
        vertices[vertex].level = 0;
        if (vertex < ranks)
            TG_APPEND(cycle, vertex);
        else
            diagnosis->blockages.items[vertex - ranks].is_cause = true;
    }
    TG_APPEND(diagnosis->cycles, cycle);
    path->count = level;
}

static void search_from(struct tg_diagnosis *diagnosis, struct vertex *vertices, struct tg_rank_list *path,
                        int start)
{
    vertices[start].visited = true;
    vertices[start].level = TG_APPEND(*path, start) + 1;
    while (path->count > 0) {
        struct vertex *vertex = &vertices[TG_LAST(*path)];
        const struct tg_rank_list *edges = edges_of(diagnosis, vertices, TG_LAST(*path));
        if (vertex->next_edge == edges->count) {
            vertex->level = 0;
            path->count--;
            continue;
        }
        int next = edges->items[vertex->next_edge++];
        if (vertices[next].level) {
            take_cycle(diagnosis, vertices, path, vertices[next].level - 1);
        } else if (!vertices[next].visited) {
            vertices[next].visited = true;
            vertices[next].level = TG_APPEND(*path, next) + 1;
        }
    }
}

void tg_find_cycles(struct tg_diagnosis *diagnosis)
{
    int ranks = diagnosis->snapshot->world_size;
    struct vertex *vertices = tg_allocate((size_t)ranks + diagnosis->blockages.count, sizeof *vertices);
    for (size_t i = 0; i < diagnosis->blockages.count; i++) {
        const struct tg_blockage *blockage = &diagnosis->blockages.items[i];
        for (size_t k = 0;
             blockage->needs_all_missing && !blockage->is_mismatched && k < blockage->waiting.count; k++)
            TG_APPEND(vertices[blockage->waiting.items[k]].blockages, ranks + (int)i);
    }
    struct tg_rank_list path = {0};
    for (int rank = 0; rank < ranks; rank++)
        if (!vertices[rank].visited)
            search_from(diagnosis, vertices, &path, rank);
    for (int rank = 0; rank < ranks; rank++)
        free(vertices[rank].blockages.items);
    free(vertices);
    free(path.items);
}
