#include "store/cursor.h"

#include "work/progress.h"

struct pending_batch {
    const struct tg_batch_row *row;
    int64_t first_start;
};

struct open_batch {
    struct tg_batch batch;
    size_t next;
    const struct tg_batch_row *row;
};

struct cursor {
    const struct tg_trace *trace;
    const struct tg_selection *selection;
    struct tg_interval selected_time;
    TG_ARRAY(struct pending_batch) pending; /* The latest comes first. */
    TG_ARRAY(struct open_batch) open;       /* They are in the order of opening, which settles ties. */
    struct tg_batch spare;                  /* Its memory is reused, which saves page faults. */
};

bool tg_selects_rank(const struct tg_trace *trace, const struct tg_selection *selection, int rank)
{
    return tg_trace_recorded(trace, rank) && (!selection->ranks || tg_list_contains(selection->ranks, rank));
}

static bool touches(struct tg_interval chosen, int64_t first, int64_t last)
{
    return chosen.end == 0 || (last >= chosen.first && first < chosen.end);
}

struct tg_interval tg_selected_time(const struct tg_trace *trace, const struct tg_selection *selection)
{
    if (selection->elapsed.end == 0)
        return (struct tg_interval){INT64_MIN, INT64_MAX};
    return (struct tg_interval){trace->origin + selection->elapsed.first,
                                trace->origin + selection->elapsed.end};
}

static int64_t first_start_of(const struct tg_trace *trace, const struct tg_batch_row *row)
{
    return tg_trace_align(trace, row->rank, row->first_start + row->shift);
}

bool tg_selects_batch(const struct tg_trace *trace, const struct tg_selection *selection,
                      const struct tg_batch_row *row)
{
    if (row->count[TG_EVENTS] == 0 || !touches(selection->steps, row->first_step, row->last_step) ||
        (selection->windows && !tg_list_contains(selection->windows, row->window)))
        return false;
    struct tg_interval selected = tg_selected_time(trace, selection);
    int64_t first = first_start_of(trace, row),
            last = tg_trace_align(trace, row->rank, row->last_end + row->shift);
    return touches(selection->times, first, last) && last >= selected.first && first < selected.end;
}

bool tg_cuts_into(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                  int32_t window)
{
    int64_t begin = tg_selected_time(trace, selection).first;
    if (selection->elapsed.first == 0 || !touches(selection->times, begin, begin))
        return false;
    for (size_t i = 0; i < trace->ranks[rank].batch_count; i++) {
        const struct tg_batch_row *row = &trace->ranks[rank].batches[i];
        if ((trace->header.continuous || row->window == window) &&
            tg_selects_batch(trace, &(struct tg_selection){.windows = selection->windows}, row) &&
            first_start_of(trace, row) < begin)
            return true;
    }
    return false;
}

static int latest_first(const void *left, const void *right)
{
    const struct pending_batch *a = left, *b = right;
    return a->first_start != b->first_start ? TG_COMPARE(b->first_start, a->first_start)
                                            : TG_COMPARE(b->row->number, a->row->number);
}

static void list_batches(struct cursor *cursor, int rank)
{
    const struct tg_trace *trace = cursor->trace;
    for (size_t i = 0; i < trace->ranks[rank].batch_count; i++) {
        const struct tg_batch_row *row = &trace->ranks[rank].batches[i];
        if (tg_selects_batch(trace, cursor->selection, row))
            TG_APPEND(cursor->pending, (struct pending_batch){row, first_start_of(trace, row)});
    }
    TG_SORT(cursor->pending, latest_first);
}

static const struct tg_event *head(const struct open_batch *open)
{
    return &open->batch.events.items[open->next];
}

static struct open_batch *earliest(const struct cursor *cursor)
{
    struct open_batch *best = cursor->open.count ? cursor->open.items : NULL;
    for (size_t i = 1; i < cursor->open.count; i++)
        if (tg_event_order(head(&cursor->open.items[i]), head(best)) < 0)
            best = &cursor->open.items[i];
    return best;
}

