/* The result of the analysis: which ranks slow the job, where, and what a fix would gain; and what slows all
 * ranks alike. stragglers.h computes it, and docs/stragglers.md tells users what each field means.
 *
 * A finding is a delay that the replay has shown to slow the job. A gain is the share of the run that would
 * be saved. Times are in nanoseconds. A verdict owns its findings, arrays and strings. */
#ifndef TG_ANALYSIS_VERDICT_VERDICT_H
#define TG_ANALYSIS_VERDICT_VERDICT_H

#include "analysis/verdict/candidates.h"
#include "analysis/verdict/explanation.h"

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

/* How a delay is spread over the run. */
enum tg_shape {
    TG_STEADY,
    TG_ONSET,
    TG_RAMP,
    TG_RECURRING,
    TG_ONE_OFF,
};

enum {
    TG_MAX_SHARES = 5
};

/* An activity's share of some larger time. */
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
    struct tg_ranks waiters; /* the ranks that wait for `ranks`, directly or through others */
    enum tg_scope scope;
    struct tg_link link;
    bool is_rebalanced; /* see tg_candidate */

    char *cause;
    enum tg_cause_kind kind;
    struct tg_share shares[TG_MAX_SHARES]; /* the activities that hold the delay, the largest first */
    size_t share_count;
    bool may_be_computing;   /* the time is in operators, in a phase that has those, or in unnamed code */
    bool names_one_activity; /* `cause` names shares[0] alone, not a family such as "layer*" */
    struct tg_explanation why;

    enum tg_run_part part;
    enum tg_shape shape;
    TG_ARRAY(uint32_t) periods; /* the periods that have the delay */
    uint32_t since;             /* the first period of an onset or a ramp; 0 if that precedes the trace */
    uint32_t until; /* the last period of a lasting delay that has ended, or 0; see describe_shape.c */
    uint32_t worst_period;
    int64_t delay; /* the extra time in each affected step or, without steps, on each occasion */
    /* `occasions` is counted only in a trace without steps. `total` is the extra time over the whole run. */
    int64_t occasions, worst_delay, total;
    bool counts_iterations; /* each occasion is one iteration of the main loop */
    int64_t delay_now;      /* the delay at the end of the trace, for an onset or a ramp */
    double now_factor;      /* its share of the time at the end, over its share of the whole run; or 0 */

    /* `cost` is the waiting of other ranks that is charged to this finding. */
    int64_t cost;
    double gain_if_removed, gain_if_balanced;
    bool is_balanced;    /* `gain_if_balanced` is the gain that fits the cause */
    double gain_if_last; /* the gain that fits, once all other findings are fixed */
};

struct tg_findings {
    struct tg_finding *items;
    size_t count, capacity;
};

/* The efficiencies that the POP Centre of Excellence defines. `parallel` is the product of the other
 * three. */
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
    TG_CONTROLLER_BOUND,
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
    TG_FOR_TRANSFERS, /* the awaited rank was itself in a transfer */
    TG_IN_JITTER,
    TG_FOR_NO_KNOWN_REASON,
    TG_WAITING_KIND_COUNT,
};

struct tg_verdict {
    enum tg_verdict_kind kind;
    char *reason;                       /* why the verdict is unknown, and what to do; or NULL */
    char *caveat;                       /* a blind spot that leaves the findings standing; or NULL */
    struct tg_findings findings, minor; /* the greatest gain first */
    double gain_of_all;
    int64_t replayed_length; /* the run's length in a replay with nothing changed */

    struct tg_efficiency efficiency;
    TG_ARRAY(struct tg_bottleneck) bottlenecks; /* the largest first */
    double waiting[TG_WAITING_KIND_COUNT];      /* shares of all ranks' time */
};

static inline double tg_gain_of(const struct tg_finding *finding)
{
    return finding->is_balanced ? finding->gain_if_balanced : finding->gain_if_removed;
}

static inline bool tg_is_lasting(const struct tg_finding *finding)
{
    return (finding->shape != TG_RECURRING && finding->shape != TG_ONE_OFF) || finding->until > 0;
}

/* Whether no range covers the finding's time. */
static inline bool tg_is_unannotated(const struct tg_finding *finding)
{
    return finding->names_one_activity && finding->shares->activity == TG_NO_ANNOTATION;
}

/* Sorts by time, the largest first. Equal times are sorted by name. */
void tg_sort_shares(struct tg_shares *shares, const struct tg_names *names);

void tg_finding_free(struct tg_finding *finding);
void tg_findings_clear(struct tg_findings *findings);
void tg_verdict_free(struct tg_verdict *verdict);

#endif
