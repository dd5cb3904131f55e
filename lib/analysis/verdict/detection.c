/* Each activity is examined alone, and so are the sums of all host work and of all GPU work. A single
 * activity shows a delay that the noise of the others would hide, and a sum shows one that is spread over
 * many activities. A delay that both show is kept once. */
#include "analysis/verdict/detection.h"

#include <math.h>
#include <string.h>

#include "analysis/verdict/changes.h"
#include "analysis/verdict/grouping.h"
#include "analysis/verdict/links.h"

enum {
    MAX_CAUSES_APART = 2 /* stalls in more activities than this, on different ranks, are one that moves */
};

struct detector {
    struct tg_candidates *candidates;
    const struct tg_activity_table *table;
    const struct tg_peers *peers;
    const struct tg_parameters *parameters;
    /* This compares how late the ranks were into their windows: the subject TG_BEFORE_WINDOW. */
    struct tg_comparison late_starts;
};

static void compare_all(const struct detector *detector, struct tg_comparison *comparison)
{
    for (size_t index = 0; index < detector->peers->components.count; index++) {
        const struct tg_component *component = &detector->peers->components.items[index];
        for (size_t set = 0; set < component->sets.count; set++)
            if (component->sets.items[set].role != TG_MASTER ||
                (tg_subject_class(comparison->subject) != TG_TRANSFER &&
                 comparison->subject != TG_BEFORE_WINDOW))
                tg_compare_peers(comparison, &component->sets.items[set]);
    }
}

/* Transfer times are erratic even on a healthy network, so a slow transfer counts only if it persists or
 * recurs on particular ranks. The instants at which ranks start their profilers are erratic too, so a late
 * start counts only if it is in most windows, or if the trace has just one step. */
static bool is_meaningful(const struct detector *detector, const struct tg_candidate *candidate)
{
    const struct tg_periods *periods = &detector->table->periods;
    if (tg_subject_class(candidate->subject) == TG_TRANSFER)
        return candidate->part == TG_MAIN_PART && (candidate->is_sustained || candidate->recurs) &&
               !tg_is_diffuse(candidate->scope);
    if (candidate->subject != TG_BEFORE_WINDOW)
        return true;
    return candidate->in_most_periods && (candidate->recurs || periods->numbers.count == 2);
}

static void add_candidates(struct detector *detector, const struct tg_comparison *comparison)
{
    size_t first = detector->candidates->count;
    for (size_t component = 0; component < detector->peers->components.count; component++)
        tg_group_delays(detector->candidates, comparison, detector->peers, component);
    for (size_t i = first; i < detector->candidates->count; i++) {
        struct tg_candidate *candidate = &detector->candidates->items[i];
        candidate->is_discarded |= !is_meaningful(detector, candidate);
        if (!candidate->is_discarded)
            tg_plan_changes(candidate, comparison, &detector->late_starts, detector->peers);
    }
}

static void examine(struct detector *detector, uint32_t subject)
{
    struct tg_comparison comparison = tg_comparison_of(detector->table, detector->parameters, subject);
    compare_all(detector, &comparison);
    if (!detector->table->rounds.loop)
        add_candidates(detector, &comparison);
    for (int part = 0; detector->table->rounds.loop && part < TG_RUN_PART_COUNT; part++) {
        struct tg_comparison in_part = tg_comparison_in(&comparison, part);
        add_candidates(detector, &in_part);
        tg_comparison_free(&in_part);
    }
    tg_comparison_free(&comparison);
}

/* Stages are compared with each other as ranks are with their peers. */
static void examine_stages(struct detector *detector, size_t index, uint32_t subject)
{
    const struct tg_component *component = &detector->peers->components.items[index];
    struct tg_comparison comparison = tg_comparison_of(detector->table, detector->parameters, subject);
    for (size_t set = 0; set < component->sets.count; set++)
        tg_use_median_of_peers(&comparison, &component->sets.items[set]);
    tg_compare_peers(&comparison, &component->all);
    if (detector->table->rounds.loop) {
        struct tg_comparison whole = comparison;
        comparison = tg_comparison_in(&whole, TG_MAIN_PART);
        tg_comparison_free(&whole);
    }
    size_t first = detector->candidates->count;
    tg_group_delays(detector->candidates, &comparison, detector->peers, index);
    for (size_t i = first; i < detector->candidates->count; i++) {
        struct tg_candidate *candidate = &detector->candidates->items[i];
        candidate->scope = TG_SCOPE_STAGE;
        candidate->is_discarded = !candidate->in_most_periods;
        if (candidate->in_most_periods)
            tg_plan_changes(candidate, &comparison, &detector->late_starts, detector->peers);
    }
    tg_comparison_free(&comparison);
}

