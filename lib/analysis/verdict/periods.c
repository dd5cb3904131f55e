#include "analysis/verdict/periods.h"

#include "analysis/verdict/controller.h"

#define BEFORE_THE_FIRST INT64_MIN /* the number of period 0 */

enum {
    MAX_SAMPLED_COLLECTIVES = 1024 /* per rank; they align its step numbers with the others' */
};

struct step_extent {
    int64_t step;
    struct tg_interval times;
};

struct step_extents {
    TG_ARRAY(struct step_extent) each;
    struct tg_map index; /* from a step to its index in `each`, plus one */
};

struct step_scan {
    struct tg_map
        /* This maps a collective's key to its step, in the numbering of the ranks that have been read. */
        steps_of_collectives;
    struct step_extents all;

    /* The rest describes the rank that is being read. */
    struct step_extents own;
    TG_ARRAY(struct collective {
        uint64_t key;
        int64_t step;
    })
    collectives;
};

static void widen(struct step_extents *extents, int64_t step, struct tg_interval times)
{
    uint64_t *entry = tg_map_add(&extents->index, (uint64_t)step);
    if (*entry == 0)
        *entry = TG_APPEND(extents->each, (struct step_extent){step, times}) + 1;
    struct tg_interval *known = &extents->each.items[*entry - 1].times;
    *known = (struct tg_interval){TG_MIN(known->first, times.first), TG_MAX(known->end, times.end)};
}

static bool see_communication(void *context, const struct tg_item *item)
{
    struct step_scan *scan = context;
    const struct tg_event *event = item->event;
    if (event->operation_count == 0 || event->step == TG_NONE)
        return true;
    widen(&scan->own, event->step, (struct tg_interval){event->start, tg_event_end(event)});
    const struct tg_operation *operation = &item->batch->operations.items[event->first_operation];
    if (scan->collectives.count < MAX_SAMPLED_COLLECTIVES && operation->phase & TG_POSTS &&
        tg_is_numbered_collective(item->batch, operation))
        TG_APPEND(scan->collectives,
                  (struct collective){tg_collective_key(item->batch, operation), event->step});
    return true;
}

/* A barrier ends the task before it and begins the one after it, which may lie in different steps. */
static void see_barriers(struct step_scan *scan, const struct tg_controller *controller, int rank)
{
    for (size_t i = 0; controller->pauses && i < controller->pauses[rank].count; i++) {
        const struct tg_pause *pause = &controller->pauses[rank].items[i];
        const struct tg_task_side *before = &pause->before, *after = &pause->after;
        if (tg_has_task(before) && before->step != TG_NONE)
            widen(&scan->own, before->step, (struct tg_interval){before->time, before->time});
        if (!tg_has_task(after) || after->step == TG_NONE)
            continue;
        widen(&scan->own, after->step, (struct tg_interval){after->time, after->time});
        if (pause->barrier > 0 && scan->collectives.count < MAX_SAMPLED_COLLECTIVES)
            TG_APPEND(scan->collectives, (struct collective){pause->barrier, after->step});
    }
}

/* Adds the current rank's steps to those of all, and returns how far its step numbers are ahead. Ranks that
 * take part in one collective are in the same step, whatever number each gives it. */
static int64_t finish_rank(struct step_scan *scan)
{
    int64_t differences[MAX_SAMPLED_COLLECTIVES];
    size_t count = 0;
    for (size_t i = 0; i < scan->collectives.count; i++) {
        const uint64_t *known = tg_map_find(&scan->steps_of_collectives, scan->collectives.items[i].key);
        if (known)
            differences[count++] = (int64_t)((uint64_t)scan->collectives.items[i].step - *known);
    }
    int64_t offset = tg_median(differences, count);
    for (size_t i = 0; i < scan->collectives.count; i++)
        if (!tg_map_find(&scan->steps_of_collectives, scan->collectives.items[i].key))
            *tg_map_add(&scan->steps_of_collectives, scan->collectives.items[i].key) =
                (uint64_t)scan->collectives.items[i].step - (uint64_t)offset;
    for (size_t i = 0; i < scan->own.each.count; i++)
        widen(&scan->all, (int64_t)((uint64_t)scan->own.each.items[i].step - (uint64_t)offset),
              scan->own.each.items[i].times);
    scan->collectives.count = scan->own.each.count = 0;
    tg_map_clear(&scan->own.index);
    return offset;
}

