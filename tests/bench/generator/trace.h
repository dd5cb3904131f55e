/* Runs a job and writes its trace, in several batches for each rank as the agent does. */
#ifndef TG_BENCH_TRACE_H
#define TG_BENCH_TRACE_H

#include "job.h"

/* Rank r of the job is rank numbers[r] of the trace, and keeps its host, its GPU and its clock. Returns false
 * on failure, with a message. */
bool write_trace(const struct job *job, const int *numbers, const char *path);

#endif
