/* What the Python package calls, beside the public API. It is no public API itself: tracegather/_library.py
 * mirrors it, and checks TG_BINDING_VERSION. Options are NULL-terminated lists of "--name=value". */
#ifndef TG_RUNTIME_PYTHON_BINDING_H
#define TG_RUNTIME_PYTHON_BINDING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TG_BINDING_VERSION 2

#pragma GCC visibility push(default)

int tracegather_binding_version(void);
const char *tracegather_binding_release(void);

struct tracegather_binding_enumerator {
    const char *enumeration, *name; /* as core/model.h spells them: "tg_event_kind" and "TG_RANGE" */
    int value;
};

/* Returns a static list, which ends with a row that has no name. */
const struct tracegather_binding_enumerator *tracegather_binding_enumerators(void);

/* On import: from now on NVTX, MPI and NCCL are followed, but nothing is recorded without a profile. */
void tracegather_binding_import(void);

/* NULL for good options, otherwise the reason, which lasts until this thread's next call. */
const char *tracegather_binding_check(char *const *options);

/* Puts a profile's options in force. `world_size` is 0 if no framework knows this process's rank.
 * False if tracing is off, or the options are bad. */
bool tracegather_binding_begin(char *const *options, int rank, int world_size, bool may_start_mpi);

struct tracegather_binding_state {
    const char *output;
    int64_t step, closed_windows;
    int32_t rank;
    bool recorded, discrete, traces_gpu;
    bool is_open, closes_with_step, next_step_is_active;
};

/* The calls from here on need a profile that has begun. */
void tracegather_binding_state(struct tracegather_binding_state *state);

/* Makes the next step's number this one. */
void tracegather_binding_rewind(int64_t step);

void tracegather_binding_step(void);

/* The two halves of closing a window (record/windows.h). `may_withdraw` takes back a last step in which
 * nothing was recorded. */
void tracegather_binding_cut(bool pausing);
void tracegather_binding_close(bool may_withdraw);

/* Whether this rank's closed windows are in the trace, after a short wait for them. */
bool tracegather_binding_await_commit(void);

/* The profile has stopped: unless it begins again, the trace lacks nothing of this rank. */
void tracegather_binding_rest(void);

/* For a process that ends without its exit handlers. */
void tracegather_binding_finish(void);

/* A label is a name and then, for each argument, its key, a digit for its tg_arg_type and its value as text.
 * The name, each key and each value end in a zero byte, and an empty key ends the label. */
void tracegather_binding_push(const char *label);
void tracegather_binding_pop(void);
uint64_t tracegather_binding_range_start(const char *label);

struct tracegather_binding_operation {
    int64_t bytes, sequence, request;
    int32_t group, peer, tag; /* each -1 if it is unknown */
    uint8_t kind, phase;
};

/* An event of the past, in the window and step in which it began. */
void tracegather_binding_event(int kind, const char *label, int64_t start, int64_t end, int64_t thread,
                               const struct tracegather_binding_operation *operations, int operation_count);

/* Makes a framework's process group known. Returns its number for operations, or -1. */
int32_t tracegather_binding_group(const char *name, const int *members, int count);

#pragma GCC visibility pop

#endif
