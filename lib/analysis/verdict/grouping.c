#include "analysis/verdict/grouping.h"

#include <math.h>

#include "analysis/verdict/statistics.h"
#include "analysis/verdict/turns.h"

enum {
    MIN_DIFFUSE_RANKS = 3,
    MAX_SHARED_RATIO = 16, /* peers with less than 1/16 of the extra time hardly have the activity */
    /* Real noise is correlated in time, so more periods than this do not make a mean more certain. */
    MAX_INDEPENDENT_PERIODS = 16,
};

struct grouper {
    struct tg_candidates *candidates;
    const struct tg_comparison *comparison;
    const struct tg_peers *peers;
    size_t component;
    struct tg_ranks ungrouped; /* the ranks that are in no candidate yet, ascending */
    double min_extra;          /* less extra time than this cannot be even a minor finding */
};

static int64_t delay_in(const struct tg_comparison *comparison, size_t period, int rank)
{
    const struct tg_compared_cell *cell = tg_compared(comparison, period, rank);
    return cell->is_delayed ? cell->excess : 0;
}

/* Whether most of two ranks' extra time falls in the same periods. */
static bool coincide(const struct tg_comparison *comparison, int a, int b)
{
    double shared = 0;
    for (size_t period = 0; period < tg_period_count(comparison); period++)
        shared += fmin((double)delay_in(comparison, period, a) / (double)comparison->ranks[a].extra,
                       (double)delay_in(comparison, period, b) / (double)comparison->ranks[b].extra);
    return shared >= comparison->parameters->most;
}

/* Returns the median of these ranks' delays, each weighted by its own size. */
static double typical_delay(const struct tg_comparison *comparison, const struct tg_ranks *ranks)
{
    struct tg_weighted_values delays = {0};
    for (size_t period = 0; period < tg_period_count(comparison); period++) {
        for (size_t i = 0; i < ranks->count; i++) {
            double delay = (double)delay_in(comparison, period, ranks->items[i]);
            if (delay > 0)
                TG_APPEND(delays, (struct tg_weighted){delay, delay});
        }
    }
    double typical = tg_quantile(&delays, 0.5);
    free(delays.items);
    return typical;
}

/* Returns the excess over the period's mean where that is larger than the excess over the baseline. A few
 * lightly loaded ranks also leave work that could be shared. */
static int64_t excess_over_mean(const struct grouper *grouper, size_t period, int rank, const double *means)
{
    const struct tg_compared_cell *cell = tg_compared(grouper->comparison, period, rank);
    const struct tg_peer_set *set = grouper->peers->set_of[rank];
    if (!cell->is_present || set->role == TG_FARM_WORKERS || set->role == TG_MASTER)
        return set->role == TG_FARM_WORKERS ? cell->excess : 0;
    return TG_MAX(cell->excess,
                  cell->time -
                      llround(means[set - grouper->peers->components.items[grouper->component].sets.items]));
}

static void find_means(const struct grouper *grouper, size_t period, double *means)
{
    const struct tg_component *component = &grouper->peers->components.items[grouper->component];
    for (size_t set = 0; set < component->sets.count; set++) {
        double sum = 0, count = 0;
        for (size_t i = 0; i < component->sets.items[set].ranks.count; i++) {
            const struct tg_compared_cell *cell =
                tg_compared(grouper->comparison, period, component->sets.items[set].ranks.items[i]);
            if (cell->is_present) {
                sum += (double)cell->time;
                count++;
            }
        }
        means[set] = sum / fmax(count, 1);
    }
}

/* Fills in the candidate's `extra` from these ranks' cells, and the fields that follow from it. It takes the
 * delayed cells with at least `min_delay` or, if that is 0, every cell with any excess. */
