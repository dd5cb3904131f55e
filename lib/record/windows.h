/* Steps and windows of one rank. Their state is in the slot, so that every process of the rank follows it. */
#ifndef TG_RECORD_WINDOWS_H
#define TG_RECORD_WINDOWS_H

#include "record/slot.h"

/* A position is the open window and the current step in one word, or 0 while nothing is recorded. */
enum {
    TG_POSITION_STEP_BITS = 36
};

static inline int32_t tg_position_window(uint64_t position)
{
    return (int32_t)(position >> TG_POSITION_STEP_BITS) - 1;
}

static inline int64_t tg_position_step(uint64_t position)
{
    return (int64_t)(position & ((UINT64_C(1) << TG_POSITION_STEP_BITS) - 1)) - 1;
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
void tg_windows_set_collector(struct tg_slot *slot, const struct tg_collector *collector);

/* For a collector to follow what other processes decide. False, without waiting, while a window is opening or
 * closing. */
bool tg_windows_ask_if_wanted(struct tg_slot *slot, bool *wanted);

void tg_windows_initialise(struct tg_slot *slot);

/* Returns the new step's number, or TG_NONE if another process drives the steps. */
int64_t tg_windows_begin_step(struct tg_slot *slot);

/* The step's range has ended: so does its window, if that was the last step. */
void tg_windows_end_step(struct tg_slot *slot, int64_t step);

/* Act only under --capture api, or in an active step with --discrete. */
void tg_windows_start_capture(struct tg_slot *slot);
void tg_windows_stop_capture(struct tg_slot *slot);

/* The next step to begin has the number of --first-step again. */
void tg_windows_rewind(struct tg_slot *slot);

/* What a caller that records events of its own has to know between two steps. */
struct tg_outlook {
    int64_t step, closed_windows; /* of the present trace */
    bool is_open, closes_with_step, next_step_is_active;
};

struct tg_outlook tg_windows_outlook(struct tg_slot *slot);

/* Closes the open window in two halves, between which events that lie in it can still be recorded.
 * With `pausing`, no step follows for now. Returns the position that was left, or 0. */
uint64_t tg_windows_cut(struct tg_slot *slot, bool pausing);

/* The second half. `without_last_step` also withdraws a window that has no other. */
void tg_windows_close_cut(struct tg_slot *slot, bool without_last_step);

/* For the agent: opens and closes triggered windows in a program that has no steps. */
void tg_windows_follow_trigger(struct tg_slot *slot);

/* For `trigger`: adds a window, and leaves in `steps` those that it will have, which are none if too many are
 * still to come. False, without waiting, while a window is opening or closing. */
bool tg_windows_order(struct tg_slot *slot, struct tg_interval *steps);

/* The step after the last of those windows; 0 if there is none. */
int64_t tg_windows_end_of_orders(const struct tg_slot *slot);

/* Makes this process's collector record what it holds. */
void tg_windows_deliver(struct tg_slot *slot);

/* At MPI_Finalize or the rank's end: closes the open window, and with it every open range. */
void tg_windows_stop(struct tg_slot *slot);

/* The position at a past time, for events that are reported late. */
uint64_t tg_windows_position_at(const struct tg_slot *slot, int64_t time);

#endif
