#include "export/chakra/starts.h"

#include "analysis/steps.h"

#define UNKNOWN INT64_MAX

struct first_event {
    int64_t start;
    int32_t window;
};

bool tg_is_host_work(const struct tg_item *item)
{
    enum tg_event_kind kind = item->event->kind;
    return item->track->device == TG_NONE && !tg_is_on_gpu(kind) && kind != TG_MARK && kind != TG_COUNTER &&
           kind != TG_GARBAGE_COLLECTION && !tg_is_whole_recording(item);
}

static bool stop_at_first(void *first, const struct tg_item *item)
{
    if (!tg_is_host_work(item))
        return true;
    *(struct first_event *)first = (struct first_event){item->event->start, item->window};
    return false;
}

/* Fills in the gaps between the rank's selected windows. They need only the rank's own clock. */
static void measure_gaps(const struct tg_export *export, int rank, int32_t first_window, int64_t *table)
{
    const struct tg_trace *trace = export->trace;
    const struct tg_window_note *previous = NULL;
    for (size_t i = 0; i < trace->ranks[rank].window_count; i++) {
        const struct tg_window_note *note = &trace->ranks[rank].windows[i];
        const char *chosen = export->selection->windows;
        if (note->window < first_window || (chosen && !tg_list_contains(chosen, note->window)))
            continue;
        if (previous)
            table[(size_t)note->window * (size_t)trace->world_size + (size_t)rank] =
                note->begin - previous->end;
        previous = note;
    }
}

static void subtract_minimum(int64_t *row, size_t count)
{
    int64_t minimum = UNKNOWN;
    for (size_t i = 0; i < count; i++)
        minimum = TG_MIN(minimum, row[i]);
    for (size_t i = 0; i < count; i++)
        row[i] = row[i] == UNKNOWN ? 0 : row[i] - minimum;
}

int64_t *tg_chakra_late_starts(const struct tg_export *export)
{
    const struct tg_trace *trace = export->trace;
    size_t ranks = (size_t)trace->world_size;
    int64_t *table = tg_allocate(trace->window_count * ranks, sizeof *table);
    /* A whole run starts with its processes, whose start-up is no part of the job's work. */
    if (trace->header.continuous && !export->selection->windows && export->selection->steps.end == 0 &&
        export->selection->elapsed.first == 0)
        return table;
    for (size_t i = 0; i < trace->window_count * ranks; i++)
        table[i] = UNKNOWN;

    struct first_event *firsts = tg_allocate(ranks, sizeof *firsts);
    int32_t first_window = INT32_MAX;
    bool clocks_known = true;
    for (int rank = 0; rank < trace->world_size; rank++) {
        firsts[rank].window = INT32_MAX;
        tg_for_each_event(trace, export->selection, rank, stop_at_first, &firsts[rank]);
        first_window = TG_MIN(first_window, firsts[rank].window);
        clocks_known &= firsts[rank].window == INT32_MAX || trace->ranks[rank].clock_error != TG_NONE;
        if (!trace->header.continuous)
            measure_gaps(export, rank, firsts[rank].window, table);
    }
    for (size_t rank = 0; clocks_known && first_window != INT32_MAX && rank < ranks; rank++)
        if (firsts[rank].window == first_window)
            table[(size_t)first_window * ranks + rank] = firsts[rank].start;
    for (size_t window = 0; window < trace->window_count; window++)
        subtract_minimum(table + window * ranks, ranks);
    free(firsts);
    return table;
}
