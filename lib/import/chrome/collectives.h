/* Finds a recording's collectives and messages among its events, which it sees in the order of time. */
#ifndef TG_IMPORT_CHROME_COLLECTIVES_H
#define TG_IMPORT_CHROME_COLLECTIVES_H

#include "core/comm_kernels.h"
#include "import/chrome/calls.h"

struct tg_seen_event {
    const struct tg_file_record *record;
    const struct tg_event *event;
    const struct tg_track *track;
    int64_t number; /* that it will have if it is held */
};

/* A call on the host, with all that is nested in it. */
struct tg_host_call {
    struct tg_file_call call;
    int64_t start, end, step;
    int64_t operator_event; /* TG_NONE if there is none, or it is taken, or the call goes to a GPU */
    int64_t batched_with;   /* an earlier message that waits for the same launch, or TG_NONE */
    int64_t last_copy;      /* among the transfers, or TG_NONE */
    bool is_launched;
    bool is_for_gpu;
};

/* A kernel, a copy or a range that carries an operation out. */
struct tg_comm_work {
    struct tg_file_call call;
    int64_t start, end, step, event, correlation;
    int64_t kind_in_name;
    uint64_t stream;
    bool on_host, is_copy;
    bool has_process_group; /* so it has one even where the file does not say which */
};

/* Starts zeroed, but for the first two. */
struct tg_collectives {
    const struct tg_document *document;
    struct tg_recording *recording;
    TG_ARRAY(struct tg_host_call) calls;
    TG_ARRAY(struct tg_comm_work) work;
    struct tg_map last_calls; /* by thread */
    struct tg_map launches;   /* by correlation id, the call */
    struct tg_map kernels;    /* by a hash of the name, an index into `named` plus one */
    TG_ARRAY(struct tg_comm_kernel) named;
};

/* Whether the event may come to have operations. */
bool tg_collectives_see(struct tg_collectives *collectives, const struct tg_seen_event *seen);

/* Adds the recording's exchanges, and frees the rest. */
void tg_collectives_finish(struct tg_collectives *collectives);

#endif
