/* Turns Chrome's flow events into arrows between slices.
 *
 * A flow event gives only a thread and a time, and belongs to the slice that is open there. So this module
 * tracks each thread's open slices, and adds each end of an arrow to its slice as an argument. The caller
 * allocates `threads`, one for each of the document's, and tg_flows_free frees it. */
#ifndef TG_IMPORT_CHROME_FLOWS_H
#define TG_IMPORT_CHROME_FLOWS_H

#include "import/chrome/document.h"

/* An anchor is a slice that an arrow can be bound to. */
struct tg_flow_anchor {
    struct tg_open_batch *batch;
    int64_t number, end;
};

struct tg_arrow {
    uint64_t id;
    uint32_t name; /* an interned string */
};

struct tg_thread_flows {
    TG_ARRAY(struct tg_flow_anchor) open; /* the innermost last */
    TG_ARRAY(struct tg_arrow) arriving;   /* These end at the thread's next slice. */
};

struct tg_flows {
    const struct tg_document *document;
    struct tg_thread_flows *threads;
    struct tg_map in_flight; /* by a flow's id and category, the id of its open arrow */
    uint64_t last_id;
    int64_t unbound; /* This counts ends whose slice had left memory already. */
};

void tg_flows_add_slice(struct tg_flows *flows, const struct tg_file_record *record,
                        struct tg_open_batch *batch, int64_t number);
void tg_flows_add_flow(struct tg_flows *flows, const struct tg_file_record *record);

/* Returns the innermost slice that is open on the record's thread at the record's start, or NULL. */
const struct tg_flow_anchor *tg_flows_enclosing(struct tg_flows *flows, const struct tg_file_record *record);

void tg_flows_free(struct tg_flows *flows);

#endif
