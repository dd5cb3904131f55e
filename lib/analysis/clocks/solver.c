/* The constraints form a system of difference constraints, which is solved by Bellman-Ford relaxation. A
 * constraint of n participants costs n steps and not n * n, because only its last entry matters. */
#include "analysis/clocks/solver.h"

#include <string.h>

#define MAX_OFFSET (INT64_MAX / 4)
#define NO_LIMIT INT64_MAX
#define NO_TIME INT64_MAX

/* One pass follows a chain of constraints as far as the chain runs forwards in time, so few are needed. */
#define MAX_PASSES 128

/* Relaxation lowers upper limits. To raise lower limits, it runs on the same constraints with time reversed:
 * times and offsets are negated, and entries and exits are swapped. */
enum direction {
    FORWARDS = 1,
    REVERSED = -1,
};

static int64_t entry_of(const struct tg_participant *participant, enum direction direction)
{
    int64_t time = direction == FORWARDS ? participant->entered : participant->left;
    return time == TG_AWAITED_BY_NOBODY || time == TG_AWAITS_NOBODY ? NO_TIME : direction * time;
}

static int64_t exit_of(const struct tg_participant *participant, enum direction direction)
{
    int64_t time = entry_of(participant, -direction);
    return time == NO_TIME ? NO_TIME : -time;
}

/* Compares each clock's limit with what the other limits allow, and returns by how much the worst is too
 * high. The corrected limits go to `lowered`, which may be `limits` itself, or NULL. */
static int64_t run_pass(const struct tg_constraints *constraints, int64_t slack, enum direction direction,
                        const int64_t *limits, int64_t *lowered)
{
    int64_t worst = 0;
    for (size_t i = 0; i < constraints->ends.count; i++) {
        size_t index = direction == FORWARDS ? i : constraints->ends.count - 1 - i;
        const struct tg_participant *first = tg_constraint_begin(constraints, index);
        const struct tg_participant *end = tg_constraint_end(constraints, index);
        int64_t last_entry = INT64_MIN;
        for (const struct tg_participant *each = first; each < end; each++)
            if (limits[each->clock] != NO_LIMIT && entry_of(each, direction) != NO_TIME)
                last_entry = TG_MAX(last_entry, entry_of(each, direction) - limits[each->clock]);
        if (last_entry == INT64_MIN)
            continue;
        for (const struct tg_participant *each = first; each < end; each++) {
            if (exit_of(each, direction) == NO_TIME)
                continue;
            int64_t limit = exit_of(each, direction) - last_entry + slack;
            limit = TG_MAX(TG_MIN(limit, MAX_OFFSET), -MAX_OFFSET);
            if (limit >= limits[each->clock])
                continue;
            worst = TG_MAX(worst, TG_MIN(limits[each->clock], MAX_OFFSET + 1) - limit);
            if (lowered)
                lowered[each->clock] = limit;
        }
    }
    return worst;
}

/* Returns false if the limits never settle, as when the constraints contradict each other. */
static bool relax(const struct tg_constraints *constraints, int64_t slack, enum direction direction,
                  int64_t *limits)
{
    for (size_t i = 0; i <= TG_MIN(constraints->clock_count, MAX_PASSES); i++)
        if (run_pass(constraints, slack, direction, limits, limits) == 0)
            return true;
    return false;
}

int64_t tg_solver_violation(const struct tg_constraints *constraints, const int64_t *offsets)
{
    int64_t worst = run_pass(constraints, 0, FORWARDS, offsets, NULL);
    return TG_MIN(worst, MAX_OFFSET / 4);
}

/* The search tries no slack first, and then bisects until it is within a sixteenth. */
int64_t tg_solver_min_slack(const struct tg_constraints *constraints, const int64_t *offsets)
{
    int64_t *trial = tg_allocate(constraints->clock_count, sizeof *trial);
    int64_t too_little = -1, enough = tg_solver_violation(constraints, offsets);
    for (int64_t slack = 0; enough - too_little > 1 + enough / 16;
         slack = too_little + (enough - too_little) / 2) {
        memcpy(trial, offsets, constraints->clock_count * sizeof *trial);
        if (relax(constraints, slack, FORWARDS, trial))
            enough = slack;
        else
            too_little = slack;
    }
    free(trial);
    return enough;
}

void tg_solver_bound(const struct tg_constraints *constraints, uint32_t reference,
                     struct tg_offset_range *ranges)
{
    size_t count = constraints->clock_count;
    int64_t *highest = tg_allocate(2 * count, sizeof *highest), *negated_lowest = highest + count;
    for (size_t clock = 0; clock < count; clock++)
        highest[clock] = negated_lowest[clock] = clock == reference ? 0 : NO_LIMIT;
    relax(constraints, constraints->slack, FORWARDS, highest);
    relax(constraints, constraints->slack, REVERSED, negated_lowest);
    for (size_t clock = 0; clock < count; clock++) {
        ranges[clock].lowest = negated_lowest[clock] == NO_LIMIT ? INT64_MIN : -negated_lowest[clock];
        ranges[clock].highest = highest[clock];
    }
    free(highest);
}

/* The result lies halfway between the nearest solution below and the nearest above. The mean of two solutions
 * is a solution too. */
void tg_solver_fit(const struct tg_constraints *constraints, int64_t *offsets)
{
    int64_t *negated = tg_allocate(constraints->clock_count, sizeof *negated);
    for (size_t clock = 0; clock < constraints->clock_count; clock++)
        negated[clock] = -offsets[clock];
    relax(constraints, constraints->slack, FORWARDS, offsets);
    relax(constraints, constraints->slack, REVERSED, negated);
    for (size_t clock = 0; clock < constraints->clock_count; clock++)
        offsets[clock] += (-negated[clock] - offsets[clock]) / 2;
    free(negated);
}
