#include "analysis/verdict/controller.h"

#include <math.h>

#include "analysis/verdict/common_starts.h"
#include "analysis/verdict/parameters.h"
#include "core/clock.h"

/* Timers such as poll's count in milliseconds. */
#define TIMER_GRAIN TG_MILLISECOND

struct series {
    int64_t *items;
    size_t count, capacity;
};

/* How much the ranks' starts, and the lengths of their pauses, scatter around the lowest rank's. A rank that
 * starts by itself carries its lateness through the pause, so its starts scatter more. A rank that is started
 * makes up for it in the pause, so its pauses do. */
struct scatters {
    double starts, pauses;
};

/* What the common starts of one kind show. */
struct kind {
    struct series from_last_end, from_step_before; /* the distances of the starts from those */
    struct series spreads;                         /* how far apart the ranks start */
    const struct tg_common_start *previous;
    bool is_irregular;
    struct scatters scatters;
    struct series later, longer; /* one rank's starts and pauses, less the lowest rank's */
};

struct inference {
    const struct tg_parameters *parameters;
    struct tg_common_starts starts;
    TG_ARRAY(struct kind) kinds;
    struct tg_map kind_index;
    struct scatters scatters; /* of all kinds */
};

static struct kind *kind_of(struct inference *inference, const struct tg_common_start *start)
{
    uint64_t *entry = tg_map_add(&inference->kind_index, start->kind);
    if (*entry == 0)
        *entry = TG_APPEND(inference->kinds, (struct kind){0}) + 1;
    return &inference->kinds.items[*entry - 1];
}

static bool is_between_tasks(const struct tg_common_start *start)
{
    return tg_has_task(&start->any->before) && tg_has_task(&start->any->after);
}

/* The first start has no step before it. It is left out of all series, so that they hold the same delays. */
static void measure(struct kind *kind, const struct tg_common_start *start)
{
    const struct tg_common_start *previous = kind->previous;
    kind->previous = start;
    if (!previous)
        return;
    TG_APPEND(kind->from_last_end, start->starts.first - start->last->before.time);
    /* The steps in between may not have been recorded. */
    double steps = fmax((double)start->any->after.step - (double)previous->any->after.step, 1);
    TG_APPEND(kind->from_step_before,
              llround((double)(start->starts.first - previous->starts.first) / steps));
    TG_APPEND(kind->spreads, start->starts.end - start->starts.first);
}

/* Replaces each value by its distance from the median, and returns the mean of those. */
static double scatter(struct series *series)
{
    int64_t median = tg_median(series->items, series->count);
    double sum = 0;
    for (size_t i = 0; i < series->count; i++) {
        series->items[i] = llabs(series->items[i] - median);
        sum += (double)series->items[i];
    }
    return sum / fmax((double)series->count, 1);
}

/* Returns the same without the greatest distance, where there are enough. One stall of a rank would otherwise
 * outweigh all else. */
static double usual_scatter(struct series *series)
{
    double mean = scatter(series), count = (double)series->count;
    if (series->count < TG_MIN_TREND_PERIODS)
        return mean;
    TG_SORT(*series, tg_compare_int64);
    return (mean * count - (double)TG_LAST(*series)) / (count - 1);
}

static int64_t length_of(const struct tg_pause *pause)
{
    return pause->after.time - pause->before.time;
}

static void add_scatters(struct inference *inference, const struct tg_pauses *pauses)
{
    const struct tg_common_starts *starts = &inference->starts;
    for (size_t i = 0, next = 0; i < pauses->count && next < starts->count; i++) {
        const struct tg_pause *own = &pauses->items[i], *lowest = starts->items[next].any;
        if (own->barrier != lowest->barrier)
            continue;
        const struct tg_common_start *start = &starts->items[next++];
        if (!is_between_tasks(start))
            continue;
        struct kind *kind = kind_of(inference, start);
        TG_APPEND(kind->later, own->after.time - lowest->after.time);
        TG_APPEND(kind->longer, length_of(own) - length_of(lowest));
    }
    for (size_t i = 0; i < inference->kinds.count; i++) {
        struct kind *kind = &inference->kinds.items[i];
        /* The clocks' errors are only in the starts. */
        double of_starts = fmax(usual_scatter(&kind->later) - (double)starts->clock_bound, 0),
               of_pauses = usual_scatter(&kind->longer);
        kind->scatters.starts += of_starts;
        kind->scatters.pauses += of_pauses;
        inference->scatters.starts += of_starts;
        inference->scatters.pauses += of_pauses;
        kind->later.count = kind->longer.count = 0;
    }
}

