/* Reads one Chrome trace for a caller that stores the events itself, as the agent does with the file of
 * PyTorch's profiler. None of the shared stages runs, so the events have no operations and keep their times.
 */
#ifndef TG_IMPORT_CHROME_STREAM_H
#define TG_IMPORT_CHROME_STREAM_H

#include "import/builder.h"
#include "import/json/scanner.h"

struct tg_chrome_stream {
    const char *path;
    const char *execution_path; /* It is NULL if the trace has no execution trace. */
    const char *scratch_folder;
    struct tg_scan_options options;
    struct tg_batch_sink sink;
};

/* Returns how many events were dropped for their faults, or TG_NONE on failure, after logging why. An
 * execution trace that cannot be read is logged too, but costs only its dependencies. */
int64_t tg_stream_chrome_trace(const struct tg_chrome_stream *stream);

#endif
