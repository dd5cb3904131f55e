#include "analysis/clocks/driver.h"

#include <assert.h>

#include "analysis/clocks/solver.h"
#include "core/clock.h"

/* A guess is clear if it is this many times its scatter, over at least this many collectives. */
#define CLEAR_GUESS_FACTOR 10
#define CLEAR_GUESS_COLLECTIVES 4

/* Without guesses, an offset is the median over this many of the interval's last collectives. */
#define LAST_COLLECTIVES 5

/* Each array has one item for each clock. */
struct tg_interval_solution {
    int64_t *times; /* With TG_DRIFT_EVERYWHERE these are on each clock itself, and otherwise on clock 0. */
    int64_t *offsets;
    struct tg_offset_range *ranges;
    int64_t contradiction; /* The constraints needed this much slack to allow any offsets. */
};

struct tg_clock_parameters tg_recorded_clock_parameters(int64_t max_drift_ppm)
{
    return (struct tg_clock_parameters){.min_interval = TG_SECOND / 4,
                                        .max_intervals = 32,
                                        .max_drift_ppm = max_drift_ppm,
                                        .drift_model = TG_DRIFT_EVERYWHERE,
                                        .uses_likely_waits = false,
                                        .absorbs_contradictions = false};
}

const struct tg_clock_parameters tg_imported_clock_parameters = {.min_interval = 2 * TG_SECOND,
                                                                 .max_intervals = 8,
                                                                 .max_drift_ppm = 500,
                                                                 .drift_model = TG_DRIFT_BETWEEN_INTERVALS,
                                                                 .uses_likely_waits = true,
                                                                 .absorbs_contradictions = true};

bool tg_constrains_clocks(const struct tg_clock_parameters *parameters,
                          const struct tg_participation *participation, bool all_overlap)
{
    switch (tg_wait_certainty(participation)) {
    case TG_WAIT_GUARANTEED:
        return true;
    case TG_WAIT_ROOTED:
        return parameters->uses_likely_waits;
    case TG_WAIT_UNEVEN:
        return parameters->uses_likely_waits && all_overlap;
    default:
        return false;
    }
}

static bool is_bounded(struct tg_offset_range range)
{
    return range.lowest != INT64_MIN && range.highest != INT64_MAX;
}

static int64_t clamp(int64_t offset, struct tg_offset_range range)
{
    return TG_MIN(TG_MAX(offset, range.lowest), range.highest);
}

/* The true offset can be anywhere in its range, so the error is the distance to the farther end. */
static int64_t error_in(struct tg_offset_range range, int64_t offset)
{
    if (!is_bounded(range))
        return TG_NONE;
    return TG_MIN(TG_MAX(llabs(range.highest - offset), llabs(offset - range.lowest)), TG_MAX_CLOCK_ERROR);
}

static struct tg_constraints collect(const struct tg_clock_problem *problem, int64_t begin, int64_t end)
{
    struct tg_constraints constraints = {.clock_count = problem->clock_count};
    problem->collect(problem->context, begin, end, &constraints);
    return constraints;
}

/* The latest gaps between a clock's exit from a collective and that of clock 0. */
struct exit_gaps {
    int64_t latest[LAST_COLLECTIVES];
    size_t count;
};

static struct exit_gaps *find_exit_gaps(const struct tg_constraints *constraints)
{
    struct exit_gaps *gaps = tg_allocate(constraints->clock_count, sizeof *gaps);
    for (size_t i = 0; i < constraints->ends.count; i++) {
        const struct tg_participant *first = tg_constraint_begin(constraints, i);
        if (first->clock != 0 || first->left == TG_AWAITS_NOBODY)
            continue;
        for (const struct tg_participant *each = first; each < tg_constraint_end(constraints, i); each++) {
            struct exit_gaps *own = &gaps[each->clock];
            if (each->left != TG_AWAITS_NOBODY)
                own->latest[own->count++ % LAST_COLLECTIVES] = each->left - first->left;
        }
    }
    return gaps;
}

/* Ranks leave a collective at about one instant, so the gap between their exits is about their offset. A
 * clock that shares no collective with clock 0 gets the middle of its range. */
static void choose_by_exits(struct exit_gaps *gaps, size_t clock_count, struct tg_interval_solution *solution)
{
    for (size_t clock = 0; clock < clock_count; clock++) {
        struct tg_offset_range range = solution->ranges[clock];
        size_t count = TG_MIN(gaps[clock].count, LAST_COLLECTIVES);
        if (count > 0)
            solution->offsets[clock] = clamp(tg_median(gaps[clock].latest, count), range);
        else if (is_bounded(range))
            solution->offsets[clock] = range.lowest + (range.highest - range.lowest) / 2;
    }
}

