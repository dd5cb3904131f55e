#include "analysis/verdict/summed/mechanism.h"

#include <math.h>

#include "analysis/verdict/describe.h"
#include "analysis/verdict/why/mechanism.h"
#include "core/clock.h"

/* A thread's times are spread evenly between two looks, so a delay that is over sooner than this shares them
 * with the steps around it. */
#define MIN_RESOLVED (250 * TG_MILLISECOND)

/* One side's weighted sums. */
struct side {
    double length, work, asleep, running, runnable, blocked, collecting;
};

static void add_cell(struct side *side, const struct tg_activity_table *table, size_t cell, double weight)
{
    const struct tg_summed_cell *sums = &table->sums->cells.items[cell];
    side->length += weight * (double)table->cells.items[cell].length;
    side->work += weight * (double)table->cells.items[cell].work[TG_HOST_WORK];
    side->asleep += weight * (double)sums->asleep;
    side->running += weight * (double)sums->running;
    side->runnable += weight * (double)sums->runnable;
    side->blocked += weight * (double)sums->blocked;
    side->collecting += weight * (double)sums->collecting;
}

static double covered_share(const struct side *side)
{
    return (side->running + side->runnable + side->blocked) / fmax(side->length, 1);
}

static double blocked_time(const struct side *side)
{
    return side->blocked / covered_share(side);
}

/* Returns the states of the work if the thread spins outside it as much as it can. It then waits for a core
 * there as much as in its work. */
static struct tg_state_times work_if_spinning(const struct side *side)
{
    double blocked = fmin(fmax(blocked_time(side) - side->asleep, 0), side->work);
    double awake = (side->work - blocked) / fmax(side->running + side->runnable, 1);
    return (struct tg_state_times){awake * side->running, awake * side->runnable, blocked};
}

/* Returns them if it sleeps for up to this share of its time outside work, and waits for no core there. */
static struct tg_state_times work_if_sleeping(const struct side *side, double share)
{
    double slept = fmax(share * (side->length - side->work), side->asleep),
           blocked = fmin(fmax(blocked_time(side) - slept, 0), side->work),
           runnable = fmin(side->runnable / covered_share(side), side->work - blocked);
    return (struct tg_state_times){side->work - blocked - runnable, runnable, blocked};
}

static struct tg_explanation explain_as(const struct side *sides, struct tg_state_times own,
                                        struct tg_state_times peers)
{
    struct tg_explanation why = {0};
    struct tg_surroundings none = {0};
    double sampled[TG_MECHANISM_COUNT];
    tg_find_mechanism(&why,
                      &(struct tg_side_evidence){sides[0].work, own, .collecting = sides[0].collecting,
                                                 .surroundings = &none},
                      &(struct tg_side_evidence){sides[1].work, peers, .collecting = sides[1].collecting,
                                                 .surroundings = &none},
                      sampled);
    return why;
}

static void use_thread_times(struct tg_explanation *why, const struct side *sides)
{
    /* The peers wait longer, so the late ranks sleep for no larger a share of their waits. */
    double share = fmin(blocked_time(&sides[1]) / fmax(sides[1].length - sides[1].work, 1), 1);
    struct tg_explanation spins = explain_as(sides, work_if_spinning(&sides[0]), work_if_spinning(&sides[1])),
                          sleeps = explain_as(sides, work_if_sleeping(&sides[0], share),
                                              work_if_sleeping(&sides[1], share));
    why->mechanism = spins.mechanism == sleeps.mechanism ? spins.mechanism : TG_NO_MECHANISM;
    why->runnable = fmin(spins.runnable, sleeps.runnable);
    for (int mechanism = 0; mechanism < TG_MECHANISM_COUNT; mechanism++)
        why->shares[mechanism] = fmin(spins.shares[mechanism], sleeps.shares[mechanism]);
}

/* Collections are timed exactly, so they need no thread times. */
static void use_collections(struct tg_explanation *why, const struct side *sides)
{
    struct tg_explanation found =
        explain_as(sides, (struct tg_state_times){sides[0].work}, (struct tg_state_times){sides[1].work});
    why->mechanism = found.mechanism == TG_COLLECTING_GARBAGE ? TG_COLLECTING_GARBAGE : TG_NO_MECHANISM;
    why->shares[TG_COLLECTING_GARBAGE] = found.shares[TG_COLLECTING_GARBAGE];
}

static bool is_resolved(const struct tg_candidate *candidate, const struct tg_activity_table *table,
                        const double *weights)
{
    size_t world_size = (size_t)table->trace->world_size;
    int64_t length = 0, beginnings = 0;
    for (size_t i = 0; i < candidate->extra.count; i++) {
        size_t cell = candidate->extra.items[i].cell;
        length += table->cells.items[cell].length;
        beginnings += cell < world_size || weights[cell - world_size] <= 0 ? 1 : 0;
    }
    return candidate->is_sustained || length >= beginnings * MIN_RESOLVED;
}

/* Readings are kept only in windows. Where those overlap the delay, they tell what crowds the rank. */
static bool read_surroundings(struct tg_delay delay, const struct tg_selection *selection,
                              const struct tg_activity_table *table)
{
    struct tg_explanation *why = &delay.finding->why;
    TG_ARRAY(struct tg_interval) times = {0};
    for (size_t i = 0; i < delay.candidate->extra.count; i++) {
        const struct tg_table_cell *cell = &table->cells.items[delay.candidate->extra.items[i].cell];
        if (tg_rank_of(&table->periods, delay.candidate->extra.items[i].cell) == why->rank)
            TG_APPEND(times, (struct tg_interval){cell->instant, cell->instant + cell->length});
    }
    bool read = tg_read_surroundings(&why->surroundings, table->trace, selection, why->rank, times.items,
                                     times.count);
    free(times.items);
    return read;
}

bool tg_explain_by_sums(struct tg_delay delay, const struct tg_selection *selection,
                        const struct tg_activity_table *table, const struct tg_peers *peers)
{
    const struct tg_parameters *parameters = &tg_default_parameters;
    struct tg_explanation *why = &delay.finding->why;
    double *weights = tg_weigh_cells(delay.candidate, table, peers);
    struct side sides[2] = {0};
    for (size_t cell = 0; cell < table->cells.count; cell++)
        add_cell(&sides[weights[cell] > 0 ? 0 : 1], table, cell, fabs(weights[cell]));
    /* The times are those of all work, so they explain a delay only if it is what sets the ranks apart. */
    double ratio = (sides[0].work - sides[1].work) / (double)delay.candidate->total;
    if (sides[1].length > 0 && ratio >= parameters->most && ratio * parameters->most <= 1) {
        if (fmin(covered_share(&sides[0]), covered_share(&sides[1])) >= parameters->most &&
            is_resolved(delay.candidate, table, weights))
            use_thread_times(why, sides);
        if (why->mechanism == TG_NO_MECHANISM)
            use_collections(why, sides);
    }
    free(weights);
    why->rank = delay.candidate->ranks.items[0];
    if (why->mechanism == TG_CPU_CONTENTION)
        return read_surroundings(delay, selection, table);
    if (tg_is_unannotated(delay.finding))
        why->why_no_function = "step summaries have no stacks";
    return true;
}
