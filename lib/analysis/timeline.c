#include "analysis/timeline.h"

struct thread_state {
    struct tg_activity_stack stack;
    int32_t window;
    size_t next_wait;
};

struct builder {
    struct tg_timelines *timelines;
    const struct tg_waits *waits;
    bool continuous;
    struct tg_map thread_of_track; /* for the current rank */
    struct thread_state *states;
};

static void append(struct tg_timeline *timeline, struct tg_piece piece)
{
    struct tg_piece *last = timeline->pieces.count > 0 ? &TG_LAST(timeline->pieces) : NULL;
    if (last && last->activity == piece.activity && last->end == piece.begin)
        last->end = piece.end;
    else if (piece.begin < piece.end)
        TG_APPEND(timeline->pieces, piece);
}

/* Appends the piece, with the thread's waits cut out of it. */
static void add_piece(struct builder *builder, uint32_t thread, struct tg_piece piece)
{
    struct tg_timeline *timeline = &builder->timelines->threads[thread];
    for (size_t *next = &builder->states[thread].next_wait; *next < builder->waits->count; ++*next) {
        const struct tg_wait *wait = &builder->waits->items[*next];
        if (wait->thread != thread || wait->begin >= piece.end)
            break;
        int64_t begin = TG_MAX(wait->begin, piece.begin), end = TG_MAX(TG_MIN(wait->end, piece.end), begin);
        append(timeline, (struct tg_piece){piece.begin, begin, piece.activity});
        append(timeline, (struct tg_piece){begin, end, TG_WAITING});
        piece.begin = end;
        if (wait->end > piece.end)
            break;
    }
    append(timeline, piece);
}

static void advance(struct builder *builder, uint32_t thread, int64_t until)
{
    for (struct tg_piece piece; tg_activity_next(&builder->states[thread].stack, until, &piece);)
        add_piece(builder, thread, piece);
}

/* A call counts as the range around it, where there is one. */
static uint32_t activity_of(struct builder *builder, struct tg_activity_stack *stack,
                            const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    if (event->kind == TG_OVERHEAD || event->flags & TG_EVENT_SETUP)
        return TG_BLAMELESS;
    bool annotates = event->kind == TG_RANGE || event->kind == TG_SPAN;
    uint32_t around = tg_activity_current(stack);
    if (event->kind == TG_STEP || (!annotates && around != TG_UNANNOTATED))
        return around;
    return tg_names_add(&builder->timelines->names, item->name) + TG_FIRST_NAMED_ACTIVITY;
}

static bool add_event(void *context, const struct tg_item *item)
{
    struct builder *builder = context;
    const uint64_t *entry = tg_map_find(&builder->thread_of_track, tg_track_key(item->track));
    if (!entry)
        return true;
    uint32_t thread = (uint32_t)*entry;
    struct thread_state *state = &builder->states[thread];
    struct tg_timeline *timeline = &builder->timelines->threads[thread];
    const struct tg_event *event = item->event;

    if (!state->stack.started || (!builder->continuous && item->window != state->window)) {
        advance(builder, thread, TG_MIN(state->stack.last_end, event->start));
        tg_activity_restart(&state->stack);
        TG_APPEND(timeline->window_starts, event->start);
        state->window = item->window;
    }
    advance(builder, thread, event->start);
    if (timeline->steps.count == 0 || event->step > TG_LAST(timeline->steps).step)
        TG_APPEND(timeline->steps, (struct tg_step_start){event->start, event->step});
    if (event->duration > 0)
        tg_activity_enter(&state->stack, tg_event_end(event), activity_of(builder, &state->stack, item));
    return true;
}

bool tg_build_timelines(struct tg_timelines *timelines, const struct tg_trace *trace,
                        const struct tg_selection *selection, const struct tg_matching *matching,
                        const struct tg_waits *waits)
{
    timelines->count = matching->threads.count;
    timelines->threads = tg_allocate(timelines->count, sizeof *timelines->threads);
    struct builder builder = {.timelines = timelines, .waits = waits, .continuous = trace->header.continuous};
    builder.states = tg_allocate(timelines->count, sizeof *builder.states);
    bool read = true;
    for (uint32_t first = 0, end = 0; read && first < timelines->count; first = end) {
        int rank = matching->threads.items[first].rank;
        tg_map_clear(&builder.thread_of_track);
        for (; end < timelines->count && matching->threads.items[end].rank == rank; end++) {
            *tg_map_add(&builder.thread_of_track, matching->threads.items[end].track_key) = end;
            builder.states[end].next_wait = tg_first_wait_after(waits, end, INT64_MIN);
        }
        read = tg_for_each_event(trace, selection, rank, add_event, &builder);
        for (uint32_t thread = first; thread < end; thread++) {
            advance(&builder, thread, builder.states[thread].stack.last_end);
            free(builder.states[thread].stack.open.items);
        }
    }
    tg_map_free(&builder.thread_of_track);
    free(builder.states);
    return read;
}

void tg_timelines_free(struct tg_timelines *timelines)
{
    for (size_t i = 0; i < timelines->count; i++) {
        free(timelines->threads[i].pieces.items);
        free(timelines->threads[i].steps.items);
        free(timelines->threads[i].window_starts.items);
    }
    free(timelines->threads);
    tg_names_free(&timelines->names);
}

size_t tg_first_piece_after(const struct tg_timeline *timeline, int64_t time)
{
    return TG_COUNT_UP_TO(timeline->pieces.items, timeline->pieces.count, end, time);
}

int64_t tg_recording_start(const struct tg_timeline *timeline, int64_t time)
{
    size_t begun = tg_count_up_to(timeline->window_starts.items, timeline->window_starts.count,
                                  sizeof(int64_t), 0, time);
    return begun > 0 ? timeline->window_starts.items[begun - 1] : time;
}
