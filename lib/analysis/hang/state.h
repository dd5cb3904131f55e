/* A rank's saved state: a copy of its live state (runtime/control/live_state.h) at one moment, with how long
 * each part has stood still, and the stacks of its threads. It owns its arrays. state_file.h takes it to and
 * from a file. */
#ifndef TG_ANALYSIS_HANG_STATE_H
#define TG_ANALYSIS_HANG_STATE_H

#include "core/text.h"
#include "runtime/control/live_state.h"
#include "store/samples.h"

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
    TG_FROZEN_DEVICE,     /* Flight Recorder dumps show that its GPU has stopped. No state holds this. */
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

/* Whether a state has stacks, or else why not. */
enum tg_stacks_status {
    TG_STACKS_PREDATED, /* An earlier build saved the state. */
    TG_STACKS_OFF,
    TG_STACKS_UNWANTED, /* The state is an answer to `trigger`. */
    TG_STACKS_PENDING,  /* The agent is taking them, and will save the state again. */
    TG_STACKS_TAKEN,
    TG_STACKS_OF_DUMP, /* The state comes from a Flight Recorder dump, and no file holds this. */
    TG_STACKS_STATUS_COUNT,
};

struct tg_stacks_head {
    int64_t asleep_for;  /* The main thread has not run, or has only polled for its peers, for this long. */
    int64_t usual_sleep; /* It has lately slept this long in the same place, and woken again. */
    uint32_t status;
    uint32_t omitted_threads; /* There was no time or no room for their stacks. */
};

/* The stack that one or more threads have. The rank's first stack is the one that stands for the rank. */
struct tg_thread_stack {
    int64_t process, thread; /* They are those of the first such thread. */
    uint32_t thread_count;
    uint32_t name;               /* The thread's name is one of the strings of `frames`. */
    uint32_t first_place, depth; /* Its frames are these places of `frames`, outermost first. */
    int32_t error;               /* This value of errno says why its native frames are missing, or is 0. */
    uint8_t is_running, is_in_main_process;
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

    struct tg_stacks_head stacks_head;
    TG_ARRAY(struct tg_thread_stack) stacks;
    struct tg_frames frames; /* Only its places and strings are used. */
};

void tg_state_free(struct tg_rank_state *state);

#endif