static bool scan_steps(struct tg_periods *periods, const struct tg_trace *trace,
                       const struct tg_selection *selection)
{
    struct step_scan scan = {0};
    TG_ARRAY(int64_t) offsets = {0};
    bool read = true;
    for (int rank = 0; read && rank < trace->world_size; rank++) {
        read = tg_for_each_event(trace, selection, rank, see_communication, &scan);
        see_barriers(&scan, &periods->controller, rank);
        periods->step_offsets[rank] = finish_rank(&scan);
        if (tg_selects_rank(trace, selection, rank))
            TG_APPEND(offsets, periods->step_offsets[rank]);
    }
    /* The periods get the numbers that most ranks use. */
    int64_t usual = tg_low_median(offsets.items, offsets.count);
    for (int rank = 0; rank < trace->world_size; rank++)
        periods->step_offsets[rank] = (int64_t)((uint64_t)periods->step_offsets[rank] - (uint64_t)usual);
    for (size_t i = 0; i < scan.all.each.count; i++)
        TG_APPEND(periods->extents, scan.all.each.items[i].times);
    free(offsets.items);
    free(scan.collectives.items);
    free(scan.own.each.items);
    free(scan.all.each.items);
    tg_map_free(&scan.own.index);
    tg_map_free(&scan.all.index);
    tg_map_free(&scan.steps_of_collectives);
    return read;
}

/* Steps serve as periods only if all ranks mark them, since a rank without steps could not be compared with
 * the others. */
static bool all_mark_steps(const struct tg_trace *trace, const struct tg_selection *selection)
{
    bool any = false;
    for (int rank = 0; rank < trace->world_size; rank++) {
        bool has_events = false, has_steps = false;
        for (size_t i = 0; tg_selects_rank(trace, selection, rank) && i < trace->ranks[rank].batch_count;
             i++) {
            const struct tg_batch_row *row = &trace->ranks[rank].batches[i];
            if (row->count[TG_EVENTS] == 0 ||
                (selection->windows && !tg_list_contains(selection->windows, row->window)))
                continue;
            has_events = true;
            has_steps |= row->last_step != TG_NONE;
        }
        if (has_events && !has_steps)
            return false;
        any |= has_steps;
    }
    return any;
}

uint32_t tg_period_of_number(struct tg_periods *periods, int64_t number)
{
    uint64_t *entry = tg_map_add(&periods->index, (uint64_t)number);
    if (*entry == 0)
        *entry = TG_APPEND(periods->numbers, number) + 1;
    return (uint32_t)*entry - 1;
}

void tg_periods_begin(struct tg_periods *periods, int world_size, bool are_steps)
{
    *periods = (struct tg_periods){world_size, are_steps};
    periods->step_offsets = tg_allocate((size_t)world_size, sizeof *periods->step_offsets);
    tg_period_of_number(periods, BEFORE_THE_FIRST);
}

