/* The traces that a rank has recorded for. There is only one, unless profiles name several. */
#ifndef TG_AGENT_TRACE_H
#define TG_AGENT_TRACE_H

#include "core/launcher.h"

struct tg_agent_trace {
    struct tg_launch launch; /* Its `job` is the trace's id. */
    char *path;
    uint64_t first,
        end; /* Its packets lie between these offsets of the outbox. The present one has no end. */
    bool discarded;
};

struct tg_agent_traces {
    struct tg_agent_trace *items;
    size_t count, capacity;
};

#endif