/* Returns whether a timer sets these starts. A controller's own delays are in both distances, and the tasks'
 * only in that from the step before, so that one is then the less steady. */
static bool judge_kind(const struct inference *inference, struct kind *kind)
{
    if (kind->from_last_end.count < TG_MIN_RECURRENCES)
        return false;
    double comparable = inference->parameters->comparable, bound = (double)inference->starts.clock_bound;
    bool is_timed = scatter(&kind->from_step_before) < comparable * (scatter(&kind->from_last_end) - bound);
    /* A timer keeps its beat about as well as it keeps the ranks together. */
    double off_beat = (double)tg_low_median(kind->from_step_before.items, kind->from_step_before.count),
           spread = (double)tg_median(kind->spreads.items, kind->spreads.count);
    kind->is_irregular = off_beat > spread / comparable + bound + TIMER_GRAIN;
    return is_timed;
}

/* Returns false if a timer paces the job, since that takes up whatever time a fix would save. */
static bool drop_other_starts(struct inference *inference, const struct tg_controller *controller)
{
    struct tg_common_starts *starts = &inference->starts;
    for (size_t i = 0; i < starts->count; i++)
        if (is_between_tasks(&starts->items[i]))
            measure(kind_of(inference, &starts->items[i]), &starts->items[i]);
    for (size_t i = 0; i < inference->kinds.count; i++)
        if (judge_kind(inference, &inference->kinds.items[i]))
            return false;
    for (int rank = 0; rank < controller->world_size; rank++)
        add_scatters(inference, &controller->pauses[rank]);
    size_t kept = 0;
    for (size_t i = 0; i < starts->count; i++) {
        struct scatters scatters = kind_of(inference, &starts->items[i])->scatters;
        if (scatters.pauses >= inference->parameters->most * scatters.starts)
            starts->items[kept++] = starts->items[i];
    }
    starts->count = kept;
    return true;
}

static int64_t longest_wait(const struct tg_common_start *start)
{
    return start->last->before.time - start->first->before.time;
}

/* Whether the ranks do something at these times that lie far closer together than the ends of their tasks. */
static bool brings_together(const struct inference *inference, const struct tg_common_start *start,
                            struct tg_interval times)
{
    int64_t bound = inference->starts.clock_bound;
    return times.first != TG_UNSEEN && times.end != INT64_MAX &&
           times.first >= start->last->before.time - bound &&
           (double)(times.end - times.first) <
               inference->parameters->comparable * (double)(longest_wait(start) - bound);
}

/* Whether the starts before and after this one fall on the ticks of one timer. No rank would pause for longer
 * than a tick. */
static bool is_on_a_beat(const struct inference *inference, const struct tg_common_start *start)
{
    const struct tg_common_starts *all = &inference->starts;
    if (start == all->items || start == &TG_LAST(*all))
        return true;
    int64_t time = start->starts.first;
    bool has_next = tg_has_task(&start[1].any->after);
    double before = (double)(time - start[-1].starts.first),
           after = has_next ? (double)(start[1].starts.first - time) : 0,
           slack = (double)(all->clock_bound + TIMER_GRAIN);
    /* The last task has no start after it, so the one before the previous stands in. */
    if (!has_next && start - 1 > all->items)
        after = (double)(start[-1].starts.first - start[-2].starts.first);
    double most_ticks = (before + slack) / (double)TG_MAX(time - start->first->before.time, TIMER_GRAIN);
    for (int64_t ticks = 1; ticks == 1 || (double)ticks <= most_ticks; ticks++)
        if (fabs(remainder(after, before / (double)ticks)) <= slack)
            return true;
    return false;
}

