#include "store/cursor.h"

struct pending_batch {
    const struct tg_batch_row *row;
    int64_t first_start;
};

struct open_batch {
    struct tg_batch batch;
    size_t next;
    int32_t window;
};

struct cursor {
    TG_ARRAY(struct pending_batch) pending; /* the latest first */
    TG_ARRAY(struct open_batch) open;
};

bool tg_selects_rank(const struct tg_trace *trace, const struct tg_selection *selection, int rank)
{
    return tg_trace_recorded(trace, rank) && (!selection->ranks || tg_list_contains(selection->ranks, rank));
}

static bool selects_steps(const struct tg_selection *selection, int64_t first, int64_t last)
{
    return selection->steps.end == 0 || (last >= selection->steps.first && first < selection->steps.end);
}

static int latest_first(const void *left, const void *right)
{
    const struct pending_batch *a = left, *b = right;
    return a->first_start != b->first_start ? TG_ORDER(b->first_start, a->first_start)
                                            : TG_ORDER(b->row->number, a->row->number);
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

static bool open_next(const struct tg_trace *trace, struct cursor *cursor)
{
    const struct tg_batch_row *row = cursor->pending.items[--cursor->pending.count].row;
    TG_APPEND(cursor->open, (struct open_batch){.window = row->window});
    return tg_trace_load(trace, row, &TG_LAST(cursor->open).batch);
}

bool tg_for_each_event(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                       bool (*visit)(void *context, const struct tg_item *item), void *context)
{
    struct cursor cursor = {0};
    for (size_t i = 0; tg_selects_rank(trace, selection, rank) && i < trace->ranks[rank].batch_count; i++) {
        const struct tg_batch_row *row = &trace->ranks[rank].batches[i];
        if (row->count[TG_EVENTS] > 0 && selects_steps(selection, row->first_step, row->last_step) &&
            (!selection->windows || tg_list_contains(selection->windows, row->window)))
            TG_APPEND(cursor.pending, (struct pending_batch){
                                          row, tg_trace_align(trace, rank, row->first_start + row->shift)});
    }
    TG_SORT(cursor.pending, latest_first);

    bool going = true;
    while (going && cursor.pending.count + cursor.open.count > 0) {
        struct open_batch *open = earliest(&cursor);
        if (!open || (cursor.pending.count > 0 && TG_LAST(cursor.pending).first_start <= head(open)->start)) {
            going = open_next(trace, &cursor);
            continue;
        }
        const struct tg_event *event = head(open);
        if (selects_steps(selection, event->step, event->step))
            going =
                visit(context, &(struct tg_item){&open->batch, event, &open->batch.tracks.items[event->track],
                                                 tg_batch_string(&open->batch, event->name), open->window});
        if (++open->next == open->batch.events.count) {
            tg_batch_free(&open->batch);
            *open = cursor.open.items[--cursor.open.count];
        }
    }
    for (size_t i = 0; i < cursor.open.count; i++)
        tg_batch_free(&cursor.open.items[i].batch);
    free(cursor.open.items);
    free(cursor.pending.items);
    return going;
}
