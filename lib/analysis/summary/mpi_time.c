#include "analysis/summary/mpi_time.h"

#include "analysis/summary/tally.h"

#define NO_WINDOW INT32_MIN

struct tg_mpi_reader tg_mpi_reader_begin(struct tg_mpi_time *result, const struct tg_arrivals *arrivals,
                                         const struct tg_selection *selection, int rank)
{
    return (struct tg_mpi_reader){result,
                                  arrivals->matching->trace,
                                  selection,
                                  rank,
                                  tg_waits_of_rank(arrivals, rank),
                                  .counted_until = INT64_MIN,
                                  .window = NO_WINDOW,
                                  .span_at_finalize = TG_NONE};
}

/* A selection of times also yields the events that only reach into it. */
static struct tg_interval clip(const struct tg_mpi_reader *reader, int64_t first, int64_t end)
{
    struct tg_interval times = reader->selection->times;
    if (times.end != 0) {
        first = TG_MAX(first, times.first);
        end = TG_MIN(end, times.end);
    }
    return (struct tg_interval){first, TG_MAX(first, end)};
}

/* A window's own bounds also cover code that makes no events. They do not apply to a selection of steps, and
 * a killed rank's last window has none. */
static struct tg_interval bounds_of_window(const struct tg_mpi_reader *reader, int32_t window,
                                           struct tg_interval event)
{
    const struct tg_trace_rank *rank = &reader->trace->ranks[reader->rank];
    size_t low = 0;
    for (size_t high = rank->window_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (rank->windows[middle].window < window)
            low = middle + 1;
        else
            high = middle;
    }
    if (reader->selection->steps.end != 0 || low == rank->window_count || rank->windows[low].window != window)
        return event;
    int64_t begin = tg_trace_align(reader->trace, reader->rank, rank->windows[low].begin),
            end = tg_trace_align(reader->trace, reader->rank, rank->windows[low].end);
    return clip(reader, TG_MIN(begin, event.first), TG_MAX(end, event.end));
}

static void enter_window(struct tg_mpi_reader *reader, int32_t window, struct tg_interval event)
{
    struct tg_interval bounds = bounds_of_window(reader, window, event);
    bool joins =
        reader->window != NO_WINDOW &&
        (bounds.first <= reader->stretch.end ||
         (reader->trace->header.continuous && (!reader->selection->windows || window - 1 == reader->window)));
    if (!joins) {
        reader->result->figures[TG_MPI_SPAN] += reader->stretch.end - reader->stretch.first;
        reader->stretch = bounds;
    }
    reader->stretch.end = TG_MAX(reader->stretch.end, bounds.end);
    reader->window = window;
}

static int64_t span_until(const struct tg_mpi_reader *reader, int64_t time)
{
    return reader->result->figures[TG_MPI_SPAN] + time - reader->stretch.first - reader->left_out;
}

/* Returns the part of the interval that no earlier event has covered. */
static struct tg_interval take_new_part(struct tg_mpi_reader *reader, struct tg_interval event)
{
    int64_t first = TG_MAX(event.first, reader->counted_until);
    reader->counted_until = TG_MAX(first, event.end);
    return (struct tg_interval){first, reader->counted_until};
}

static void leave_out(struct tg_mpi_reader *reader, struct tg_interval event)
{
    struct tg_interval part = take_new_part(reader, event);
    reader->left_out += part.end - part.first;
}

/* Divides the time among the wait states, and gives what remains to the figure `rest`. */
static void divide(struct tg_mpi_reader *reader, struct tg_interval part, enum tg_mpi_figure rest)
{
    static const enum tg_mpi_figure figure_of_state[] = {[TG_LATE_SENDER] = TG_MPI_LATE_SENDER,
                                                         [TG_LATE_RECEIVER] = TG_MPI_LATE_RECEIVER,
                                                         [TG_LATE_MEMBER] = TG_MPI_COLLECTIVE_WAIT,
                                                         [TG_MAYBE_WAITING] = TG_MPI_UNCLEAR};
    int64_t *figures = reader->result->figures;
    figures[TG_MPI_INSIDE] += part.end - part.first;
    figures[rest] += part.end - part.first;
    for (; reader->next_wait < reader->waits.count; reader->next_wait++) {
        const struct tg_wait_piece *wait = &reader->waits.items[reader->next_wait];
        int64_t overlap = TG_MIN(wait->end, part.end) - TG_MAX(wait->begin, part.first);
        /* A call on a file is I/O unless it is known to wait. */
        if (overlap > 0 && (rest != TG_MPI_IO || wait->state != TG_MAYBE_WAITING)) {
            figures[figure_of_state[wait->state]] += overlap;
            figures[rest] -= overlap;
        }
        if (wait->end > part.end)
            break;
    }
}

static void add_call(struct tg_mpi_reader *reader, const struct tg_item *item, struct tg_interval time)
{
    int64_t *figures = reader->result->figures;
    bool finalizes = false, does_io = false;
    for (uint32_t i = 0; i < item->event->operation_count; i++) {
        enum tg_operation_kind kind = item->batch->operations.items[item->event->first_operation + i].kind;
        finalizes |= kind == TG_FINALIZE;
        does_io |= tg_is_io(kind);
    }
    reader->span_at_finalize =
        finalizes ? span_until(reader, TG_MAX(time.first, reader->counted_until)) : TG_NONE;
    if (finalizes || item->event->flags & TG_EVENT_SETUP) {
        /* The run begins with its first MPI_Init. */
        if (!finalizes && !reader->result->uses_mpi)
            reader->left_out += span_until(reader, TG_MAX(time.first, reader->counted_until));
        enum tg_mpi_figure figure = finalizes ? TG_MPI_FINALIZE : TG_MPI_INIT;
        figures[figure] = tg_saturated_sum(figures[figure], time.end - time.first);
        leave_out(reader, time);
    } else {
        figures[TG_MPI_CALLS] =
            tg_saturated_sum(figures[TG_MPI_CALLS], tg_calls_in(item->batch, item->event));
        divide(reader, take_new_part(reader, time), does_io ? TG_MPI_IO : TG_MPI_OTHER);
    }
    reader->result->uses_mpi = true;
}

void tg_mpi_reader_examine(struct tg_mpi_reader *reader, const struct tg_item *item)
{
    if (item->track->device != TG_NONE)
        return;
    struct tg_interval time = clip(reader, item->event->start, tg_event_end(item->event));
    if (item->window > reader->window)
        enter_window(reader, item->window, time);
    reader->stretch.end = TG_MAX(reader->stretch.end, time.end);
    if (item->event->kind == TG_MPI_CALL)
        add_call(reader, item, time);
    else if (item->event->kind == TG_OVERHEAD)
        leave_out(reader, time);
}

void tg_mpi_reader_finish(struct tg_mpi_reader *reader)
{
    reader->result->figures[TG_MPI_SPAN] = reader->span_at_finalize != TG_NONE
                                               ? reader->span_at_finalize
                                               : span_until(reader, reader->stretch.end);
    free(reader->waits.items);
}