static void examine_sum(struct detector *detector, uint32_t sum)
{
    examine(detector, sum);
    for (size_t component = 0; component < detector->peers->components.count; component++)
        if (detector->peers->components.items[component].sets.items->role == TG_STAGE)
            examine_stages(detector, component, sum);
}

/* Work and transfers can be compared between ranks, except transfers whose length differs by design. */
static bool is_comparable(const struct tg_activity_table *table, uint32_t activity)
{
    enum tg_time_class time_class = tg_class_of(activity);
    return activity != TG_BEFORE_WINDOW && (tg_is_work_class(time_class) || time_class == TG_TRANSFER) &&
           !tg_map_find(&table->uneven, activity);
}

/* Whether any rank spends enough in the activity for a delay there to be even a minor finding. */
static bool is_large(const struct detector *detector, uint32_t activity)
{
    const struct tg_activity_table *table = detector->table;
    int64_t *totals = tg_allocate((size_t)table->trace->world_size, sizeof *totals);
    bool large = false;
    for (size_t i = table->times.first[activity]; !large && i < table->times.first[activity + 1]; i++) {
        int rank = tg_rank_of(&table->periods, table->times.each.items[i].cell);
        const struct tg_component *component =
            &detector->peers->components.items[detector->peers->component_of[rank]];
        totals[rank] += table->times.each.items[i].time;
        large = (double)totals[rank] >=
                detector->parameters->minor_gain * tg_judged_length(table, component, TG_MAIN_PART);
    }
    free(totals);
    return large;
}

/* How far two candidates coincide. `first` and `second` are the shares of each one's extra time that lie in
 * cells which both have. `common` is 1 if both are spread over the cells in the same proportions. */
struct overlap {
    double first, second, common;
};

static struct overlap overlap_of(const struct tg_candidate *a, const struct tg_candidate *b)
{
    struct overlap overlap = {0};
    for (size_t i = 0, k = 0; i < a->extra.count && k < b->extra.count;) {
        struct tg_time_removed x = a->extra.items[i], y = b->extra.items[k];
        if (x.cell == y.cell) {
            overlap.first += (double)x.time / (double)a->total;
            overlap.second += (double)y.time / (double)b->total;
            overlap.common += fmin((double)x.time / (double)a->total, (double)y.time / (double)b->total);
        }
        if (x.cell <= y.cell)
            i++;
        if (y.cell <= x.cell)
            k++;
    }
    return overlap;
}

/* Whether `single`, a candidate in one activity, shows the same delay as `sum`, a candidate in its sum. */
static bool shows_same_delay(const struct tg_candidate *single, const struct tg_candidate *sum)
{
    if (single->is_discarded || tg_is_sum(single->subject) || !tg_belongs_to(single->subject, sum->subject))
        return false;
    if (tg_is_diffuse(sum->scope) ? single->in_most_periods && !sum->in_most_periods
                                  : tg_is_diffuse(single->scope))
        return false;
    struct overlap overlap = overlap_of(single, sum);
    return fmax(overlap.first, overlap.second) >= 0.5;
}

/* Keeps either a sum's candidate or those of its activities, and marks the latter in `has_sum`. Activities
 * that are delayed in the same cells have one cause, so only the largest of them is considered. If those
 * explain the sum's extra time, they are kept; otherwise the sum is. */
