#include "analysis/verdict/sections.h"

#include <malloc.h>
#include <math.h>

#include "analysis/graph/build.h"

/* These are the analysis's peak memory, as measured on jobs that are all kernels or all messages. */
#define BYTES_FOR_AN_EVENT 110.0
#define BYTES_FOR_AN_OPERATION 200.0

enum {
    MARGIN = 2,            /* in periods */
    MIN_OWNED_PERIODS = 6, /* with fewer, most of the reading would be margins */
};

/* Estimates the memory for each period, and adds the sum to `total`. A batch is assumed to be spread evenly
 * over the periods that it overlaps. The caller frees the result. */
static double *weigh_periods(const struct tg_sections *sections, double *total)
{
    const struct tg_trace *trace = sections->trace;
    const struct tg_selection *selection = &sections->selection;
    const struct tg_interval *extents = sections->periods->extents.items;
    size_t count = sections->periods->extents.count;
    double *bytes = tg_allocate(count + 1, sizeof *bytes);
    for (int rank = 0; rank < trace->world_size; rank++) {
        for (size_t i = 0; i < trace->ranks[rank].batch_count && tg_selects_rank(trace, selection, rank);
             i++) {
            const struct tg_batch_row *row = &trace->ranks[rank].batches[i];
            double share = 1;
            if (selection->steps.end != 0)
                share = ((double)TG_MIN(row->last_step, selection->steps.end - 1) -
                         (double)TG_MAX(row->first_step, selection->steps.first) + 1) /
                        ((double)row->last_step - (double)row->first_step + 1);
            if (!(share > 0) || !tg_selects_batch(trace, selection, row))
                continue;
            size_t first = TG_COUNT_UP_TO(extents, count, first,
                                          tg_trace_align(trace, rank, row->first_start + row->shift)),
                   end = TG_COUNT_UP_TO(extents, count, first,
                                        tg_trace_align(trace, rank, row->last_end + row->shift));
            end = TG_MAX(end, 1);
            first = TG_MIN(first, end - 1);
            double own = share * (BYTES_FOR_AN_EVENT * (double)row->count[TG_EVENTS] +
                                  BYTES_FOR_AN_OPERATION * (double)row->count[TG_OPERATIONS]);
            bytes[first] += own / (double)(end - first);
            bytes[end] -= own / (double)(end - first);
            *total += own;
        }
    }
    for (size_t period = 0; period < count; period++)
        bytes[period + 1] += bytes[period];
    return bytes;
}

/* Adds a section that owns the periods from `first` up to `end`. */
static void add_section(struct tg_sections *sections, size_t first, size_t end)
{
    const struct tg_interval *extents = sections->periods->extents.items;
    size_t count = sections->periods->extents.count;
    struct tg_section_bounds bounds = {{INT64_MIN, INT64_MAX}, {INT64_MIN, INT64_MAX}};
    if (first > 0) {
        bounds.owned.first = extents[first].first;
        bounds.loaded.first = tg_periods_before(sections->periods, bounds.owned.first, MARGIN + 1);
    }
    if (end < count)
        bounds.owned.end = extents[end].first;
    if (end + MARGIN < count)
        bounds.loaded.end = extents[end + MARGIN - 1].end + 1;
    TG_APPEND(sections->bounds, bounds);
}

static bool has_communication(const struct tg_periods *periods)
{
    return periods->extents.count > 0 && periods->extents.items->first <= TG_LAST(periods->extents).end;
}