static void collect_cells(const struct grouper *grouper, struct tg_candidate *candidate,
                          const struct tg_ranks *ranks, double min_delay)
{
    const struct tg_comparison *comparison = grouper->comparison;
    double noise = 0, usual = 0, periods = 0,
           *means =
               tg_allocate(grouper->peers->components.items[grouper->component].sets.count, sizeof *means);
    for (size_t period = candidate->is_jitter ? 1 : 0; period < tg_period_count(comparison); period++) {
        struct tg_compared_cell worst = {0};
        if (candidate->is_jitter)
            find_means(grouper, period, means);
        for (size_t i = 0; i < ranks->count; i++) {
            const struct tg_compared_cell *cell = tg_compared(comparison, period, ranks->items[i]);
            int64_t extra = candidate->is_jitter ? excess_over_mean(grouper, period, ranks->items[i], means)
                                                 : cell->excess;
            /* Stretches differ in length, so a small delay counts if it is large for its stretch. */
            double least = comparison->table->periods.are_steps ? min_delay : fmin(min_delay, cell->work);
            if (extra <= 0 || (min_delay > 0 && (!cell->is_delayed || (double)extra < least)))
                continue;
            TG_APPEND(candidate->extra, (struct tg_time_removed){(uint32_t)(cell - comparison->cells),
                                                                 comparison->subject, extra, extra});
            candidate->total += extra;
            if (extra > worst.excess)
                worst = (struct tg_compared_cell){.excess = extra, .time = cell->time, .noise = cell->noise};
        }
        candidate->worst_total += worst.excess;
        noise += worst.noise;
        usual += (double)(worst.time - worst.excess);
        periods += worst.excess > 0 ? 1 : 0;
    }
    size_t extent = candidate->extra.count == 0
                        ? 0
                        : 1 + tg_period_of(&comparison->table->periods, TG_LAST(candidate->extra).cell) -
                              tg_period_of(&comparison->table->periods, candidate->extra.items[0].cell);
    candidate->is_far_slower = (double)candidate->worst_total >= comparison->parameters->most * usual;
    candidate->recurs = periods >= (candidate->in_most_periods ? 2 : TG_MIN_RECURRENCES);
    candidate->is_sustained =
        candidate->in_most_periods ||
        (periods >= TG_MIN_TREND_PERIODS && periods >= comparison->parameters->explains * (double)extent);
    double error = noise / sqrt(fmax(fmin(periods, MAX_INDEPENDENT_PERIODS), 1));
    candidate->beyond_noise =
        fmax(1 - comparison->parameters->confidence * error / (double)TG_MAX(candidate->worst_total, 1), 0);
    free(means);
}

/* Fills in the candidate's ranks. Of a graded load or of jitter, only ranks with a real share in it are
 * named. */
static void name_ranks(const struct grouper *grouper, struct tg_candidate *candidate,
                       const struct tg_ranks *ranks)
{
    const struct tg_comparison *comparison = grouper->comparison;
    const struct tg_periods *periods = &comparison->table->periods;
    int64_t *totals = tg_allocate((size_t)periods->world_size, sizeof *totals), most = 0;
    double mean_level = 0, top_level = 0;
    for (size_t i = 0; i < candidate->extra.count; i++)
        totals[tg_rank_of(periods, candidate->extra.items[i].cell)] += candidate->extra.items[i].time;
    for (size_t i = 0; i < ranks->count; i++) {
        most = TG_MAX(most, totals[ranks->items[i]]);
        top_level = fmax(top_level, comparison->ranks[ranks->items[i]].level);
        mean_level += comparison->ranks[ranks->items[i]].level / (double)ranks->count;
    }
    for (size_t i = 0; i < ranks->count; i++) {
        int rank = ranks->items[i];
        bool is_named = totals[rank] > 0;
        if (candidate->scope == TG_SCOPE_GRADED)
            is_named = comparison->ranks[rank].level - mean_level >=
                       comparison->parameters->comparable * (top_level - mean_level);
        else if (candidate->is_jitter)
            is_named = (double)totals[rank] >= comparison->parameters->comparable * (double)most;
        if (is_named)
            TG_APPEND(candidate->ranks, rank);
    }
    free(totals);
}

/* Sums the rank's excess over the periods where that is comparable to `size`, and where the rank `slowest`,
 * unless that is TG_NONE, has no delay. The excess need not have passed the noise test, since the delay that
 * it is compared with may only just have passed. */
