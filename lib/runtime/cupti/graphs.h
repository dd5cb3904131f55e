/* Follows CUDA graphs, to tie a replayed NCCL kernel to the call that was captured for it, and to notice a
 * launch for which CUPTI reports no work.
 *
 *     NCCL call --capture--> node --instantiation--> the executable graph's node --launch--> kernel record
 *
 * CUPTI's callbacks tell of each arrow as it happens, in windows and between them. A kernel's record names
 * the node, and has the launch's correlation id. Any thread may call these functions. */
#ifndef TG_RUNTIME_CUPTI_GRAPHS_H
#define TG_RUNTIME_CUPTI_GRAPHS_H

#include "runtime/cupti/library.h"
#include "runtime/nccl/submission.h"

/* These take the data of CUPTI's callbacks. */
void tg_on_node_created(const void *data);
void tg_on_node_cloned(const void *data);
void tg_on_node_destroyed(const void *data);
void tg_on_graph_instantiation(const void *data);
void tg_on_graph_launch(const void *data, bool is_traced); /* The flag says that CUPTI reports kernels. */
void tg_on_graph_update(const void *data);
void tg_on_graph_destruction(const void *data);

/* Whether the program has ever instantiated a graph. */
bool tg_has_graphs(void);

/* Notes that this launch has given work. */
void tg_graphs_see_work(uint32_t correlation);

/* Returns false if the operations of this launch's node are unknown. */
bool tg_graphs_find_operations(uint32_t correlation, uint64_t node, struct tg_nccl_operations *found);

/* Forgets the old launches before `until`, whose work has all been recorded. One that has given none counts
 * as a dropped event. Returns `until`, or the time of an earlier launch whose work may still come, which none
 * does after a forced flush. */
int64_t tg_graphs_settle(int64_t until, bool forced);

#endif
