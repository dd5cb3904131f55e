#include "analysis/verdict/sections.h"

#include <math.h>

/* What the analysis holds at its peak, as measured on a job that is all kernels or all messages. */
#define BYTES_FOR_AN_EVENT 110.0
#define BYTES_FOR_AN_OPERATION 200.0

enum {
    BINS = 1 << 16,
    /* Fewer would not show the noise. */
    FEWEST_STEPS = 6,
};

/* A batch's bytes, taken to be spread evenly from `first` to `last`. */
struct load {
    int64_t first, last;
    double bytes;
};

struct loads {
    TG_ARRAY(struct load) each;
    int64_t first, last;
    double bytes;
};

static void add_load(struct loads *loads, int64_t first, int64_t last, double bytes)
{
    if (first > last)
        return;
    loads->first = loads->each.count > 0 ? TG_MIN(loads->first, first) : first;
    loads->last = loads->each.count > 0 ? TG_MAX(loads->last, last) : last;
    loads->bytes += bytes;
    TG_APPEND(loads->each, (struct load){first, last, bytes});
}

static void weigh_batch(const struct tg_trace *trace, const struct tg_selection *selection,
                        const struct tg_batch_row *row, struct loads *by_step, struct loads *by_time)
{
    bool all_steps = selection->steps.end == 0;
    int64_t first = all_steps ? row->first_step : TG_MAX(row->first_step, selection->steps.first),
            last = all_steps ? row->last_step : TG_MIN(row->last_step, selection->steps.end - 1);
    if (row->count[TG_EVENTS] == 0 || first > last ||
        (selection->windows && !tg_list_contains(selection->windows, row->window)))
        return;
    double bytes = BYTES_FOR_AN_EVENT * (double)row->count[TG_EVENTS] +
                   BYTES_FOR_AN_OPERATION * (double)row->count[TG_OPERATIONS];
    bytes *= ((double)last - (double)first + 1) / ((double)row->last_step - (double)row->first_step + 1);
    add_load(by_step, TG_MAX(first, 0), TG_MIN(last, INT64_MAX - 1), bytes);
    add_load(by_time, tg_trace_align(trace, row->rank, row->first_start + row->shift),
             TG_MIN(tg_trace_align(trace, row->rank, row->last_end + row->shift), INT64_MAX - 1), bytes);
}

static size_t bin_of(const struct loads *loads, uint64_t width, int64_t place)
{
    return ((uint64_t)place - (uint64_t)loads->first) / width;
}

/* Returns each bin's bytes, and counts those that have any. */
static double *fill_bins(const struct loads *loads, uint64_t width, size_t *occupied)
{
    double *bins = tg_allocate(BINS + 1, sizeof *bins);
    int64_t *batches = tg_allocate(BINS + 1, sizeof *batches);
    for (const struct load *load = loads->each.items; load < loads->each.items + loads->each.count; load++) {
        size_t first = bin_of(loads, width, load->first), end = bin_of(loads, width, load->last) + 1;
        bins[first] += load->bytes / (double)(end - first);
        bins[end] -= load->bytes / (double)(end - first);
        batches[first]++;
        batches[end]--;
    }
    for (size_t bin = 0; bin < BINS; bin++) {
        *occupied += batches[bin] > 0;
        bins[bin + 1] += bins[bin];
        batches[bin + 1] += batches[bin];
    }
    free(batches);
    return bins;
}

static void add_section(struct tg_sections *sections, struct tg_selection selection, struct tg_interval part)
{
    *(sections->are_steps ? &selection.steps : &selection.times) = part;
    TG_APPEND(sections->selections, selection);
}

static void cut_evenly(struct tg_sections *sections, const struct tg_selection *selection,
                       const struct loads *loads, double count)
{
    uint64_t width = ((uint64_t)loads->last - (uint64_t)loads->first) / BINS + 1;
    size_t occupied = 0;
    double *bins = fill_bins(loads, width, &occupied), sum = 0;
    if (sections->are_steps)
        count = fmin(count, floor((double)occupied * (double)width / FEWEST_STEPS));
    int64_t first = loads->first;
    for (size_t bin = 0; bin < bin_of(loads, width, loads->last); bin++) {
        double made = (double)sections->selections.count;
        int64_t end = (int64_t)((uint64_t)loads->first + (bin + 1) * width);
        sum += bins[bin];
        /* An interval that ends at 0 would select everything. */
        if (made + 1 < count && sum + bins[bin + 1] / 2 >= loads->bytes * (made + 1) / count && end != 0) {
            add_section(sections, *selection, (struct tg_interval){first, end});
            first = end;
        }
    }
    if (sections->selections.count > 0)
        add_section(sections, *selection, (struct tg_interval){first, TG_MAX(loads->last + 1, 1)});
    free(bins);
}

struct tg_sections tg_cut_into_sections(const struct tg_trace *trace, const struct tg_selection *selection,
                                        int64_t memory)
{
    struct loads by_step = {0}, by_time = {0};
    for (int rank = 0; rank < trace->world_size; rank++)
        for (size_t i = 0; i < trace->ranks[rank].batch_count && tg_selects_rank(trace, selection, rank); i++)
            weigh_batch(trace, selection, &trace->ranks[rank].batches[i], &by_step, &by_time);
    struct tg_sections sections = {.are_steps = 2 * by_step.bytes > by_time.bytes};
    if (by_time.bytes > (double)memory)
        cut_evenly(&sections, selection, sections.are_steps ? &by_step : &by_time,
                   ceil(by_time.bytes / (double)memory));
    if (sections.selections.count == 0)
        TG_APPEND(sections.selections, *selection);
    free(by_step.each.items);
    free(by_time.each.items);
    return sections;
}
