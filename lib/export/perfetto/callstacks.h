/* Writes a rank's stack samples as Perfetto's PerfSample messages, on a sequence of their own. A callstack, a
 * frame, a mapping and a text are each sent once for a rank, just before their first use.
 *
 * Perfetto counts samples and knows no states. So the stack of a blocked thread gets a root that names its
 * state, and each sample's weight goes into the counter that Perfetto keeps beside the samples. */
#ifndef TG_EXPORT_PERFETTO_CALLSTACKS_H
#define TG_EXPORT_PERFETTO_CALLSTACKS_H

#include "export/perfetto/packets.h"

/* The caller sets `packets` and `frames` in a zeroed struct, and frees it at the end of each rank. */
struct tg_callstacks {
    struct tg_packets *packets;
    const struct tg_frames *frames;
    struct tg_map ids; /* It maps a hash of each thing that has been sent to its id. */
    bool has_begun;
};

/* Writes nothing for a sample that has no stack. */
void tg_write_stack_sample(struct tg_callstacks *callstacks, const struct tg_sample *sample, int64_t time,
                           uint32_t pid, uint32_t tid);

void tg_callstacks_free(struct tg_callstacks *callstacks);

#endif
