#include "analysis/verdict/main_loop.h"

#include <math.h>

#include "analysis/verdict/parameters.h"

enum {
    MAX_MARKS = 1 << 18, /* over all ranks */
    MIN_INNER = 4,       /* fewer repetitions in an iteration are not worth calling a loop */
    MIN_MARKS = 64,      /* for each */
};

void tg_main_loop_begin(struct tg_main_loop *loop, int world_size)
{
    loop->world_size = world_size;
    loop->ranks = tg_allocate((size_t)world_size, sizeof *loop->ranks);
}

void tg_main_loop_add_rank(struct tg_main_loop *loop, int rank, const struct tg_calls *calls)
{
    loop->ranks[rank].has_calls = calls->each.count > 0;
    tg_find_loops(&loop->ranks[rank].loops, calls, (size_t)TG_MAX(MAX_MARKS / loop->world_size, MIN_MARKS));
}

/* Ranks can differ in whether they count an iteration at either end. */
static const struct tg_loop *loop_with(const struct tg_loops *loops, int64_t iterations)
{
    for (size_t i = 0; i < loops->each.count; i++)
        if (llabs(loops->each.items[i].iterations - iterations) <= tg_count_tolerance(iterations))
            return &loops->each.items[i];
    return NULL;
}

/* Returns how many ranks take a loop of this count for their main one, or -1 if too few have such a loop. */
static int count_votes(const struct tg_main_loop *loop, int64_t iterations)
{
    int ranks = 0, have_it = 0, votes = 0;
    for (const struct tg_rank_loops *rank = loop->ranks; rank < loop->ranks + loop->world_size; rank++) {
        const struct tg_loop *own = loop_with(&rank->loops, iterations);
        ranks += rank->has_calls ? 1 : 0;
        have_it += own ? 1 : 0;
        votes += own && own == &rank->loops.each.items[rank->loops.main] ? 1 : 0;
    }
    return have_it >= tg_default_parameters.explains * ranks ? votes : -1;
}

void tg_main_loop_choose(struct tg_main_loop *loop)
{
    TG_ARRAY(int64_t) counts = {0};
    for (int rank = 0; rank < loop->world_size; rank++)
        for (size_t i = 0; i < loop->ranks[rank].loops.each.count; i++)
            TG_APPEND(counts, loop->ranks[rank].loops.each.items[i].iterations);
    TG_SORT(counts, tg_compare_int64);
    int64_t chosen = 0, outer = 0, inner = 0, last_shared = 0;
    int most_votes = 0;
    for (size_t i = 0; i < counts.count; i++) {
        int64_t count = counts.items[i];
        int votes = i > 0 && count == counts.items[i - 1] ? -1 : count_votes(loop, count);
        if (votes > most_votes) {
            outer = 2 * last_shared <= count ? last_shared : outer;
            most_votes = votes;
            chosen = count;
            inner = 0;
        } else if (votes >= 0 && inner == 0 && count + tg_count_tolerance(count) >= MIN_INNER * chosen) {
            inner = count;
        }
        last_shared = votes >= 0 ? count : last_shared;
    }
    free(counts.items);
    for (int rank = 0; chosen > 0 && rank < loop->world_size; rank++)
        loop->ranks[rank].main = loop_with(&loop->ranks[rank].loops, chosen);
    loop->iterations = chosen;
    loop->outer_iterations = outer;
    loop->inner_iterations = inner;
}

/* Returns when the rank enters and leaves the loop. The time next to the first and the last marker belongs to
 * their iterations, unless it is far longer than any iteration. */
static struct tg_interval times_of(const struct tg_loop *own, struct tg_interval run)
{
    int64_t first = own->marks.items[0], last = TG_LAST(own->marks);
    int64_t head = TG_MAX(first - TG_MAX(own->bounds.first, run.first), 0),
            tail = TG_MAX(TG_MIN(own->bounds.end, run.end) - last, 0);
    if (head / 2 > own->longest_time)
        head = tail / 2 > own->longest_time ? own->usual_time : TG_MAX(own->usual_time - tail, 0);
    if (tail / 2 > own->longest_time)
        tail = TG_MAX(own->usual_time - head, 0);
    return (struct tg_interval){first - head, last + tail};
}