/* A late rank whose clock is behind can seem punctual and violate no constraint. It then leaves every
 * collective early by one amount, which makes a clear guess. */
static bool is_clear(const struct tg_offset_guess *guess)
{
    return guess->collectives >= CLEAR_GUESS_COLLECTIVES &&
           llabs(guess->offset) / CLEAR_GUESS_FACTOR > guess->scatter + TG_GPU_CLOCK_ERROR;
}

/* Clocks are not moved without evidence. A guess counts only if it stands out of its own scatter, and if the
 * clocks fit as they are, only if it is clear. */
static void choose_by_guesses(const struct tg_offset_guess *guesses, const struct tg_constraints *constraints,
                              struct tg_interval_solution *solution)
{
    int64_t *zeros = tg_allocate(constraints->clock_count, sizeof *zeros);
    bool fit_unmoved = tg_solver_violation(constraints, zeros) <= constraints->slack;
    free(zeros);
    for (size_t clock = 0; clock < constraints->clock_count; clock++) {
        const struct tg_offset_guess *guess = &guesses[clock];
        struct tg_offset_range range = solution->ranges[clock];
        bool is_noise = llabs(guess->offset) <= guess->scatter + TG_GPU_CLOCK_ERROR && range.lowest <= 0 &&
                        range.highest >= 0;
        bool stays = is_noise || (fit_unmoved && !is_clear(guess));
        solution->offsets[clock] = clamp(stays ? 0 : guess->offset, range);
    }
    tg_solver_fit(constraints, solution->offsets);
}

/* Dates each clock's estimate at its last constraint, and loosens its other times by the drift until then. */
static void allow_for_drift(struct tg_constraints *constraints, int64_t max_drift_ppm, int64_t *times)
{
    struct tg_participant *participants = constraints->participants.items;
    for (size_t clock = 0; clock < constraints->clock_count; clock++)
        times[clock] = INT64_MIN;
    for (size_t i = 0; i < constraints->participants.count; i++) {
        const struct tg_participant *each = &participants[i];
        int64_t latest = each->left == TG_AWAITS_NOBODY ? each->entered : each->left;
        times[each->clock] = TG_MAX(times[each->clock], latest);
    }
    for (size_t i = 0; i < constraints->participants.count; i++) {
        struct tg_participant *each = &participants[i];
        if (each->clock != 0 && each->entered != TG_AWAITED_BY_NOBODY)
            each->entered -= tg_drift(llabs(times[each->clock] - each->entered), max_drift_ppm);
        if (each->clock != 0 && each->left != TG_AWAITS_NOBODY)
            each->left += tg_drift(llabs(times[each->clock] - each->left), max_drift_ppm);
    }
}

static int64_t find_contradiction(const struct tg_clock_problem *problem,
                                  const struct tg_constraints *constraints)
{
    int64_t *offsets = tg_allocate(problem->clock_count, sizeof *offsets);
    for (size_t clock = 0; problem->guesses && clock < problem->clock_count; clock++)
        offsets[clock] = problem->guesses[clock].offset;
    int64_t slack = tg_solver_min_slack(constraints, offsets);
    free(offsets);
    return slack;
}

/* An empty range shows a contradiction. If clock 0 would have to move from itself, no range can be trusted.
 */
static void discard_contradicted(struct tg_offset_range *ranges, size_t clock_count)
{
    bool is_consistent = ranges[0].lowest == 0 && ranges[0].highest == 0;
    for (size_t clock = 0; clock < clock_count; clock++)
        if (!is_consistent || ranges[clock].lowest > ranges[clock].highest)
            ranges[clock] = (struct tg_offset_range){INT64_MIN, INT64_MAX};
}