/* A trace without communication has no periods to cut at. The batches of its largest rank stand in. */
static void cut_at_batches(struct tg_sections *sections)
{
    const struct tg_trace *trace = sections->trace;
    int largest = TG_NONE;
    for (int rank = 0; rank < trace->world_size; rank++)
        if (tg_selects_rank(trace, &sections->selection, rank) &&
            (largest == TG_NONE || trace->ranks[rank].batch_count > trace->ranks[largest].batch_count))
            largest = rank;
    TG_ARRAY(int64_t) ends = {0};
    for (size_t i = 0; largest != TG_NONE && i < trace->ranks[largest].batch_count; i++) {
        const struct tg_batch_row *row = &trace->ranks[largest].batches[i];
        if (row->count[TG_EVENTS] > 0)
            TG_APPEND(ends, tg_trace_align(trace, largest, row->last_end + row->shift));
    }
    TG_SORT(ends, tg_compare_int64);
    sections->periods->extents.count = 0;
    for (size_t i = 1; i < ends.count; i++)
        if (ends.items[i] > ends.items[i - 1])
            TG_APPEND(sections->periods->extents, (struct tg_interval){ends.items[i - 1], ends.items[i]});
    free(ends.items);
}

void tg_sections_plan(struct tg_sections *sections, int64_t memory)
{
    sections->survey_count = sections->trace->world_size;
    sections->surveys = tg_allocate((size_t)sections->trace->world_size, sizeof *sections->surveys);
    if (!has_communication(sections->periods))
        cut_at_batches(sections);
    size_t periods = sections->periods->extents.count, first = 0;
    double total = 0, sum = 0, *bytes = periods > 0 ? weigh_periods(sections, &total) : NULL;
    if (bytes && total > (double)memory) {
        double margins = (2 * MARGIN + 1) * total / (double)periods;
        double count =
            fmin(ceil(total / fmax((double)memory - margins, 1)), floor((double)periods / MIN_OWNED_PERIODS));
        for (size_t period = 0; period + 1 < periods && (double)sections->bounds.count + 1 < count;
             period++) {
            sum += bytes[period];
            if (sum + bytes[period + 1] / 2 >= total * ((double)sections->bounds.count + 1) / count) {
                add_section(sections, first, period + 1);
                first = period + 1;
            }
        }
    }
    add_section(sections, first, periods);
    free(bytes);
}

void tg_sections_unload(struct tg_sections *sections)
{
    tg_blame_free(&sections->blame);
    tg_job_graph_free(&sections->graph);
    tg_matching_free(&sections->matching);
    sections->blame = (struct tg_blame){0};
    sections->graph = (struct tg_job_graph){0};
    sections->matching = (struct tg_matching){0};
    sections->is_loaded = false;
}

struct tg_selection tg_section_selection(const struct tg_sections *sections, size_t index)
{
    struct tg_selection selection = sections->selection;
    selection.times = sections->bounds.items[index].loaded;
    return selection;
}

bool tg_sections_load(struct tg_sections *sections, size_t index, struct tg_map *propagated_costs)
{
    if (sections->is_loaded && sections->current == index)
        return true;
    tg_sections_unload(sections);
    /* Without this, each thread's malloc arena keeps memory of the last section that the next may not
     * reuse. */
    malloc_trim(0);
    struct tg_section_bounds bounds = sections->bounds.items[index];
    struct tg_selection selection = tg_section_selection(sections, index);
    sections->matching.counted = bounds.owned;
    sections->graph = (struct tg_job_graph){sections->trace,
                                            &sections->matching,
                                            bounds.owned,
                                            .surveys = sections->surveys,
                                            .controller = &sections->periods->controller,
                                            .names = sections->names,
                                            .folding = sections->folding};
    if (!tg_match_trace(&sections->matching, sections->trace, &selection) ||
        !tg_job_graph_build(&sections->graph, &selection, &sections->team))
        return false;
    tg_periods_assign(sections->periods, &sections->graph);
    tg_blame_waits(&sections->blame, &sections->graph, sections->periods, propagated_costs);
    sections->current = index;
    sections->is_loaded = true;
    return true;
}

size_t tg_section_at(const struct tg_sections *sections, int64_t time)
{
    return TG_COUNT_UP_TO(sections->bounds.items, sections->bounds.count, owned.first, time) - 1;
}

void tg_sections_free(struct tg_sections *sections)
{
    tg_sections_unload(sections);
    free(sections->bounds.items);
    for (int rank = 0; rank < sections->survey_count; rank++)
        tg_stream_survey_free(&sections->surveys[rank]);
    free(sections->surveys);
}
