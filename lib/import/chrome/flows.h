/* Binds flow events to the slices that they join, as arguments. */
#ifndef TG_IMPORT_CHROME_FLOWS_H
#define TG_IMPORT_CHROME_FLOWS_H

#include "import/chrome/document.h"

struct tg_flow_anchor {
    struct tg_open_batch *batch;
    int64_t number, end;
};

struct tg_arrow {
    uint64_t id;
    uint32_t name; /* a word */
};

struct tg_thread_flows {
    TG_ARRAY(struct tg_flow_anchor) open; /* the innermost last */
    TG_ARRAY(struct tg_arrow) arriving;   /* at the next slice */
};

struct tg_flows {
    const struct tg_document *document;
    struct tg_thread_flows *threads;
    struct tg_map in_flight;    /* to an arrow's id */
    struct tg_map launch_steps; /* likewise, for the arrows from an operator to its work on an NPU */
    uint64_t last_id;
    int64_t unbound; /* ends whose slice had been packed already */
};

void tg_flows_add_slice(struct tg_flows *flows, const struct tg_file_record *record,
                        struct tg_open_batch *batch, int64_t number);
/* `step` is the one that the host is in. */
void tg_flows_add_flow(struct tg_flows *flows, const struct tg_file_record *record, int64_t step);

/* The innermost slice of the record's thread that began before it and outlasts its start, or NULL. */
const struct tg_flow_anchor *tg_flows_enclosing(struct tg_flows *flows, const struct tg_file_record *record);

void tg_flows_free(struct tg_flows *flows);

#endif