static bool open_next(struct cursor *cursor)
{
    const struct tg_batch_row *row = cursor->pending.items[--cursor->pending.count].row;
    double share =
        1 - (double)(cursor->pending.count + 1) / (double)cursor->trace->ranks[row->rank].batch_count;
    tg_progress_reach((row->rank + share) / cursor->trace->world_size);
    if (cursor->selection->only_communication &&
        !tg_trace_may_communicate(cursor->trace, row, &cursor->spare))
        return true;
    TG_APPEND(cursor->open, (struct open_batch){cursor->spare, 0, row});
    cursor->spare = (struct tg_batch){0};
    struct tg_batch *batch = &TG_LAST(cursor->open).batch;
    const struct tg_selection *selection = cursor->selection;
    if (!tg_trace_load(cursor->trace, row, selection->without_args ? &selection->wanted_args : NULL, batch))
        return false;
    /* All of its events may have been of unknown kinds. */
    if (batch->events.count == 0)
        cursor->spare = cursor->open.items[--cursor->open.count].batch;
    return true;
}

static void close_batch(struct cursor *cursor, struct open_batch *open)
{
    tg_batch_free(&cursor->spare);
    cursor->spare = open->batch;
    for (cursor->open.count--; open < cursor->open.items + cursor->open.count; open++)
        *open = open[1];
}

/* Cuts the event to the interval. Returns false if nothing of it is left. */
static bool cut_to(struct tg_event *event, struct tg_interval interval)
{
    int64_t end = tg_event_end(event);
    if (event->start >= interval.end || (event->start < interval.first && end <= interval.first))
        return false;
    if (end > interval.end)
        event->flags |= TG_EVENT_UNFINISHED;
    event->start = TG_MAX(event->start, interval.first);
    event->duration = TG_MIN(end, interval.end) - event->start;
    return true;
}

/* Visits the batch's next event, and those after it that no other batch can precede. */
static bool visit_run(const struct cursor *cursor, struct open_batch *open,
                      bool (*visit)(void *context, const struct tg_item *item), void *context)
{
    int64_t limit = cursor->pending.count > 0 ? TG_LAST(cursor->pending).first_start : INT64_MAX;
    for (const struct open_batch *other = cursor->open.items; other <= &TG_LAST(cursor->open); other++)
        limit = other == open ? limit : TG_MIN(limit, head(other)->start);
    const struct tg_batch *batch = &open->batch;
    struct tg_event *event = batch->events.items + open->next,
                    *end = batch->events.items + batch->events.count;
    bool going = true;
    do {
        if (touches(cursor->selection->steps, event->step, event->step) &&
            (cursor->selection->elapsed.end == 0 || cut_to(event, cursor->selected_time)) &&
            touches(cursor->selection->times, event->start, tg_event_end(event)))
            going = visit(context, &(struct tg_item){batch, event, &batch->tracks.items[event->track],
                                                     tg_batch_string(batch, event->name), open->row->window,
                                                     open->row});
    } while (++event < end && going && event->start < limit);
    open->next = (size_t)(event - batch->events.items);
    return going;
}

bool tg_for_each_event(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                       bool (*visit)(void *context, const struct tg_item *item), void *context)
{
    struct cursor cursor = {trace, selection, tg_selected_time(trace, selection)};
    if (tg_selects_rank(trace, selection, rank))
        list_batches(&cursor, rank);
    bool going = true;
    while (going && cursor.pending.count + cursor.open.count > 0) {
        struct open_batch *open = earliest(&cursor);
        if (!open || (cursor.pending.count > 0 && TG_LAST(cursor.pending).first_start <= head(open)->start)) {
            going = open_next(&cursor);
            continue;
        }
        going = visit_run(&cursor, open, visit, context);
        if (open->next == open->batch.events.count)
            close_batch(&cursor, open);
    }
    for (size_t i = 0; i < cursor.open.count; i++)
        tg_batch_free(&cursor.open.items[i].batch);
    tg_batch_free(&cursor.spare);
    free(cursor.open.items);
    free(cursor.pending.items);
    return going;
}

static bool stop_at_first(void *found, const struct tg_item *item)
{
    (void)item;
    *(bool *)found = true;
    return false;
}

bool tg_selects_events(const struct tg_trace *trace, const struct tg_selection *selection, bool *found)
{
    *found = false;
    for (int rank = 0; rank < trace->world_size; rank++)
        if (!tg_for_each_event(trace, selection, rank, stop_at_first, found))
            return *found;
    return true;
}