static double excess_like(const struct tg_comparison *comparison, int rank, int slowest, double size)
{
    double sum = 0, least = comparison->parameters->comparable * size,
           most = size / comparison->parameters->comparable;
    for (size_t period = 0; period < tg_period_count(comparison); period++) {
        double excess = (double)tg_compared(comparison, period, rank)->excess;
        if (excess >= least && excess <= most &&
            (slowest == TG_NONE || (double)delay_in(comparison, period, slowest) < least))
            sum += excess;
    }
    return sum;
}

/* Noise with heavy tails passes the test now and then, on every rank. So as much of the candidate's time as
 * the median other peer has too is put down to noise. */
static void discount_what_others_have(const struct grouper *grouper, struct tg_candidate *candidate)
{
    const struct tg_comparison *comparison = grouper->comparison;
    double size = typical_delay(comparison, &candidate->ranks);
    const struct tg_ranks *peers = &grouper->peers->set_of[candidate->ranks.items[0]]->ranks;
    struct tg_weighted_values others = {0};
    for (size_t i = 0; i < peers->count; i++)
        if (!tg_has_rank(&candidate->ranks, peers->items[i]) &&
            !comparison->ranks[peers->items[i]].in_most_periods)
            TG_APPEND(others,
                      (struct tg_weighted){excess_like(comparison, peers->items[i], TG_NONE, size), 1});
    double share = tg_quantile(&others, 0.5) / (double)candidate->worst_total;
    candidate->beyond_noise = fmax(fmin(candidate->beyond_noise, 1 - share), 0);
    free(others.items);
}

/* Ranks with different roles in the program have different activities. An activity that the peers lack is a
 * delay only if the rank also has more work in total. */
static void compare_with_roles(const struct grouper *grouper, struct tg_candidate *candidate)
{
    const struct tg_comparison *comparison = grouper->comparison;
    int64_t net = 0, usual = 0;
    double surplus = 0;
    for (size_t i = 0; i < candidate->ranks.count; i++)
        net += comparison->ranks[candidate->ranks.items[i]].net;
    for (size_t i = 0; i < candidate->extra.count; i++) {
        struct tg_time_removed extra = candidate->extra.items[i];
        const int64_t *work = comparison->table->cells.items[extra.cell].work;
        usual += comparison->cells[extra.cell].time - extra.time;
        surplus += (double)(work[TG_HOST_WORK] + work[TG_GPU_WORK]) - comparison->cells[extra.cell].work;
    }
    bool peers_have_it = MAX_SHARED_RATIO * usual >= candidate->total;
    candidate->peers_are_faster = peers_have_it && 2 * net >= candidate->total;
    if (candidate->ranks.count == 0 || tg_is_sum(candidate->subject) ||
        candidate->subject == TG_BEFORE_WINDOW ||
        grouper->peers->set_of[candidate->ranks.items[0]]->role == TG_MASTER)
        return;
    if (tg_subject_class(candidate->subject) == TG_TRANSFER)
        candidate->is_discarded = usual == 0;
    else
        candidate->is_discarded =
            !peers_have_it && surplus < comparison->parameters->explains * (double)candidate->total;
}

static void add_candidate(struct grouper *grouper, struct tg_candidate candidate,
                          const struct tg_ranks *ranks)
{
    const struct tg_comparison *comparison = grouper->comparison;
    candidate.subject = comparison->subject;
    candidate.part = comparison->part;
    candidate.component = grouper->component;
    double min_delay = 1;
    if (candidate.is_jitter || candidate.scope == TG_SCOPE_GRADED)
        min_delay = 0;
    else if (!candidate.in_most_periods)
        min_delay = fmax(comparison->parameters->comparable * typical_delay(comparison, ranks), 1);
    collect_cells(grouper, &candidate, ranks, min_delay);
    name_ranks(grouper, &candidate, ranks);
    compare_with_roles(grouper, &candidate);
    /* Jitter can add up along a pipeline, so removing it may save more than the worst rank's extra time. */
    double least =
        candidate.is_jitter
            ? comparison->parameters->jitter_gain / 2 *
                  tg_judged_length(comparison->table, &grouper->peers->components.items[grouper->component],
                                   comparison->part)
            : grouper->min_extra;
    if (candidate.ranks.count == 0 || (double)candidate.worst_total < least) {
        tg_candidate_free(&candidate);
        return;
    }
    if (!tg_is_diffuse(candidate.scope))
        discount_what_others_have(grouper, &candidate);
    TG_APPEND(*grouper->candidates, candidate);
}