/* Whether something starts the other tasks too, and off any beat. */
static bool is_one_of_many(struct inference *inference, const struct tg_common_start *start)
{
    const struct kind *kind = kind_of(inference, start);
    struct scatters others = {inference->scatters.starts - kind->scatters.starts,
                              inference->scatters.pauses - kind->scatters.pauses};
    if (others.starts > inference->parameters->explains * others.pauses || is_on_a_beat(inference, start))
        return false;
    const struct tg_pause *last = start->last;
    if (last->before.step == last->after.step)
        return true;
    /* Between steps is where a timer would leave its slack, so a pause there takes more evidence. */
    const struct tg_common_start *previous = start - 1;
    if (kind->spreads.count + 1 < TG_MIN_RECURRENCES || !is_between_tasks(previous) ||
        previous->any->after.name != start->any->before.name)
        return false;
    /* That slack would make the pause stand out, but so does stopping a profile between two recordings. */
    double most = inference->parameters->most;
    return others.starts < most * others.pauses || last->before.recording != last->after.recording ||
           most * (double)length_of(last) <= (double)length_of(previous->last);
}

/* Whether a timer would give this start only by coincidence. */
static bool shows_a_controller(struct inference *inference, const struct tg_common_start *start)
{
    const struct tg_pause *last = start->last;
    double prompt = inference->parameters->notable * (double)longest_wait(start);
    if (brings_together(inference, start, start->step_ends) &&
        (double)(last->step_end - last->before.time) <= prompt)
        return true;
    return brings_together(inference, start, start->starts) &&
           ((double)length_of(last) <= prompt || kind_of(inference, start)->is_irregular ||
            is_one_of_many(inference, start));
}

/* Returns whether the ranks wait enough to tell anything, and sets `is_doubtful`. */
static bool weigh_evidence(struct inference *inference, struct tg_controller *controller)
{
    double in_tasks = 0, waited = 0, shown = 0;
    for (size_t i = 0; i < inference->starts.count; i++) {
        const struct tg_common_start *start = &inference->starts.items[i];
        if (!tg_has_task(&start->any->before))
            continue;
        if (i > 0)
            in_tasks += (double)(start->last->before.time - start[-1].starts.first);
        if (!brings_together(inference, start, start->starts) &&
            !brings_together(inference, start, start->step_ends))
            continue;
        waited += (double)longest_wait(start);
        shown += shows_a_controller(inference, start) ? (double)longest_wait(start) : 0;
    }
    const struct tg_parameters *parameters = inference->parameters;
    controller->is_doubtful = 2 * shown < waited;
    return waited > 0 && inference->starts.count >= TG_MIN_RECURRENCES &&
           waited >= (controller->is_doubtful ? parameters->notable : parameters->minor_gain) * in_tasks;
}

/* Makes a barrier of each start, and renumbers the pauses' references to them. */
static void list_barriers(struct tg_controller *controller, const struct tg_common_starts *starts)
{
    struct tg_map renumbered = {0};
    for (size_t i = 0; i < starts->count; i++) {
        const struct tg_common_start *start = &starts->items[i];
        TG_APPEND(controller->barriers,
                  (struct tg_barrier){start->last->before.time, TG_MIN(start->opened, start->starts.first),
                                      start->last_rank});
        *tg_map_add(&renumbered, start->any->barrier) = i + 1;
    }
    for (int rank = 0; rank < controller->world_size; rank++) {
        for (size_t i = 0; i < controller->pauses[rank].count; i++) {
            struct tg_pause *pause = &controller->pauses[rank].items[i];
            const uint64_t *number = tg_map_find(&renumbered, pause->barrier);
            pause->barrier = number ? *number : 0;
        }
    }
    tg_map_free(&renumbered);
}

bool tg_infer_controller(struct tg_controller *controller, const struct tg_trace *trace,
                         const struct tg_selection *selection)
{
    struct inference inference = {&tg_default_parameters};
    bool read = tg_find_common_starts(&inference.starts, controller, trace, selection);
    if (drop_other_starts(&inference, controller) && weigh_evidence(&inference, controller))
        list_barriers(controller, &inference.starts);
    else
        tg_controller_free(controller);
    for (size_t i = 0; i < inference.kinds.count; i++) {
        struct kind *kind = &inference.kinds.items[i];
        free(kind->from_last_end.items);
        free(kind->later.items);
        free(kind->longer.items);
        free(kind->from_step_before.items);
        free(kind->spreads.items);
    }
    free(inference.kinds.items);
    tg_map_free(&inference.kind_index);
    free(inference.starts.items);
    return read;
}
