/* The steps and the profiling windows of a rank. Events are recorded only while a window is open.
 *
 * The state lies in the control block, so every process of the rank follows it. The capture plan
 * (capture_plan.h) says what opens a window. Opening and closing also switch this process's buffering sources
 * (sources.h).
 *
 *     no window --open--> open --cut--> cut --close--> in the ring of closed windows, for the agent
 *
 * The cut stops the recording and makes the sources deliver. The close follows at once, except where the
 * Python package first adds the events that PyTorch has collected.
 *
 * A monitored rank has one window that never closes, and its sources have their own rules (monitored_gpu.h).
 */
#ifndef TG_RUNTIME_CONTROL_WINDOWS_H
#define TG_RUNTIME_CONTROL_WINDOWS_H

#include "runtime/control/control.h"
#include "runtime/control/sources.h"
#include "runtime/control/window_step.h"

void tg_windows_initialise(struct tg_control *control);

/* Gives the first window of a new control block this number, even if it is open already. */
void tg_windows_number_from(struct tg_control *control, int64_t window);

/* Registers a buffering source of this process, and starts it if its events are wanted already. */
void tg_windows_add_source(struct tg_control *control, const struct tg_collector *collector);

/* Lets a source follow the windows that other processes open. Sets `wanted` if the source should be running.
 * Returns false, without waiting, while a window is opening or closing. */
bool tg_windows_ask_if_wanted(struct tg_control *control, bool *wanted);

/* Returns the new step's number, or TG_NONE if another process's steps are the ones that count. */
int64_t tg_windows_begin_step(struct tg_control *control);

/* Says that a step's range has ended. If it was the last step of a window, the window closes. */
void tg_windows_end_step(struct tg_control *control, int64_t step);

/* These open and close a window for the API. They do nothing unless the capture plan allows it. */
void tg_windows_start_capture(struct tg_control *control);
void tg_windows_stop_capture(struct tg_control *control);

/* Gives the next step the number of --first-step again. */
void tg_windows_rewind(struct tg_control *control);

/* Returns the step that is to stand for `count` steps from `first` on, when a program takes them as one. That
 * is the first active one, else the first warm-up step, else `first`. */
int64_t tg_windows_choose_step(struct tg_control *control, int64_t first, int64_t count);

/* Counts the next step without beginning it, so that it leaves nothing in the trace. */
void tg_windows_skip_step(struct tg_control *control);

/* What the Python package has to know between two steps, to start and stop PyTorch's own profiler. */
struct tg_outlook {
    int64_t step;
    int64_t closed_windows; /* It counts those of the present trace. */
    bool is_open, closes_with_step, next_step_is_active;
};

struct tg_outlook tg_windows_outlook(struct tg_control *control);

/* Cuts the open window. Until it is closed, events that lie within it can still be recorded. `pausing` says
 * that no step follows for now. Returns the window_step before the cut. */
uint64_t tg_windows_cut(struct tg_control *control, bool pausing);

/* Closes a window that has been cut. `without_last_step` takes that step out of the window, and forgets a
 * window that has no other. */
void tg_windows_close_cut(struct tg_control *control, bool without_last_step);

/* A whole run is one window, which a monitoring profile cuts when it stops and never closes. This opens that
 * window, or takes its cut back. */
void tg_windows_resume(struct tg_control *control);

/* The agent calls this to open and close the triggered windows of a program that has no steps. On a
 * monitored rank it switches the GPU's sources instead. `triggered` is false again afterwards. */
void tg_windows_follow_trigger(struct tg_control *control);

/* Makes this process's sources record the events that they hold. */
void tg_windows_deliver(struct tg_control *control);

/* Stops the recording at MPI_Finalize or at the rank's end. The agent ends all open ranges at this time. */
void tg_windows_stop(struct tg_control *control);

#endif
