/* Finds the collectives and messages among the events of one PyTorch rank trace.
 *
 * PyTorch splits an operation between a call on the host, which says what it is, and the work that carries it
 * out, which says when. This module sees every event in the order of time, and at the end ties each piece of
 * work to its call:
 *
 *   backend   events of the call                                work, and what ties it to the call
 *   NCCL      c10d:: operator, record_param_comms, nccl: range  kernel or copy: the launch's correlation id
 *   gloo      c10d:: operator                                   gloo: range: its kind, and the order
 */
#ifndef TG_IMPORT_CHROME_COLLECTIVES_H
#define TG_IMPORT_CHROME_COLLECTIVES_H

#include "core/comm_kernels.h"
#include "import/chrome/calls.h"

/* An event that is about to be added, with the record that it is made from. */
struct tg_seen_event {
    const struct tg_file_record *record;
    const struct tg_event *event;
    const struct tg_track *track;
    int64_t number; /* The event will have this number if it is held. */
    bool is_hccl_operation;
};

/* This is a call on the host, with all events that are nested in it. */
struct tg_host_call {
    struct tg_file_call call;
    int64_t start, end, step;
    int64_t operator_event; /* It is TG_NONE if there is none, if work has claimed it, or for a GPU. */
    int64_t batched_with;   /* This earlier message awaits the same launch; or TG_NONE. */
    int64_t last_copy;      /* an index into `work`, or TG_NONE */
    bool is_launched;
    bool is_for_gpu;
};

/* This is a kernel, a copy or a range that carries an operation out. */
struct tg_comm_work {
    struct tg_file_call call;
    struct tg_event event;
    int64_t number; /* of the held event */
    int64_t kind_in_name;
    uint64_t stream;

    bool has_process_group; /* The work is of a process group, even if the file does not name it. */
};

/* The caller sets the first two fields and zeroes the rest, which the struct owns. */
struct tg_collectives {
    const struct tg_document *document;
    struct tg_rank_trace *rank_trace;
    TG_ARRAY(struct tg_host_call) calls;
    TG_ARRAY(struct tg_comm_work) work;
    struct tg_map last_calls; /* by thread, an index into `calls` */
    struct tg_map launches;   /* by correlation id, an index into `calls` */
    struct tg_map kernels;    /* by a hash of the name, an index into `named` plus one */
    TG_ARRAY(struct tg_comm_kernel) named;
};

/* Takes the next event. Returns whether it may get an operation, and so must be held. */
bool tg_collectives_see(struct tg_collectives *collectives, const struct tg_seen_event *seen);

/* Adds the operations to the rank trace, and frees what the struct owns. */
void tg_collectives_finish(struct tg_collectives *collectives);

#endif
