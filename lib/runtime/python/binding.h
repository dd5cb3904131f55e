/* The functions that the Python package calls, beside the public API. They are not public themselves.
 * tracegather/_library.py declares them for ctypes, and checks TG_BINDING_VERSION.
 *
 * Options are NULL-terminated lists of "--name=value". */
#ifndef TG_RUNTIME_PYTHON_BINDING_H
#define TG_RUNTIME_PYTHON_BINDING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TG_BINDING_VERSION 5

#pragma GCC visibility push(default)

int tracegather_binding_version(void);
const char *tracegather_binding_release(void);

struct tracegather_binding_enumerator {
    const char *enumeration, *name; /* They are spelt as in core/model.h, such as "TG_RANGE". */
    int value;
};

/* Returns a static list, which ends with a row that has no name. */
const struct tracegather_binding_enumerator *tracegather_binding_enumerators(void);

/* The package calls this on import. NVTX, MPI and NCCL are followed from then on, but nothing is recorded
 * without a profile. */
void tracegather_binding_import(void);

/* Returns NULL for good options. Otherwise it returns the reason, which lasts until this thread's next
 * call. */
const char *tracegather_binding_check(char *const *options);

/* Puts a profile's options in force. `world_size` is 0 if no framework knows this process's rank. Returns
 * false if tracing is off, or the options are bad. */
bool tracegather_binding_begin(char *const *options, int rank, int world_size);

/* Returns this process's rank if `tracegather run` monitors the job, and otherwise -1. */
int tracegather_binding_monitored_run_rank(void);

/* Returns the path of TG_FILE_ALERTS on a monitored rank 0, and otherwise NULL. The caller must hold the GIL,
 * since the path lasts until any thread's next call. */
const char *tracegather_binding_alerts_path(void);

/* Whether the steps of this process's rank are taken by another process, which is alive. */
bool tracegather_binding_another_process_steps(void);

struct tracegather_binding_state {
    const char *output;
    int64_t step, closed_windows;
    int32_t rank;
    bool recorded, discrete, traces_gpu;
    bool is_open, closes_with_step, next_step_is_active;
    bool is_monitored;
};

/* The calls from here on need a profile that has begun. */
void tracegather_binding_state(struct tracegather_binding_state *state);

/* Turns the source torch on, whatever the options say. */
void tracegather_binding_add_torch_source(void);

/* Gives the next step this number. A current step in which nothing was recorded is taken back. */
void tracegather_binding_rewind(int64_t step);

void tracegather_binding_step(void);

/* These serve a program that takes several steps as one (runtime/control/windows.h). */
int64_t tracegather_binding_choose_step(int64_t first, int64_t count);
void tracegather_binding_skip_step(void);

/* These cut the open window and close it (runtime/control/windows.h). With `may_withdraw`, a last step in
 * which nothing was recorded is taken back. */
void tracegather_binding_cut(bool pausing);
void tracegather_binding_close(bool may_withdraw);

/* A monitoring profile has these in place of windows. `may_withdraw` is as above. */
void tracegather_binding_pause_monitor(bool may_withdraw);
void tracegather_binding_resume_monitor(void);

/* Whether this rank's closed windows are in the trace, after a short wait for them. */
bool tracegather_binding_await_commit(void);

/* Says that the profile has stopped. Unless it starts again, the trace counts this rank as ended. */
void tracegather_binding_rest(void);

/* Finishes the rank, in a process that will end without its exit handlers. */
void tracegather_binding_finish(void);

/* A label is a name and then, for each argument, its key, a digit for its tg_arg_type and its value as text.
 * The name, each key and each value end in a zero byte, and an empty key ends the label. */
void tracegather_binding_push(const char *label);
void tracegather_binding_pop(void);
uint64_t tracegather_binding_range_start(const char *label);
void tracegather_binding_mark(const char *label);

/* Records the package's own work on this thread, in the window and the step in which it began. */
void tracegather_binding_overhead(const char *name, int64_t start, int64_t end);

/* Says whether PyTorch's profiler holds events of the open window, which would die with this process. */
void tracegather_binding_hold(bool holds);

/* Returns where a run of PyTorch's profiler must write a tg_operators_file (runtime/control/spool_format.h).
 * The path lasts until the next call. */
const char *tracegather_binding_operators_path(int64_t id, int file);

/* After a pausing cut, this returns when the last step began if nothing has been recorded in it. Otherwise it
 * returns 0. That step can still be withdrawn after a hand-over, if the run ends where the step begins. */
int64_t tracegather_binding_empty_step_start(void);

/* Gives a run's files to the agent, between the cut and the close. If earlier runs' files have reached
 * --spool-limit, these are dropped. */
struct tg_profiler_run;
void tracegather_binding_hand_over(const struct tg_profiler_run *run);

/* Deletes the files of a run that has failed, and counts it as one dropped event. */
void tracegather_binding_drop_operators(int64_t id);

#pragma GCC visibility pop

#endif
