/* Steps and windows of one rank. Their state is in the control block, so that every process of the rank
 * follows it. */
#ifndef TG_RUNTIME_CONTROL_WINDOWS_H
#define TG_RUNTIME_CONTROL_WINDOWS_H

#include "runtime/control/control.h"

/* A position is the open window and the current step in one word, or 0 while nothing is recorded. */
enum {
    TG_WINDOW_STEP_STEP_BITS = 36
};

static inline int32_t tg_window_of(uint64_t window_step)
{
    return (int32_t)(window_step >> TG_WINDOW_STEP_STEP_BITS) - 1;
}

static inline int64_t tg_step_of(uint64_t window_step)
{
    return (int64_t)(window_step & ((UINT64_C(1) << TG_WINDOW_STEP_STEP_BITS) - 1)) - 1;
}

enum tg_afterwards {
    TG_GO_ON,
    TG_PAUSE,
    TG_FINISH, /* no window follows */
};

/* A source that buffers events, and is worth switching off between windows. Both calls may be repeated. */
struct tg_collector {
    void (*start)(void);
    void (*deliver)(enum tg_afterwards afterwards); /* records all that it holds */
};

/* For this process; NULL for none. Starts it if its events are wanted now. */
void tg_windows_set_collector(struct tg_control *control, const struct tg_collector *collector);

/* For a collector to follow what other processes decide. False, without waiting, while a window is opening or
 * closing. */
bool tg_windows_ask_if_wanted(struct tg_control *control, bool *wanted);

void tg_windows_initialise(struct tg_control *control);

/* Returns the new step's number, or TG_NONE if another process drives the steps. */
int64_t tg_windows_begin_step(struct tg_control *control);

/* The step's range has ended: so does its window, if that was the last step. */
void tg_windows_end_step(struct tg_control *control, int64_t step);

/* Act only under --capture api, or in an active step with --discrete. */
void tg_windows_start_capture(struct tg_control *control);
void tg_windows_stop_capture(struct tg_control *control);

/* The next step to begin has the number of --first-step again. */
void tg_windows_rewind(struct tg_control *control);

/* What a caller that records events of its own has to know between two steps. */
struct tg_outlook {
    int64_t step, closed_windows; /* of the present trace */
    bool is_open, closes_with_step, next_step_is_active;
};

struct tg_outlook tg_windows_outlook(struct tg_control *control);

/* Closes the open window in two halves, between which events that lie in it can still be recorded.
 * With `pausing`, no step follows for now. Returns the position that was left, or 0. */
uint64_t tg_windows_cut(struct tg_control *control, bool pausing);

/* The second half. `without_last_step` also withdraws a window that has no other. */
void tg_windows_close_cut(struct tg_control *control, bool without_last_step);

/* For the agent: opens and closes triggered windows in a program that has no steps. */
void tg_windows_follow_trigger(struct tg_control *control);

/* For `trigger`: adds a window, and leaves in `steps` those that it will have, which are none if too many are
 * still to come. False, without waiting, while a window is opening or closing. */
bool tg_windows_order(struct tg_control *control, struct tg_interval *steps);

/* The step after the last of those windows; 0 if there is none. */
int64_t tg_windows_end_of_orders(const struct tg_control *control);

/* Makes this process's collector record what it holds. */
void tg_windows_deliver(struct tg_control *control);

/* At MPI_Finalize or the rank's end: closes the open window, and with it every open range. */
void tg_windows_stop(struct tg_control *control);

/* The position at a past time, for events that are reported late. */
uint64_t tg_windows_window_step_at(const struct tg_control *control, int64_t time);

#endif
