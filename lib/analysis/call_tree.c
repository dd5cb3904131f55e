#include "analysis/call_tree.h"

static uint32_t callee_of(struct tg_call_tree *tree, uint32_t caller, const struct tg_frames *frames,
                          const struct tg_place *place)
{
    char *name = tg_name_of_place(frames, place);
    struct tg_call_node node = {.caller = caller,
                                .function = tg_names_add(&tree->names, name),
                                .owner = place->owner,
                                .has_a_symbol = tg_frames_string(frames, place->function)[0] != '\0'};
    free(name);
    node.file = tg_names_add(&tree->names, tg_frames_string(frames, place->file));
    uint64_t *entry = tg_map_add(&tree->index, tg_hash_mix(tg_hash_mix(caller, node.function), node.file));
    if (*entry == 0)
        *entry = TG_APPEND(tree->nodes, node);
    return (uint32_t)*entry;
}

uint32_t tg_call_tree_add(struct tg_call_tree *tree, const struct tg_frames *frames,
                          const struct tg_place *const *stack, size_t depth, enum tg_side side, double time)
{
    if (tree->nodes.count == 0) {
        uint32_t none = tg_names_add(&tree->names, "");
        TG_APPEND(tree->nodes, (struct tg_call_node){0, none, none, TG_LIBRARY_CODE});
    }
    uint32_t node = 0;
    tree->nodes.items[node].time[side] += time;
    for (size_t i = 0; i < depth; i++) {
        node = callee_of(tree, node, frames, stack[i]);
        tree->nodes.items[node].time[side] += time;
    }
    return node;
}

void tg_call_tree_free(struct tg_call_tree *tree)
{
    free(tree->nodes.items);
    tg_names_free(&tree->names);
    tg_map_free(&tree->index);
    *tree = (struct tg_call_tree){0};
}
