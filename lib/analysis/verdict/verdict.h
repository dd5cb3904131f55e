/* The answer: which ranks slow the job, where, and what a cure would gain; and what slows all of them.
 * stragglers.h finds it, and docs/stragglers.md tells users what each part means. */
#ifndef TG_ANALYSIS_VERDICT_VERDICT_H
#define TG_ANALYSIS_VERDICT_VERDICT_H

#include "analysis/verdict/candidates.h"

enum tg_verdict_kind {
    TG_VERDICT_NONE,
    TG_VERDICT_STRAGGLER,
    TG_VERDICT_IMBALANCE,
    TG_VERDICT_UNKNOWN,
};

enum tg_cause_kind {
    TG_KIND_UNKNOWN,
    TG_KIND_SLOW_GPU,
    TG_KIND_MORE_WORK,
    TG_KIND_HOST_STALL,
    TG_KIND_SLOW_TRANSFER,
};

/* How a delay lies in time. */
enum tg_shape {
    TG_STEADY,
    TG_ONSET,
    TG_RAMP,
    TG_RECURRING,
    TG_ONE_OFF,
};

enum {
    TG_MAX_PARTS = 5
};

struct tg_share {
    uint32_t activity;
    int64_t time;
};

struct tg_shares {
    struct tg_share *items;
    size_t count, capacity;
};

struct tg_finding {
    struct tg_ranks ranks;
    struct tg_ranks waiters; /* that wait for them, directly or through others */
    enum tg_scope scope;
    struct tg_link link;
    bool is_rebalanced; /* see tg_candidate */

    char *cause;
    enum tg_cause_kind kind;
    struct tg_share parts[TG_MAX_PARTS]; /* of the delay, the largest first */
    size_t part_count;
    bool may_be_computing; /* the time is in operators, or in code that has no name */
    bool names_one_part;   /* the cause is the first part, and not a name for several */

    enum tg_shape shape;
    TG_ARRAY(uint32_t) periods; /* the affected ones */
    uint32_t since; /* the period in which an onset or a ramp begins; 0 if that is not in the trace */
    uint32_t worst_period;
    int64_t delay; /* in each affected step; in a trace without steps, each time it happens */
    int64_t occasions, worst_delay, total;
    int64_t delay_now; /* at the end of an onset or a ramp */
    double now_factor; /* how many times its share of the run it costs then */

    int64_t cost;
    double gain_if_removed, gain_if_balanced;
    bool is_balanced;    /* the second of those is the one that fits */
    double gain_if_last; /* from the cure that fits, once the other findings are cured */
};

struct tg_findings {
    struct tg_finding *items;
    size_t count, capacity;
};

/* The POP metrics, whose product is `parallel`. */
struct tg_efficiency {
    double parallel, load_balance, serialisation, transfer;
    bool is_of_gpus;
};

enum tg_bottleneck_kind {
    TG_INPUT_BOUND,
    TG_SERIALISED,
    TG_TRANSFER_BOUND,
    TG_LAUNCH_BOUND,
    TG_JITTER_BOUND,
};

struct tg_bottleneck {
    enum tg_bottleneck_kind kind;
    uint32_t cause; /* an activity, or TG_NOWHERE */
    double share;
};

/* Where the waiting goes. */
enum tg_waiting_kind {
    TG_FOR_FINDINGS,
    TG_AS_A_MASTER,
    TG_IN_SERIALISATION,
    TG_FOR_TRANSFERS, /* of the ranks that are awaited */
    TG_IN_JITTER,
    TG_FOR_NO_KNOWN_REASON,
    TG_WAITING_KIND_COUNT,
};

struct tg_verdict {
    enum tg_verdict_kind kind;
    char *reason;                       /* for an unknown verdict; it says what to do, too */
    char *caveat;                       /* what the trace is blind to, though there are findings; or NULL */
    struct tg_findings findings, minor; /* the greatest gain first */
    double gain_of_all;
    int64_t replayed_length; /* with nothing changed */

    struct tg_efficiency efficiency;
    TG_ARRAY(struct tg_bottleneck) bottlenecks; /* the largest first */
    double waiting[TG_WAITING_KIND_COUNT];      /* shares of all ranks' time */
};

static inline double tg_gain_of(const struct tg_finding *finding)
{
    return finding->is_balanced ? finding->gain_if_balanced : finding->gain_if_removed;
}

/* Puts the largest first, and equal ones in the order of their names. */
void tg_sort_shares(struct tg_shares *shares, const struct tg_names *names);

void tg_finding_free(struct tg_finding *finding);
void tg_findings_clear(struct tg_findings *findings);
void tg_verdict_free(struct tg_verdict *verdict);

#endif