static void choose_sum_or_activities(const struct detector *detector, struct tg_candidate *sum, bool *has_sum)
{
    struct tg_candidates *all = detector->candidates;
    TG_ARRAY(struct tg_candidate *) causes = {0};
    int64_t explained = 0;
    for (size_t i = 0; i < all->count; i++) {
        struct tg_candidate *single = &all->items[i];
        if (!shows_same_delay(single, sum))
            continue;
        has_sum[i] = true;
        for (size_t k = 0; k < causes.count; k++)
            single->is_discarded |= overlap_of(single, causes.items[k]).common >= 0.5;
        if (!single->is_discarded) {
            TG_APPEND(causes, single);
            explained += tg_is_diffuse(sum->scope) ? single->worst_total : single->total;
        }
    }
    sum->is_discarded =
        (double)explained >= detector->parameters->explains *
                                 (double)(tg_is_diffuse(sum->scope) ? sum->worst_total : sum->total) &&
        (!tg_is_diffuse(sum->scope) || causes.count <= MAX_CAUSES_APART);
    for (size_t k = 0; k < causes.count; k++)
        causes.items[k]->is_discarded = !sum->is_discarded;
    /* If one activity is most of the sum, the sum takes over its stronger evidence. */
    if (causes.count > 0 &&
        (double)causes.items[0]->total >= detector->parameters->most * (double)sum->total) {
        sum->is_far_slower |= causes.items[0]->is_far_slower;
        sum->beyond_noise = fmax(sum->beyond_noise, causes.items[0]->beyond_noise *
                                                        (double)causes.items[0]->total / (double)sum->total);
    }
    free(causes.items);
}

static bool is_charged(const struct detector *detector, const struct tg_candidate *candidate)
{
    const struct tg_activity_table *table = detector->table;
    int64_t cost = 0;
    for (size_t i = 0; i < candidate->extra.count; i++) {
        size_t cell = candidate->extra.items[i].cell;
        cost += tg_is_sum(candidate->subject) ? table->cells.items[cell].cost
                                              : tg_row_value(&table->costs, candidate->subject, cell);
    }
    return (double)cost >= detector->parameters->comparable * (double)candidate->worst_total;
}

/* A rank that tests for a message now and then may only be waiting between its tests. Such time is a delay
 * only if other ranks wait for it. */
static bool may_be_polling(const struct detector *detector, const struct tg_candidate *candidate)
{
    int64_t polled = 0;
    for (size_t i = 0; i < candidate->ranks.count; i++)
        polled += detector->table->ranks[candidate->ranks.items[i]].polled;
    return !candidate->is_charged && 2 * polled >= candidate->total;
}

/* Whether a delay in one activity counts although the sum does not show it. The rank makes up for it
 * elsewhere, so the ranks may just divide their work differently. It counts if others wait for it, or if the
 * peers do the same thing in less time. */
static bool stands_alone(const struct tg_candidate *candidate)
{
    return candidate->is_charged || (candidate->peers_are_faster && !tg_is_diffuse(candidate->scope));
}

/* Whether most of the first candidate's extra time lies in the second's periods, or just after them. */
static bool follows(const struct tg_periods *periods, const struct tg_candidate *first,
                    const struct tg_candidate *second)
{
    bool *is_near = tg_allocate(periods->numbers.count + 1, sizeof *is_near);
    for (size_t i = 0; i < second->extra.count; i++) {
        is_near[tg_period_of(periods, second->extra.items[i].cell)] = true;
        is_near[tg_period_of(periods, second->extra.items[i].cell) + 1] = true;
    }
    int64_t near = 0;
    for (size_t i = 0; i < first->extra.count; i++)
        near += is_near[tg_period_of(periods, first->extra.items[i].cell)] ? first->extra.items[i].time : 0;
    free(is_near);
    return 2 * near >= first->total;
}

/* Whether the candidate `wait` is really a wait for the candidate `delay`. A host thread's waits for its GPU
 * and its worker threads are inferred, and one that is missed looks like extra work. Such time holds nobody
 * up and coincides with another rank's delay. It must also show two of three signs: it has no name, it does
 * not recur, and it is as long as that delay. */
static bool is_a_wait_for(const struct detector *detector, const struct tg_candidate *wait,
                          const struct tg_candidate *delay)
{
    if (wait->is_charged || !delay->is_charged || delay->is_discarded || delay->is_jitter ||
        wait->component != delay->component || !detector->table->ranks[wait->ranks.items[0]].has_queues ||
        tg_has_rank(&delay->ranks, wait->ranks.items[0]))
        return false;
    double ratio = (double)wait->worst_total / (double)delay->worst_total;
    bool is_nameless = wait->subject == TG_NO_ANNOTATION, is_as_long = ratio >= detector->parameters->most;
    bool has_signs = wait->recurs ? is_nameless && is_as_long : is_nameless || is_as_long;
    return has_signs && ratio * detector->parameters->most <= 1 &&
           follows(&detector->table->periods, wait, delay);
}

