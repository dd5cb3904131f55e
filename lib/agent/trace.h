/* The traces that a rank has recorded for. There is only one, unless profiles name several. */
#ifndef TG_AGENT_TRACE_H
#define TG_AGENT_TRACE_H

#include "core/clock.h"
#include "core/launcher.h"
#include "runtime/control/control.h"

/* Ranks do not start together, so the others count on rank 0 for this long before it has begun a trace. */
#define TG_ROOTS_TIME_TO_BEGIN (5 * TG_SECOND)

struct tg_agent_trace {
    struct tg_launch launch; /* Its `job` is the trace's id. */
    char *path;
    /* Its packets lie between these offsets of the outbox. The present one has no end. */
    uint64_t first, end;
    bool discarded;
};

struct tg_agent_traces {
    struct tg_agent_trace *items;
    size_t count, capacity;
};

static inline bool tg_agent_has_joined(const struct tg_control *control, const struct tg_agent_trace *trace)
{
    return control->agent.joined_inode != 0 && control->agent.joined_trace_id == trace->launch.job;
}

#endif
