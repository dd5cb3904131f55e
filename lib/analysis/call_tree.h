/* Adds up stacks by the names of their functions, so that those of different ranks can be compared. Each node
 * has two times: one for the ranks that are looked at, and one for those that they are compared with.
 *
 * A zeroed tree is empty, and its owner calls tg_call_tree_free. */
#ifndef TG_ANALYSIS_CALL_TREE_H
#define TG_ANALYSIS_CALL_TREE_H

#include "store/samples.h"

enum tg_side {
    TG_OWN_SIDE,
    TG_PEERS_SIDE,
    TG_SIDE_COUNT,
};

/* One path of calls. Node 0 is the root, which is no function, and a caller comes before its callees. */
struct tg_call_node {
    uint32_t caller;
    uint32_t function, file; /* These are indices of the tree's names. The file is empty where unknown. */
    enum tg_owner owner;
    bool has_a_symbol;          /* Otherwise it is named after its module and offset. */
    double time[TG_SIDE_COUNT]; /* They are in nanoseconds, and include the callees'. */
};

struct tg_call_tree {
    TG_ARRAY(struct tg_call_node) nodes;
    struct tg_names names;
    struct tg_map index;
};

/* Adds time to each node on the stack's path, and returns the last node. */
uint32_t tg_call_tree_add(struct tg_call_tree *tree, const struct tg_frames *frames,
                          const struct tg_place *const *stack, size_t depth, enum tg_side side, double time);

void tg_call_tree_free(struct tg_call_tree *tree);

#endif
