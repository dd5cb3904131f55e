#include "analysis/verdict/findings.h"

#include <math.h>

#include "analysis/verdict/causes.h"
#include "analysis/verdict/cure.h"
#include "analysis/verdict/lineup.h"

/* Shares of the job's time that a cure must save. */
#define LASTING_GAIN 0.04
#define ONE_OFF_GAIN 0.03
#define ONE_OFF_GAIN_IN_FEW 0.02
#define LONG_STALL_GAIN 0.01 /* for one of a whole period or more */
#define MOVING_GAIN 0.06
#define JITTER_GAIN 0.15
/* A steady delay of this share of a period needs only to cost anything: noise or slack may hide most of it
 * today. */
#define PLAIN_DELAY 0.07
#define ANY_GAIN 0.005

enum {
    FEW_PERIODS = 4
};

struct trial {
    struct tg_stragglers *result;
    const struct tg_blame *blame;
    struct tg_usage usage;
    struct tg_replay replay;
    struct tg_suspects suspects;
    struct tg_map times; /* plus one, by the set that is cured */
};

static double gain_of(struct trial *trial, uint32_t cured)
{
    uint64_t *time = tg_map_add(&trial->times, cured);
    if (*time == 0)
        *time =
            1 + (uint64_t)(cured ? tg_time_when_cured(&trial->replay, &trial->usage, &trial->suspects, cured)
                                 : trial->result->replayed_time);
    return 1 - (double)(*time - 1) / (double)TG_MAX(trial->result->replayed_time, 1);
}

static double gain_if_last(struct trial *trial, uint32_t all, size_t suspect)
{
    return gain_of(trial, all) - gain_of(trial, all & ~(1U << suspect));
}

static double least_gain(const struct trial *trial, const struct tg_suspect *suspect)
{
    const struct tg_periods *periods = &trial->result->periods;
    if (suspect->rhythm == TG_ONE_OFF)
        return suspect->delay >= periods->typical_length ? LONG_STALL_GAIN
               : periods->count > FEW_PERIODS + 1        ? ONE_OFF_GAIN
                                                         : ONE_OFF_GAIN_IN_FEW;
    if (suspect->scope == TG_SCOPE_MOVING)
        return suspect->is_jitter ? JITTER_GAIN : MOVING_GAIN;
    double plain_share = suspect->scope == TG_SCOPE_STAGE ? 2 * PLAIN_DELAY : PLAIN_DELAY;
    bool plain = suspect->rhythm == TG_STEADY && periods->count > FEW_PERIODS + 1 &&
                 (double)suspect->delay >= plain_share * (double)periods->typical_length;
    return plain ? ANY_GAIN : LASTING_GAIN;
}

/* Unannotated time may be a wait that was not recorded, and then is "hidden" by whatever it waited for. */
static uint32_t could_hide(const struct tg_suspects *suspects, size_t hidden)
{
    uint32_t set = 0;
    for (size_t i = 0; i < suspects->count; i++)
        if (suspects->items[hidden].subject != TG_NO_ANNOTATION ||
            suspects->items[i].subject == TG_NO_ANNOTATION)
            set |= 1U << i;
    return set;
}

/* For the same reason, a one-off in unannotated time is no finding where as much of some rank's is unclear.
 */
static bool may_be_a_wait(const struct trial *trial, const struct tg_suspect *suspect)
{
    if (suspect->subject != TG_NO_ANNOTATION || suspect->rhythm != TG_ONE_OFF)
        return false;
    const struct tg_usage *usage = &trial->usage;
    int64_t unclear = 0;
    for (size_t i = usage->first_use[TG_UNMATCHED]; i < usage->first_use[TG_UNMATCHED + 1]; i++)
        for (size_t k = 0; k < suspect->periods.count; k++)
            unclear +=
                usage->uses.items[i].period == suspect->periods.items[k] ? usage->uses.items[i].time : 0;
    return 2 * unclear >= suspect->total;
}

/* One delay can hide another, so a suspect counts if it matters either alone or as the last to be cured. */
static uint32_t convict(struct trial *trial)
{
    uint32_t guilty = 0;
    int64_t largest = 0;
    for (size_t i = 0; i < trial->suspects.count; i++) {
        const struct tg_suspect *suspect = &trial->suspects.items[i];
        /* So few periods do not show the noise. */
        if (trial->result->periods.count <= FEW_PERIODS + 1 && 3 * suspect->total < 2 * largest)
            continue;
        double least = least_gain(trial, suspect);
        if (!may_be_a_wait(trial, suspect) &&
            (gain_of(trial, 1U << i) >= least ||
             gain_if_last(trial, could_hide(&trial->suspects, i), i) >= least)) {
            guilty |= 1U << i;
            largest = TG_MAX(largest, suspect->total);
        }
    }
    return guilty;
}

static bool is_about(const struct tg_suspect *suspect, int rank)
{
    for (size_t i = 0; i < suspect->ranks.count; i++)
        if (suspect->ranks.items[i] == rank)
            return true;
    return suspect->scope == TG_SCOPE_MOVING;
}

/* How well a suspect accounts for a charge. A rank stays late across a collective that does not hold its
 * computation, and across the start of a window, so a steady one has a claim even on other activities. */
static int claim_on(const struct tg_suspect *suspect, const struct tg_charge *charge)
{
    if (!is_about(suspect, charge->rank))
        return 0;
    if (!tg_is_part_of(charge->activity, suspect->subject))
        return suspect->rhythm == TG_STEADY && suspect->scope <= TG_SCOPE_HOST;
    return suspect->scope == TG_SCOPE_STAGE ? 2 : suspect->scope == TG_SCOPE_MOVING ? 3 : 4;
}

