#include "report/page_flames.h"

#include <math.h>
#include <string.h>

#include "report/page_string.h"

enum {
    MAX_NODES = 1000,
    /* A node that is thinner than the whole divided by this is less than a pixel wide. */
    FINEST_DIVISION = 2000,
};

bool tg_has_flames(const struct tg_finding *finding)
{
    const struct tg_call_tree *tree = &finding->why.tree;
    for (size_t i = 1; i < tree->nodes.count; i++)
        if (tree->nodes.items[i].time[TG_OWN_SIDE] >= 1)
            return true;
    return false;
}

struct width {
    double time;
    uint32_t node;
};

static int widest_first(const void *left, const void *right)
{
    const struct width *a = left, *b = right;
    return a->time != b->time ? TG_COMPARE(b->time, a->time) : TG_COMPARE(a->node, b->node);
}

/* Returns whether to draw each node, for the caller to free. The way to the marked node is always drawn. */
static bool *choose_nodes(const struct tg_explanation *why)
{
    const struct tg_call_node *nodes = why->tree.nodes.items;
    size_t count = why->tree.nodes.count;
    struct width *widths = tg_allocate(count, sizeof *widths);
    for (uint32_t i = 0; i < count; i++)
        widths[i] = (struct width){nodes[i].time[TG_OWN_SIDE], i};
    tg_sort(widths, count, sizeof *widths, widest_first);

    bool *is_drawn = tg_allocate(count, sizeof *is_drawn);
    is_drawn[0] = true;
    for (uint32_t node = why->function; node > 0; node = nodes[node].caller)
        is_drawn[node] = true;
    for (size_t i = 0; i < TG_MIN(count, MAX_NODES) && widths[i].time * FINEST_DIVISION >= widths->time; i++)
        is_drawn[widths[i].node] |= is_drawn[nodes[widths[i].node].caller];
    free(widths);
    return is_drawn;
}

static void write_graph(struct tg_json *json, const struct tg_explanation *why)
{
    const struct tg_call_tree *tree = &why->tree;
    bool *is_drawn = choose_nodes(why);
    uint32_t *position = tg_allocate(tree->nodes.count, sizeof *position), drawn = 0;
    tg_json_open(json, "nodes", '[');
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct tg_call_node *node = &tree->nodes.items[i];
        if (!is_drawn[i])
            continue;
        position[i] = drawn++;
        tg_json_open(json, NULL, '[');
        tg_json_integer(json, NULL, position[node->caller]);
        tg_write_page_string(json, NULL, tg_names_get(&tree->names, node->function));
        tg_write_page_string(json, NULL, basename(tg_names_get(&tree->names, node->file)));
        tg_json_boolean(json, NULL, node->owner == TG_OWN_CODE);
        tg_json_integer(json, NULL, llround(node->time[TG_OWN_SIDE]));
        tg_json_integer(json, NULL, llround(node->time[TG_PEERS_SIDE]));
        tg_json_close(json, ']');
    }
    tg_json_close(json, ']');
    tg_json_integer(json, "marked", position[why->function]);
    free(position);
    free(is_drawn);
}

void tg_write_flames(struct tg_json *json, const struct tg_findings *findings)
{
    tg_json_open(json, "flames", '[');
    for (size_t i = 0; i < TG_MIN(findings->count, TG_PAGE_FINDINGS); i++) {
        if (!tg_has_flames(&findings->items[i]))
            continue;
        tg_json_new_line(json);
        tg_json_open(json, NULL, '{');
        tg_json_integer(json, "finding", (int64_t)i);
        write_graph(json, &findings->items[i].why);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}