/* Whether the marker both opens the first iteration and closes the last, and so comes once more than those.
 */
static bool has_a_spare_mark(const struct tg_loop *own, struct tg_interval times)
{
    return own->marks.items[0] - times.first + times.end - TG_LAST(own->marks) < own->usual_time / 4;
}

/* Whether the rest of the rank's run can be set-up and wrap-up. Those may be far longer than the loop while
 * one rank works alone. But much work on all ranks, or other loops, may be what the program is for. */
static bool holds_the_work(const struct tg_rank_loops *rank, struct tg_interval times, struct tg_interval run)
{
    const struct tg_parameters *parameters = &tg_default_parameters;
    double length = (double)(times.end - times.first),
           work = (double)(rank->main->other_work + TG_MAX(rank->loops.first_call - run.first, 0)),
           allowed = rank->main->more_calls_follow ? parameters->notable : 0.5;
    return length >= parameters->comparable * work && (double)rank->main->other_loops <= allowed * length &&
           length >= parameters->minor_gain * (double)(run.end - run.first);
}

/* A call that many different parts of a program make also recurs. But the gaps between those calls have no
 * usual length from which the whole would follow. */
static bool has_a_usual_pace(const struct tg_loop *own, struct tg_interval times)
{
    double ratio =
        (double)own->usual_time * (double)own->iterations / (double)TG_MAX(times.end - times.first, 1);
    return ratio >= tg_default_parameters.notable && ratio <= 1 / tg_default_parameters.notable;
}

void tg_main_loop_place(struct tg_main_loop *loop, struct tg_interval run)
{
    TG_ARRAY(int64_t) counts = {0};
    loop->times = (struct tg_interval){run.first, run.first};
    size_t holding = 0;
    for (const struct tg_rank_loops *rank = loop->ranks; rank < loop->ranks + loop->world_size; rank++) {
        if (!rank->main)
            continue;
        struct tg_interval times = times_of(rank->main, run);
        TG_APPEND(counts, rank->main->iterations - (has_a_spare_mark(rank->main, times) ? 1 : 0));
        /* Ranks can drift apart, and the last one decides. */
        loop->times =
            (struct tg_interval){TG_MAX(loop->times.first, times.first), TG_MAX(loop->times.end, times.end)};
        holding += holds_the_work(rank, times, run) && has_a_usual_pace(rank->main, times) ? 1 : 0;
    }
    bool is_main = 2 * holding >= counts.count;
    loop->iterations = is_main ? tg_low_median(counts.items, counts.count) : 0;
    free(counts.items);
    loop->run = run;
}

double tg_iterations_done(const struct tg_main_loop *loop, int rank, int64_t time)
{
    const struct tg_loop *own = loop->ranks[rank].main;
    const int64_t *marks = own->marks.items;
    struct tg_interval times = times_of(own, loop->run);
    if (time < times.first || time > times.end)
        return time < times.first ? -1 : (double)loop->iterations + 1;
    /* The marker ends its iteration, unless most of an iteration follows the last one. */
    bool is_first = marks[0] - times.first < times.end - TG_LAST(own->marks) || has_a_spare_mark(own, times);
    double at_first_mark = is_first ? 0 : 1, done;
    size_t passed = tg_count_up_to(marks, own->marks.count, sizeof *marks, 0, time);
    if (passed == 0) {
        done = at_first_mark * (double)(time - times.first) / (double)(marks[0] - times.first);
    } else if (passed == own->marks.count) {
        done = (double)own->iterations - 1 + at_first_mark +
               (1 - at_first_mark) * (double)(time - marks[passed - 1]) /
                   (double)(times.end - marks[passed - 1] + 1);
    } else {
        int64_t before = (int64_t)(passed - 1) * own->stride,
                between = TG_MIN(own->stride, own->iterations - 1 - before);
        done = at_first_mark + (double)before +
               (double)between * (double)(time - marks[passed - 1]) /
                   (double)(marks[passed] - marks[passed - 1]);
    }
    return fmin(done, (double)loop->iterations);
}

void tg_main_loop_free(struct tg_main_loop *loop)
{
    for (int rank = 0; rank < loop->world_size; rank++)
        tg_loops_free(&loop->ranks[rank].loops);
    free(loop->ranks);
}
