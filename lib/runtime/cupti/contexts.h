/* The program's CUDA contexts and stream captures, and the CUDA calls that the tracer makes itself. */
#ifndef TG_RUNTIME_CUPTI_CONTEXTS_H
#define TG_RUNTIME_CUPTI_CONTEXTS_H

#include "runtime/cupti/library.h"

/* Inside a CUPTI callback the only CUDA calls allowed are the synchronising ones. */
extern _Thread_local bool tg_in_cupti_callback;

void tg_context_created(CUcontext context);
void tg_context_destroyed(CUcontext context);

/* For those that were created before CUPTI could tell of them. */
void tg_adopt_primary_contexts(void);

void tg_capture_begins(void);
void tg_capture_ended(void);
bool tg_is_capturing(void);

/* Waits for all GPU work. False if it could not: that would break a stream capture, a callback cannot reach
 * every context, or the patience ran out. Inside a callback there is no limit. */
bool tg_await_gpus(int64_t timeout);

/* Records the GPUs' names, once, if it can now. */
void tg_name_gpus(void);

/* Whether a CUDA call that began at this time was made by one of the above. */
bool tg_is_own_cuda_call(uint32_t thread, int64_t time);

#endif
