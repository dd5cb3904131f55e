/* The format of PyTorch's ExecutionTraceObserver.
 *
 * An execution trace has no times, so it is a companion of the profiler's trace of the same run. We keep only
 * which operators use each other's tensors, for the Chakra export. A tg_execution_trace owns its arrays. */
#ifndef TG_IMPORT_EXECUTION_TRACE_EXECUTION_TRACE_H
#define TG_IMPORT_EXECUTION_TRACE_EXECUTION_TRACE_H

#include "import/format.h"
#include "import/json/scanner.h"

extern const struct tg_import_format tg_execution_trace_format;

struct tg_execution_node {
    int64_t id;
    uint64_t name;                     /* a hash of the name */
    size_t first_source, source_count; /* These nodes last wrote its inputs. */
};

struct tg_execution_trace {
    struct tg_scan_options options;
    bool follows_storages; /* Tensors that share their storage, as views do, count as one. */

    TG_ARRAY(struct tg_execution_node) nodes;
    TG_ARRAY(int64_t) sources;
    struct tg_map by_record_function; /* by the id that both traces give an operator, an index into `nodes` */
};

/* Fills a struct that is zeroed, but for its first two fields. Returns false on failure, after logging why.
 */
bool tg_execution_trace_read(struct tg_execution_trace *trace, const char *path);
void tg_execution_trace_free(struct tg_execution_trace *trace);

/* Returns the id of an operator's node, or TG_NONE. `sources` becomes the JSON list of the nodes that it
 * depends on. */
int64_t tg_execution_trace_find(const struct tg_execution_trace *trace, int64_t record_function,
                                const char *name, struct tg_bytes *sources);

#endif
