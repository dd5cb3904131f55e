/* A rank's saved state: a copy of its live state (runtime/control/live_state.h) at one moment, with how long
 * each part has stood still. It owns its arrays. state_file.h takes it to and from a file. */
#ifndef TG_ANALYSIS_HANG_STATE_H
#define TG_ANALYSIS_HANG_STATE_H

#include "core/text.h"
#include "runtime/control/live_state.h"

struct tg_state_head {
    uint64_t layout;
    int32_t rank, job; /* `job` is an enum tg_job_state. */
    char host[72];
    int64_t saved_at; /* This is a time of day. */
    /* These are the ids of the latest requests that the rank has answered. */
    int64_t question, window_request;
    int64_t silent_for, hang_timeout;

    /* The rest is for `trigger`. */
    int64_t capture, active, window_length, first_step;
    int64_t step, step_length; /* They are TG_NONE and 0 while they are unknown. */
    int64_t end_of_requests;   /* This is the step after the last window that was requested. */
    /* This is the window that the last request got. It is empty if that was refused. */
    struct tg_interval granted;
    int32_t has_step_range, has_failed;
};

/* How many of a rank's threads and communicators its state lacks. */
struct tg_unseen {
    uint32_t threads, communicators;
};

/* Why a thread or a rank cannot move, whatever the others do. */
enum tg_freeze {
    TG_NOT_FROZEN,
    TG_FROZEN_BY_SIGNAL,
    TG_FROZEN_BY_DEBUGGER,
    TG_FROZEN_BY_CGROUP,
    TG_FROZEN_WITH_AGENT, /* The rank has stopped answering, while others answer. No state holds this. */
};

/* A thread that is inside a range or a call, or a frozen main thread. The rank's main thread comes first. */
struct tg_thread_state {
    int64_t process, thread, silent_for;
    /* Its open ranges lie in `names` from this offset on, outermost first. */
    uint32_t first_name, name_count;
    uint32_t first_wait, wait_count;
    uint16_t call;
    uint8_t freeze;
};

struct tg_comm_state {
    int64_t silent_for;
    uint32_t number;          /* Waits name the communicator by this index of the live state. */
    struct tg_live_comm live; /* The offset of its members is an index of `rank_ranges`. */
};

struct tg_peer_state {
    int32_t rank;
    struct tg_traffic traffic;
};

struct tg_rank_state {
    struct tg_state_head head;
    struct tg_unseen unseen;
    TG_ARRAY(struct tg_thread_state) threads;
    TG_ARRAY(struct tg_live_wait) waits;
    TG_ARRAY(struct tg_comm_state) communicators;
    TG_ARRAY(struct tg_rank_range) rank_ranges;
    TG_ARRAY(struct tg_peer_state) peers; /* They are sorted by rank. */
    struct tg_bytes names;
};

void tg_state_free(struct tg_rank_state *state);

#endif
