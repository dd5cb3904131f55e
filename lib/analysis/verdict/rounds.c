#include "analysis/verdict/rounds.h"

#include <math.h>

/* Returns the first iteration in the rank's stretch: -1 in the set-up, and their count in the wrap-up. The
 * ends of a stretch need not be those of an iteration, so it goes where its middle is. */
static int64_t iteration_on(const struct tg_stretches *stretches, size_t stretch, int rank)
{
    const struct tg_main_loop *loop = &stretches->loop;
    const struct tg_stretch_ends *ends = &stretches->ends[rank];
    int64_t begin = stretch > 0 ? ends->items[stretch - 1] : loop->run.first,
            end = stretch < ends->count ? ends->items[stretch] : loop->run.end;
    double all = (double)loop->iterations, middle = tg_iterations_done(loop, rank, begin + (end - begin) / 2);
    if (middle < 0 || middle > all)
        return middle < 0 ? -1 : loop->iterations;
    double first = fmax(tg_iterations_done(loop, rank, begin), 0),
           last = fmin(tg_iterations_done(loop, rank, end), all);
    return TG_MIN(last - first >= 1.5 ? llround(first) : (int64_t)middle, loop->iterations - 1);
}

/* The loop has not begun while any rank is in the set-up, and has not ended while any is in the loop. */
static int64_t iteration_of(const struct tg_stretches *stretches, size_t stretch, int64_t *room)
{
    size_t count = 0;
    for (int rank = 0; rank < stretches->world_size; rank++)
        if (stretches->loop.ranks[rank].main)
            room[count++] = iteration_on(stretches, stretch, rank);
    int64_t median = tg_low_median(room, count), all = stretches->loop.iterations;
    return room[0] < 0 || room[0] == all ? room[0] : TG_MIN(median, all - 1);
}

static void follow_iterations(struct tg_rounds *rounds, const struct tg_stretches *stretches)
{
    int64_t *room = tg_allocate((size_t)stretches->world_size, sizeof *room),
            all = stretches->loop.iterations;
    for (uint32_t period = 1; period <= stretches->each.count; period++) {
        int64_t iteration = iteration_of(stretches, period - 1, room);
        if (iteration == all)
            break;
        if (rounds->each.count > 0 && iteration <= TG_LAST(rounds->each).number) {
            TG_LAST(rounds->each).end = period + 1;
        } else if (iteration >= 0) {
            if (rounds->each.count > 0)
                TG_LAST(rounds->each).repeats = iteration - TG_LAST(rounds->each).number;
            TG_APPEND(rounds->each, (struct tg_round){period, period + 1, iteration, 1});
        }
    }
    /* The last iteration may have gone to the wrap-up, with the stretch that holds both. */
    if (rounds->each.count > 0 && all - TG_LAST(rounds->each).number > 2)
        TG_LAST(rounds->each).repeats = all - TG_LAST(rounds->each).number;
    free(room);
}

/* A delay in the set-up or the wrap-up must not be longer than that part, so the loop's times are kept within
 * its rounds, apart from the iterations that lie in no round. */
static void fit_times(struct tg_stretches *stretches, const struct tg_rounds *rounds)
{
    struct tg_main_loop *loop = &stretches->loop;
    const struct tg_round *first = rounds->each.items, *last = &TG_LAST(rounds->each);
    int64_t mean = (loop->times.end - loop->times.first) / loop->iterations;
    if (first->first > 1)
        loop->times.first = TG_MAX(loop->times.first, stretches->each.items[first->first - 1].extent.first -
                                                          first->number * mean);
    if (last->end <= stretches->each.count)
        loop->times.end =
            TG_MIN(loop->times.end, stretches->each.items[last->end - 2].extent.end +
                                        (loop->iterations - last->number - last->repeats) * mean);
}

static int64_t repeats_in(const struct tg_periods *periods, uint32_t period)
{
    if (periods->repeats.count > 0)
        return periods->repeats.items[period];
    return periods->are_steps ? 1 : TG_MAX(periods->stretches.each.items[period - 1].repeats, 1);
}

void tg_find_rounds(struct tg_rounds *rounds, struct tg_periods *periods, struct tg_interval run)
{
    struct tg_stretches *stretches = &periods->stretches;
    int64_t count = (int64_t)periods->numbers.count;
    if (stretches->loop.iterations > 0)
        tg_main_loop_place(&stretches->loop, run);
    if (stretches->loop.iterations > 0)
        follow_iterations(rounds, stretches);
    if (rounds->each.count > 0) {
        fit_times(stretches, rounds);
        rounds->loop = &stretches->loop;
        rounds->parts[TG_SET_UP] = (struct tg_interval){1, rounds->each.items[0].first};
        rounds->parts[TG_MAIN_PART] =
            (struct tg_interval){rounds->each.items[0].first, TG_LAST(rounds->each).end};
        rounds->parts[TG_WRAP_UP] = (struct tg_interval){TG_LAST(rounds->each).end, count};
        return;
    }
    rounds->parts[TG_MAIN_PART] = (struct tg_interval){0, count};
    rounds->are_summaries = periods->repeats.count > 0;
    for (uint32_t period = 1; period < count; period++)
        TG_APPEND(rounds->each, (struct tg_round){period, period + 1, periods->numbers.items[period],
                                                  repeats_in(periods, period)});
}

static int by_period(const void *period, const void *round)
{
    size_t wanted = *(const size_t *)period;
    const struct tg_round *own = round;
    if (wanted < own->first)
        return -1;
    return wanted < own->end ? 0 : 1;
}

const struct tg_round *tg_round_of(const struct tg_rounds *rounds, size_t period)
{
    return rounds->each.count == 0 ? NULL
                                   : bsearch(&period, rounds->each.items, rounds->each.count,
                                             sizeof *rounds->each.items, by_period);
}

double tg_judged_share(const struct tg_rounds *rounds, enum tg_run_part part)
{
    const struct tg_main_loop *loop = rounds->loop;
    if (!loop || part != TG_MAIN_PART)
        return 1;
    return (double)TG_MAX(loop->times.end - loop->times.first, 1) /
           (double)TG_MAX(loop->run.end - loop->run.first, 1);
}