bool tg_find_periods(struct tg_periods *periods, const struct tg_trace *trace,
                     const struct tg_selection *selection)
{
    tg_periods_begin(periods, trace->world_size, all_mark_steps(trace, selection));
    struct tg_selection wanted = *selection;
    wanted.without_args = wanted.only_communication = true;
    bool read = !periods->are_steps || (tg_infer_controller(&periods->controller, trace, selection) &&
                                        scan_steps(periods, trace, &wanted));
    /* The selected time may lie wholly before the first step. */
    if (selection->elapsed.end != 0 && periods->extents.count == 0)
        periods->are_steps = false;
    if (read && !periods->are_steps)
        read = tg_find_stretches(&periods->stretches, trace, &wanted);
    for (size_t stretch = 0; stretch < periods->stretches.each.count; stretch++) {
        tg_period_of_number(periods, (int64_t)stretch);
        TG_APPEND(periods->extents, periods->stretches.each.items[stretch].extent);
    }
    TG_SORT(periods->extents, tg_compare_intervals);
    for (size_t i = 1; i < periods->extents.count; i++)
        periods->extents.items[i].end =
            TG_MAX(periods->extents.items[i].end, periods->extents.items[i - 1].end);
    return read;
}

void tg_periods_free(struct tg_periods *periods)
{
    free(periods->numbers.items);
    free(periods->repeats.items);
    free(periods->step_offsets);
    free(periods->extents.items);
    tg_map_free(&periods->index);
    tg_stretches_free(&periods->stretches);
    tg_controller_free(&periods->controller);
}

static uint64_t number_of_step(const struct tg_periods *periods, int rank, int64_t step)
{
    return (uint64_t)step - (uint64_t)periods->step_offsets[rank];
}

uint32_t tg_known_period_at(const struct tg_periods *periods, int rank, int64_t step, int64_t time)
{
    if (!periods->are_steps)
        return 1 + (uint32_t)tg_stretch_at(&periods->stretches, rank, time);
    const uint64_t *entry =
        step == TG_NONE ? NULL : tg_map_find(&periods->index, number_of_step(periods, rank, step));
    return entry ? (uint32_t)*entry - 1 : 0;
}

uint32_t tg_period_at(struct tg_periods *periods, int rank, int64_t step, int64_t time)
{
    if (!periods->are_steps || step == TG_NONE)
        return tg_known_period_at(periods, rank, step, time);
    return tg_period_of_number(periods, (int64_t)number_of_step(periods, rank, step));
}

int64_t tg_periods_before(const struct tg_periods *periods, int64_t time, size_t count)
{
    size_t ended = TG_COUNT_UP_TO(periods->extents.items, periods->extents.count, end, time);
    return ended > count ? periods->extents.items[ended - count].first : INT64_MIN;
}

void tg_periods_assign(struct tg_periods *periods, struct tg_job_graph *graph)
{
    for (size_t index = 0; index < graph->locations.count; index++) {
        const struct tg_location *location = &graph->locations.items[index];
        for (size_t i = 0; i < location->segments.count; i++) {
            struct tg_segment *segment = &location->segments.items[i];
            segment->period =
                tg_period_at(periods, location->rank, graph->steps.items[segment->period], segment->begin);
        }
    }
}

uint32_t *tg_periods_sort(struct tg_periods *periods)
{
    uint32_t *renumbered = tg_allocate(periods->numbers.count, sizeof *renumbered);
    TG_SORT(periods->numbers, tg_compare_int64);
    for (uint32_t period = 0; period < periods->numbers.count; period++) {
        uint64_t *entry = tg_map_add(&periods->index, (uint64_t)periods->numbers.items[period]);
        renumbered[*entry - 1] = period;
        *entry = period + 1;
    }
    return renumbered;
}

uint32_t tg_first_period(const struct tg_periods *periods, const struct tg_job_graph *graph,
                         struct tg_rank_locations of_rank)
{
    uint32_t first = 0;
    for (size_t index = of_rank.first; index < of_rank.end; index++) {
        const struct tg_location *location = &graph->locations.items[index];
        uint32_t period = 0;
        for (size_t i = 0; period == 0 && i < location->segments.count; i++)
            period = location->segments.items[i].period;
        if (first == 0 || (period > 0 && periods->numbers.items[period] < periods->numbers.items[first]))
            first = period;
    }
    return first;
}