/* Returns the ungrouped rank with the most extra time, among those that are delayed in most periods or among
 * the others; or TG_NONE. */
static int find_slowest(const struct grouper *grouper, bool in_most_periods)
{
    const struct tg_compared_rank *ranks = grouper->comparison->ranks;
    int slowest = TG_NONE;
    for (size_t i = 0; i < grouper->ungrouped.count; i++) {
        int rank = grouper->ungrouped.items[i];
        if (ranks[rank].in_most_periods == in_most_periods && ranks[rank].extra > 0 &&
            (slowest == TG_NONE || ranks[rank].extra > ranks[slowest].extra))
            slowest = rank;
    }
    return slowest;
}

/* The load is graded if several ranks are delayed in most periods, and the ranks' usual excesses fill the
 * range from the lowest to the highest without a wide gap. */
static bool is_graded(const struct grouper *grouper)
{
    struct tg_weighted_values levels = {0};
    size_t lasting = 0;
    for (size_t i = 0; i < grouper->ungrouped.count; i++) {
        const struct tg_compared_rank *rank = &grouper->comparison->ranks[grouper->ungrouped.items[i]];
        if (grouper->peers->set_of[grouper->ungrouped.items[i]]->role == TG_MASTER)
            continue;
        TG_APPEND(levels, (struct tg_weighted){rank->level, 1});
        lasting += rank->in_most_periods ? 1 : 0;
    }
    double range = tg_quantile(&levels, 1) - tg_quantile(&levels, 0), gap = 0;
    for (size_t i = 1; i < levels.count; i++)
        gap = fmax(gap, levels.items[i].value - levels.items[i - 1].value);
    free(levels.items);
    /* The more ranks there are, the closer together a graded load puts them. */
    double wide = range * fmin(grouper->comparison->parameters->most, 2 / sqrt((double)levels.count));
    return lasting >= TG_MIN(MIN_DIFFUSE_RANKS, levels.count - 1) &&
           MIN_DIFFUSE_RANKS * lasting >= levels.count && gap < wide;
}

/* A delay moves if several ranks, or all, have a comparable one at other times than the slowest rank. */
static bool moves(const struct grouper *grouper, int slowest)
{
    const struct tg_comparison *comparison = grouper->comparison;
    double comparable = comparison->parameters->comparable;
    double size = typical_delay(comparison, &(struct tg_ranks){&slowest, 1});
    size_t count = 1, needed = TG_MIN(MIN_DIFFUSE_RANKS,
                                      grouper->peers->components.items[grouper->component].all.ranks.count);
    for (size_t i = 0; i < grouper->ungrouped.count && count < needed; i++)
        if (excess_like(comparison, grouper->ungrouped.items[i], slowest, size) >=
            comparable * (double)comparison->ranks[slowest].extra)
            count++;
    return count >= needed;
}

/* Returns the activity of the compared sum in which the rank spends most, or TG_NOWHERE. */
static uint32_t main_activity(const struct tg_comparison *comparison, int rank)
{
    const struct tg_activity_table *table = comparison->table;
    uint32_t found = TG_NOWHERE;
    int64_t longest = 0;
    for (uint32_t activity = 0; tg_is_sum(comparison->subject) && activity < tg_activity_count(&table->names);
         activity++) {
        int64_t time = tg_usage_of(table, rank, activity).exposed;
        if (tg_belongs_to(activity, comparison->subject) && time > longest) {
            found = activity;
            longest = time;
        }
    }
    return found;
}

/* Makes one candidate of the slowest rank and those that have the same delay, at the same times and in
 * similar work. */