static struct tg_interval_solution solve(const struct tg_clock_problem *problem,
                                         const struct tg_clock_parameters *parameters, int64_t begin,
                                         int64_t end)
{
    size_t count = problem->clock_count;
    struct tg_interval_solution solution = {.times = tg_allocate(count, sizeof *solution.times),
                                            .offsets = tg_allocate(count, sizeof *solution.offsets),
                                            .ranges = tg_allocate(count, sizeof *solution.ranges)};
    struct tg_constraints constraints = collect(problem, begin, end);
    const struct tg_offset_guess *guesses = problem->guesses;
    /* The gaps are read before the times are loosened. */
    struct exit_gaps *gaps = guesses ? NULL : find_exit_gaps(&constraints);
    if (parameters->drift_model == TG_DRIFT_EVERYWHERE)
        allow_for_drift(&constraints, parameters->max_drift_ppm, solution.times);
    if (parameters->absorbs_contradictions) {
        solution.contradiction = find_contradiction(problem, &constraints);
        constraints.slack += 2 * solution.contradiction;
    }
    tg_solver_bound(&constraints, 0, solution.ranges);
    if (!parameters->absorbs_contradictions)
        discard_contradicted(solution.ranges, count);
    if (guesses)
        choose_by_guesses(guesses, &constraints, &solution);
    else
        choose_by_exits(gaps, count, &solution);
    if (parameters->drift_model == TG_DRIFT_BETWEEN_INTERVALS)
        for (size_t clock = 0; clock < count; clock++)
            solution.times[clock] = begin / 2 + end / 2;
    free(gaps);
    tg_constraints_free(&constraints);
    return solution;
}

struct tg_clock_fit tg_fit_clocks(const struct tg_clock_problem *problem,
                                  const struct tg_clock_parameters *parameters)
{
    assert(problem->clock_count > 0 && problem->first <= problem->last);
    int64_t duration = problem->last - problem->first;
    int64_t count = TG_MAX(TG_MIN(duration / parameters->min_interval, parameters->max_intervals), 1);
    int64_t length = duration / count + 1;
    struct tg_clock_fit fit = {.interval_count = (size_t)count,
                               .max_drift_ppm = parameters->max_drift_ppm,
                               .intervals = tg_allocate((size_t)count, sizeof *fit.intervals)};
    for (int64_t i = 0; i < count; i++) {
        int64_t begin = problem->first + i * length;
        fit.intervals[i] = solve(problem, parameters, begin, begin + length);
    }
    if (parameters->drift_model == TG_DRIFT_BETWEEN_INTERVALS && count == 1) {
        fit.whole = fit.intervals;
    } else if (parameters->drift_model == TG_DRIFT_BETWEEN_INTERVALS) {
        fit.whole = tg_allocate(1, sizeof *fit.whole);
        *fit.whole = solve(problem, parameters, problem->first, problem->last + 1);
    }
    return fit;
}

static void free_solution(struct tg_interval_solution *solution)
{
    free(solution->times);
    free(solution->offsets);
    free(solution->ranges);
}

void tg_clock_fit_free(struct tg_clock_fit *fit)
{
    if (fit->whole && fit->whole != fit->intervals) {
        free_solution(fit->whole);
        free(fit->whole);
    }
    for (size_t i = 0; i < fit->interval_count; i++)
        free_solution(&fit->intervals[i]);
    free(fit->intervals);
}

struct tg_offset_estimate tg_constant_estimate(const struct tg_clock_fit *fit, uint32_t clock)
{
    assert(fit->whole);
    int64_t offset = fit->whole->offsets[clock];
    return (struct tg_offset_estimate){fit->whole->times[clock] + offset, offset,
                                       clock == 0 ? 0 : error_in(fit->whole->ranges[clock], offset)};
}

struct tg_offset_estimate tg_interval_estimate(const struct tg_clock_fit *fit, size_t interval,
                                               uint32_t clock, int64_t recorded_for)
{
    assert(interval < fit->interval_count);
    const struct tg_interval_solution *own = &fit->intervals[interval], *whole = fit->whole;
    if (!whole)
        return (struct tg_offset_estimate){own->times[clock], own->offsets[clock],
                                           error_in(own->ranges[clock], own->offsets[clock])};
    bool drifts = whole->contradiction > TG_GPU_CLOCK_ERROR;
    int64_t offset = drifts ? own->offsets[clock] : whole->offsets[clock];
    struct tg_offset_estimate estimate = {own->times[clock] + offset, offset, 0};
    if (clock == 0)
        return estimate;
    estimate.error = error_in(own->ranges[clock], offset);
    int64_t by_whole = error_in(whole->ranges[clock], offset);
    if (by_whole > 0)
        by_whole += tg_drift(recorded_for, fit->max_drift_ppm);
    if (by_whole != TG_NONE && (estimate.error == TG_NONE || by_whole < estimate.error))
        estimate.error = by_whole;
    return estimate;
}

int64_t tg_clock_contradiction(const struct tg_clock_problem *problem)
{
    struct tg_constraints constraints = collect(problem, problem->first, problem->last + 1);
    int64_t contradiction = find_contradiction(problem, &constraints);
    tg_constraints_free(&constraints);
    return contradiction;
}
