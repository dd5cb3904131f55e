/* What a rank is doing at one moment, as its watchdog saves it. */
#ifndef TG_ANALYSIS_HANG_STATE_H
#define TG_ANALYSIS_HANG_STATE_H

#include "core/text.h"
#include "runtime/control/live_state.h"

enum {
    TG_LARGEST_STATE = 16 << 20
};

struct tg_state_head {
    uint64_t layout;
    int32_t rank, job; /* enum tg_job_state */
    char host[72];
    int64_t saved_at;                 /* time of day */
    int64_t question, window_request; /* the latest that it has answered */
    int64_t silent_for, hang_timeout;

    /* For `trigger`. */
    int64_t capture, active, window_length, first_step;
    int64_t step, step_length; /* TG_NONE and 0 while they are unknown */
    int64_t end_of_requests;
    struct tg_interval granted; /* what became of the order; empty if it was refused */
    int32_t has_step_range, has_failed;
};

/* One that is inside a range or a call. The rank's main one comes first. */
struct tg_thread_state {
    int64_t process, thread, silent_for;
    uint32_t first_name, name_count; /* its open ranges, outermost first, from this offset in `names` */
    uint32_t first_wait, wait_count;
    uint16_t call;
};

struct tg_comm_state {
    int64_t silent_for;
    uint32_t number;          /* by which waits name it */
    struct tg_live_comm live; /* whose members' offset is an index of `runs` */
};

struct tg_peer_state {
    int32_t rank;
    struct tg_traffic traffic;
};

struct tg_rank_state {
    struct tg_state_head head;
    TG_ARRAY(struct tg_thread_state) threads;
    TG_ARRAY(struct tg_live_wait) waits;
    TG_ARRAY(struct tg_comm_state) communicators;
    TG_ARRAY(struct tg_rank_range) rank_ranges;
    TG_ARRAY(struct tg_peer_state) peers; /* by rank */
    struct tg_bytes names;
};

void tg_state_encode(const struct tg_rank_state *state, struct tg_bytes *bytes);

/* False if the bytes are damaged, or another version's. Every index in a state that passes is within bounds.
 */
bool tg_state_decode(const struct tg_bytes *bytes, int world_size, struct tg_rank_state *state);

void tg_state_free(struct tg_rank_state *state);

#endif
