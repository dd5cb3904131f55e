/* Reduces a rank's events to step summaries. It follows one thread: the one that takes the steps or, until
 * there are any, the first to communicate.
 *
 * An event reaches the agent when it has ended, so a parent comes after its children. Events therefore wait
 * as slices, in the order of their starts, until their step has ended. */
#ifndef TG_AGENT_MONITOR_SUMMARISER_H
#define TG_AGENT_MONITOR_SUMMARISER_H

#include "agent/monitor/tally.h"
#include "agent/sampling/harvest.h"
#include "analysis/activity.h"

/* Every field but the first three must be zero at first. */
struct tg_summariser {
    const struct tg_control *control;
    int64_t not_before; /* A predecessor has taken the events before this time. */
    int64_t to_wall;

    struct tg_step_tally tally;
    struct tg_track thread; /* Its process is 0 until it is known. */
    TG_ARRAY(struct tg_waiting_slice) slices;
    TG_ARRAY(struct tg_thread_time) times;
    struct tg_activity_stack stack;
    uint32_t last_posted; /* A wait that names no communicator gets this account. */

    int64_t changes_read, read_at;
    int64_t read_by; /* At their present pace, steps must be followed again by this time. */
    TG_ARRAY(struct tg_step_begin) steps; /* These have begun, and have no summary yet. */
    bool has_steps;
    int64_t missed_steps;            /* The control block had forgotten these. The caller resets the count. */
    int64_t marked_step, marked_end; /* They are those of the latest range that marks a step. */
    int64_t timed_from, seen_until;  /* Without steps, the next summary starts at the first of these. */
};

void tg_summariser_free(struct tg_summariser *summariser);

/* Learns when steps have begun. The control block soon forgets that, so it must be called often. All events
 * of the steps that it knows to have ended are in the spools by then. */
void tg_summariser_follow_steps(struct tg_summariser *summariser);

/* The batch must be sorted. */
void tg_summariser_add_events(struct tg_summariser *summariser, const struct tg_batch *batch);
void tg_summariser_add_times(struct tg_summariser *summariser, const struct tg_harvest *harvest);

/* Whether so many events wait that tg_summariser_take should be called now. */
bool tg_summariser_is_crowded(const struct tg_summariser *summariser);

/* Returns the summaries of the steps that have ended. With `is_final`, the last step has ended too. */
struct tg_batch tg_summariser_take(struct tg_summariser *summariser, bool is_final);

#endif