static void group_with_slowest(struct grouper *grouper, int slowest)
{
    const struct tg_comparison *comparison = grouper->comparison;
    /* Ranks that are late into the only window need not have a common cause. */
    bool may_be_shared = comparison->subject != TG_BEFORE_WINDOW || tg_period_count(comparison) > 2;
    uint32_t activity = main_activity(comparison, slowest);
    struct tg_ranks together = {0};
    size_t kept = 0;
    for (size_t i = 0; i < grouper->ungrouped.count; i++) {
        int rank = grouper->ungrouped.items[i];
        if (rank == slowest ||
            (may_be_shared && 2 * comparison->ranks[rank].extra >= comparison->ranks[slowest].extra &&
             (activity == TG_NOWHERE || tg_takes_part_in(comparison->table, rank, activity)) &&
             coincide(comparison, slowest, rank)))
            TG_APPEND(together, rank);
        else
            grouper->ungrouped.items[kept++] = rank;
    }
    grouper->ungrouped.count = kept;
    add_candidate(grouper,
                  (struct tg_candidate){.in_most_periods = comparison->ranks[slowest].in_most_periods},
                  &together);
    free(together.items);
}

static bool is_worth_a_candidate(const struct grouper *grouper, int slowest)
{
    return slowest != TG_NONE && (double)grouper->comparison->ranks[slowest].extra >= grouper->min_extra;
}

/* A delay in every other period, or in one of very few, passes for noise. It still does not move if only one
 * rank has a real share in it. */
static void add_jitter(struct grouper *grouper)
{
    size_t count = grouper->candidates->count;
    add_candidate(grouper, (struct tg_candidate){.scope = TG_SCOPE_MOVING, .is_jitter = true},
                  &grouper->ungrouped);
    if (grouper->candidates->count == count || TG_LAST(*grouper->candidates).ranks.count > 1)
        return;
    struct tg_candidate moving = grouper->candidates->items[--grouper->candidates->count];
    add_candidate(grouper, (struct tg_candidate){.scope = TG_SCOPE_RANKS, .is_jitter = true}, &moving.ranks);
    tg_candidate_free(&moving);
}

static bool ranks_take_turns(const struct grouper *grouper)
{
    int slowest = find_slowest(grouper, true);
    slowest = slowest == TG_NONE ? find_slowest(grouper, false) : slowest;
    return slowest != TG_NONE &&
           tg_makes_up_for_it(grouper->comparison, &grouper->peers->set_of[slowest]->ranks, slowest);
}

static void group_ranks(struct grouper *grouper)
{
    for (int slowest; is_worth_a_candidate(grouper, slowest = find_slowest(grouper, true));) {
        if (grouper->comparison->subject != TG_BEFORE_WINDOW && is_graded(grouper)) {
            add_candidate(grouper, (struct tg_candidate){.scope = TG_SCOPE_GRADED, .in_most_periods = true},
                          &grouper->ungrouped);
            grouper->ungrouped.count = 0;
            return;
        }
        group_with_slowest(grouper, slowest);
    }
    /* Many small stalls can add up, so a moving delay counts even if no single rank's share would. */
    for (int slowest; (slowest = find_slowest(grouper, false)) != TG_NONE;) {
        if (moves(grouper, slowest)) {
            add_candidate(grouper, (struct tg_candidate){.scope = TG_SCOPE_MOVING}, &grouper->ungrouped);
            break;
        }
        if (!is_worth_a_candidate(grouper, slowest))
            break;
        group_with_slowest(grouper, slowest);
    }
}

void tg_group_delays(struct tg_candidates *candidates, const struct tg_comparison *comparison,
                     const struct tg_peers *peers, size_t component)
{
    const struct tg_component *own = &peers->components.items[component];
    struct grouper grouper = {candidates, comparison, peers, component,
                              .min_extra =
                                  fmax(comparison->parameters->minor_gain *
                                           tg_judged_length(comparison->table, own, comparison->part),
                                       1)};
    for (size_t i = 0; i < own->all.ranks.count; i++)
        TG_APPEND(grouper.ungrouped, own->all.ranks.items[i]);
    bool has_peers = grouper.ungrouped.count > 1;
    if (has_peers && ranks_take_turns(&grouper))
        add_candidate(&grouper, (struct tg_candidate){.scope = TG_SCOPE_MOVING}, &grouper.ungrouped);
    else if (has_peers)
        group_ranks(&grouper);
    if (has_peers && tg_is_sum(comparison->subject))
        add_jitter(&grouper);
    free(grouper.ungrouped.items);
}
