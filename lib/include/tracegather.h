/* The C API of tracegather. Link with -ltracegather, before the MPI library.
 *
 * Under `tracegather run` these calls join that job's trace. Without it, the first call, or MPI_Init, starts
 * tracing with the settings in the TRACEGATHER_* variables. Any thread may call them. Names are copied. */
#ifndef TRACEGATHER_H
#define TRACEGATHER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

enum tracegather_status {
    TRACEGATHER_OK = 0,
    TRACEGATHER_DEFERRED = 1, /* saved on this node; no gather is running to commit it */
    TRACEGATHER_FAILED = 2    /* tracing is off or has failed */
};

/* Starts the next step, which ends the one before. The first call starts step --first-step.
 * Ignored when --step-range is set. */
void tracegather_step(void);

/* With --capture api, open and close a window. A second start, or a stop with no window, does nothing. */
void tracegather_start(void);
void tracegather_stop(void);

/* Waits until all that has been recorded is committed to the trace. Collective: every rank calls it, in an
 * MPI program from a thread that may call MPI. */
enum tracegather_status tracegather_flush(void);

/* A range on this thread's stack. */
void tracegather_push(const char *name);
void tracegather_pop(void);

/* A range that may overlap others and end on another thread. */
uint64_t tracegather_range_start(const char *name);
void tracegather_range_end(uint64_t range);

/* An instant. */
void tracegather_mark(const char *name);

/* A sample of the named counter. */
void tracegather_counter(const char *name, double value);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