/* A missed wait would vanish with the delay that causes it, so it is added to that delay's changes. */
static void merge_if_a_wait(const struct detector *detector, struct tg_candidate *wait)
{
    struct tg_candidates *all = detector->candidates;
    for (struct tg_candidate *delay = all->items; !wait->is_discarded && delay < all->items + all->count;
         delay++) {
        if (!is_a_wait_for(detector, wait, delay))
            continue;
        for (size_t i = 0; i < wait->removed.count; i++) {
            TG_APPEND(delay->removed, wait->removed.items[i]);
            TG_APPEND(delay->balanced, wait->removed.items[i]);
        }
        wait->is_discarded = true;
    }
}

/* Whether a persistent delay inside the windows explains a late start, which is then not reported. */
static bool is_explained_by_a_delay(const struct tg_candidates *all, const struct tg_candidate *start)
{
    for (size_t i = 0; i < all->count; i++) {
        const struct tg_candidate *other = &all->items[i];
        if (other == start || other->is_discarded || !other->in_most_periods ||
            other->subject == TG_BEFORE_WINDOW)
            continue;
        struct overlap overlap = overlap_of(start, other);
        if (2 * overlap.second * (double)other->total >= (double)start->total)
            return true;
    }
    return false;
}

static int largest_first(const void *left, const void *right, void *names)
{
    const struct tg_candidate *a = left, *b = right;
    if (a->total != b->total)
        return TG_COMPARE(b->total, a->total);
    if (a->ranks.items[0] != b->ranks.items[0])
        return TG_COMPARE(a->ranks.items[0], b->ranks.items[0]);
    if (tg_is_sum(a->subject) || tg_is_sum(b->subject))
        return TG_COMPARE(a->subject, b->subject);
    return strcmp(tg_activity_name(names, a->subject), tg_activity_name(names, b->subject));
}

static void deduplicate(const struct detector *detector)
{
    struct tg_candidates *all = detector->candidates;
    if (all->count == 0)
        return;
    qsort_r(all->items, all->count, sizeof *all->items, largest_first, (void *)&detector->table->names);
    for (size_t i = 0; i < all->count; i++) {
        all->items[i].is_charged = is_charged(detector, &all->items[i]);
        all->items[i].is_discarded |= may_be_polling(detector, &all->items[i]);
        /* The last stretch of the set-up can hold an iteration, and with it a delay of the main loop. */
        all->items[i].is_discarded |= all->items[i].part != TG_MAIN_PART && !all->items[i].is_charged;
    }
    bool *has_sum = tg_allocate(all->count, sizeof *has_sum);
    for (size_t i = 0; i < all->count; i++) {
        struct tg_candidate *sum = &all->items[i];
        if (tg_is_sum(sum->subject) && !sum->is_discarded && !sum->is_jitter && sum->scope != TG_SCOPE_STAGE)
            choose_sum_or_activities(detector, sum, has_sum);
    }
    for (size_t i = 0; i < all->count; i++)
        if (!tg_is_sum(all->items[i].subject) && !has_sum[i] && !all->items[i].is_discarded)
            all->items[i].is_discarded = !stands_alone(&all->items[i]);
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].subject == TG_BEFORE_WINDOW && is_explained_by_a_delay(all, &all->items[i]))
            all->items[i].is_discarded = true;
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].scope == TG_SCOPE_RANKS && all->items[i].subject != TG_BEFORE_WINDOW)
            merge_if_a_wait(detector, &all->items[i]);
    tg_find_links(all, detector->table, detector->parameters);
    size_t kept = 0;
    for (size_t i = 0; i < all->count; i++) {
        if (all->items[i].is_discarded)
            tg_candidate_free(&all->items[i]);
        else
            all->items[kept++] = all->items[i];
    }
    all->count = kept;
    free(has_sum);
}

void tg_find_candidates(struct tg_candidates *candidates, const struct tg_activity_table *table,
                        const struct tg_peers *peers, const struct tg_parameters *parameters)
{
    struct detector detector = {candidates, table, peers, parameters,
                                tg_comparison_of(table, parameters, TG_BEFORE_WINDOW)};
    compare_all(&detector, &detector.late_starts);
    add_candidates(&detector, &detector.late_starts);
    for (uint32_t activity = 0; activity < tg_activity_count(&table->names); activity++)
        if (is_comparable(table, activity) && is_large(&detector, activity))
            examine(&detector, activity);
    examine_sum(&detector, TG_ALL_HOST_WORK);
    examine_sum(&detector, TG_ALL_GPU_WORK);
    deduplicate(&detector);
    tg_comparison_free(&detector.late_starts);
}
