/* The output of PyTorch's ExecutionTraceObserver, of which we keep which operators use each other's tensors.
 */
#ifndef TG_IMPORT_EXECUTION_TRACE_EXECUTION_TRACE_H
#define TG_IMPORT_EXECUTION_TRACE_EXECUTION_TRACE_H

#include "import/format.h"

extern const struct tg_import_format tg_execution_trace_format;

struct tg_execution_node {
    int64_t id;
    uint64_t name; /* its hash */
    size_t first_source, source_count;
};

struct tg_execution_trace {
    TG_ARRAY(struct tg_execution_node) nodes;
    TG_ARRAY(int64_t) sources;
    struct tg_map by_record_function;
};

/* Takes a zeroed struct. False on failure, with a message. */
bool tg_execution_trace_read(struct tg_execution_trace *trace, const char *path);
void tg_execution_trace_free(struct tg_execution_trace *trace);

/* The id of an operator's node, or TG_NONE. `sources` becomes the JSON list of the nodes that it depends on.
 */
int64_t tg_execution_trace_find(const struct tg_execution_trace *trace, int64_t record_function,
                                const char *name, struct tg_bytes *sources);

#endif
