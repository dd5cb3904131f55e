/* The C API of tracegather. Link with -ltracegather, before the MPI library.
 *
 * Under `tracegather run` these calls add to that job's trace. Without it, the first call, or MPI_Init,
 * starts tracing with the settings in the TRACEGATHER_* variables. Any thread may call them. Names are
 * copied. */
#ifndef TRACEGATHER_H
#define TRACEGATHER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

enum tracegather_status {
    TRACEGATHER_OK = 0,
    TRACEGATHER_DEFERRED = 1, /* saved on this node, but not yet committed on all ranks */
    TRACEGATHER_FAILED = 2    /* tracing is off or has failed */
};

/* Starts the next step, which ends the one before. The first call starts step --first-step. The call is
 * ignored when --step-range is set. */
void tracegather_step(void);

/* With --capture api, these open and close a profiling window. A second start, or a stop with no open window,
 * does nothing. */
void tracegather_start(void);
void tracegather_stop(void);

/* Waits until all that has been recorded is committed to the trace. It is collective: every rank must call
 * it, and in an MPI program from a thread that may call MPI. */
enum tracegather_status tracegather_flush(void);

/* These begin and end a range on the calling thread. Such ranges nest. */
void tracegather_push(const char *name);
void tracegather_pop(void);

/* These begin and end a range that may overlap others, and may end on another thread. */
uint64_t tracegather_range_start(const char *name);
void tracegather_range_end(uint64_t range);

/* Records a named instant. */
void tracegather_mark(const char *name);

/* Records a sample of the named counter. */
void tracegather_counter(const char *name, double value);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