/* Each charge goes to the best claim, and among equals to the largest suspect. */
static struct tg_charge charge_of(const struct trial *trial, uint32_t guilty, size_t index)
{
    const struct tg_suspect *suspects = trial->suspects.items;
    struct tg_charge total = {0};
    for (size_t i = 0; i < trial->blame->charges.count; i++) {
        const struct tg_charge *charge = &trial->blame->charges.items[i];
        int claim = claim_on(&suspects[index], charge);
        bool wins = claim > 0;
        for (size_t other = 0; wins && other < trial->suspects.count; other++)
            wins = !(guilty >> other & 1) || claim_on(&suspects[other], charge) + (other < index) <= claim;
        total.cost += wins ? charge->cost : 0;
        total.occasions += wins && claim > 1 ? charge->occasions : 0;
    }
    return total;
}

/* Without steps, a period may hold several rounds, and the delay come in each. */
static int64_t count_occasions(const struct tg_periods *periods, const struct tg_suspect *suspect,
                               int64_t late_arrivals)
{
    int64_t fewest = (int64_t)suspect->periods.count,
            arrivals = late_arrivals / (int64_t)suspect->ranks.count;
    if (suspect->rhythm == TG_ONE_OFF)
        return 1;
    int64_t most = periods->rounds_in_each > 0 ? llround((double)fewest * periods->rounds_in_each) : arrivals;
    return TG_MAX(TG_MAX(TG_MIN(arrivals, most), fewest), 1);
}

static void add_finding(struct trial *trial, uint32_t guilty, size_t index)
{
    const struct tg_suspect *suspect = &trial->suspects.items[index];
    const struct tg_periods *periods = &trial->result->periods;
    struct tg_charge charge = charge_of(trial, guilty, index);
    struct tg_finding finding = {
        .scope = suspect->scope,
        .persistent = suspect->rhythm != TG_ONE_OFF,
        .delay = periods->are_steps || (periods->rounds_in_each == 1 && suspect->rhythm != TG_ONE_OFF)
                     ? suspect->delay
                     : suspect->total / count_occasions(periods, suspect, charge.occasions),
        .cost = llround(charge.cost),
        .gain = fmax(gain_of(trial, 1U << index), 0),
        .gain_if_last = fmax(gain_if_last(trial, guilty, index), 0),
        .least_gain = least_gain(trial, suspect),
    };
    for (size_t i = 0; i < suspect->ranks.count; i++)
        TG_APPEND(finding.ranks, suspect->ranks.items[i]);
    for (size_t i = 0; periods->are_steps && i < suspect->periods.count; i++)
        if (suspect->periods.items[i] > 0)
            TG_APPEND(finding.steps, periods->steps[suspect->periods.items[i]]);
    tg_explain(&finding, suspect, &trial->usage);
    TG_APPEND(trial->result->findings, finding);
}

static int costliest_first(const void *left, const void *right)
{
    const struct tg_finding *a = left, *b = right;
    return a->cost != b->cost ? TG_ORDER(b->cost, a->cost) : TG_ORDER(a->ranks.items[0], b->ranks.items[0]);
}

void tg_pronounce(struct tg_stragglers *result)
{
    TG_SORT(result->findings, costliest_first);
    if (result->findings.count > 0)
        result->verdict =
            result->findings.items->scope <= TG_SCOPE_HOST ? TG_VERDICT_STRAGGLER : TG_VERDICT_IMBALANCE;
}

static bool is_lost_in_clock_error(const struct tg_stragglers *result, const struct tg_blame *blame)
{
    double cost = 0;
    for (size_t i = 0; i < result->findings.count; i++)
        cost += (double)result->findings.items[i].cost;
    return result->findings.count > 0 && cost < blame->within_clock_error / 10 &&
           4 * blame->within_clock_error >= result->gain_of_all * (double)result->wall_time;
}

void tg_finding_free(struct tg_finding *finding)
{
    free(finding->ranks.items);
    free(finding->steps.items);
    free(finding->cause);
}

void tg_judge(struct tg_stragglers *result, const struct tg_stages *stages, const struct tg_blame *blame)
{
    struct trial trial = {result, blame};
    tg_usage_build(&trial.usage, &result->graph, &result->periods, stages);
    tg_find_suspects(&trial.suspects, &trial.usage);
    tg_line_up(&trial.suspects, result->graph.trace);
    tg_replay_prepare(&trial.replay, &result->graph);
    result->wall_time = tg_measured_time(&result->graph);
    result->replayed_time = tg_replay_run(&trial.replay, NULL);

    uint32_t guilty = convict(&trial);
    for (size_t i = 0; i < trial.suspects.count; i++)
        if (guilty >> i & 1)
            add_finding(&trial, guilty, i);
    result->gain_of_all = guilty ? fmax(gain_of(&trial, guilty), 0) : 0;
    tg_pronounce(result);
    if (is_lost_in_clock_error(result, blame))
        result->reason = "the waits are no longer than the bound on the clocks' error";

    for (size_t i = 0; i < trial.suspects.count; i++)
        tg_suspect_free(&trial.suspects.items[i]);
    free(trial.suspects.items);
    free(trial.replay.order);
    tg_map_free(&trial.times);
    tg_usage_free(&trial.usage);
}
