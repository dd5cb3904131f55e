/* Whether a trace holds all that its job recorded. The file alone cannot tell: ranks may have left parts
 * beside it, or spools on this node, which `merge` would add. */
#ifndef TG_AGENT_RECOVERY_COMPLETENESS_H
#define TG_AGENT_RECOVERY_COMPLETENESS_H

#include "store/trace.h"

struct tg_completeness {
    bool has_spools;   /* Ranks of the job have ended on this node and left their spools. */
    bool is_mergeable; /* There are spools or parts for `merge` to add. */
    bool is_complete;  /* Every rank has ended, and there is nothing to add. */
};

struct tg_completeness tg_check_completeness(const struct tg_trace *trace);

/* Returns a clause that says why the trace is incomplete and what would help. */
const char *tg_why_incomplete(const struct tg_trace *trace, struct tg_completeness completeness);

#endif
