#include "analysis/verdict/common_starts.h"

#include "analysis/verdict/parameters.h"

enum {
    MAX_PAUSES = 1 << 20 /* over all ranks, which bounds the memory */
};

static bool has_events(const struct tg_trace *trace, const struct tg_selection *selection, int rank)
{
    for (size_t i = 0; tg_selects_rank(trace, selection, rank) && i < trace->ranks[rank].batch_count; i++)
        if (tg_selects_batch(trace, selection, &trace->ranks[rank].batches[i]))
            return true;
    return false;
}

static void join(struct tg_common_start *start, struct tg_pause *pause, int rank)
{
    pause->barrier = start->any->barrier;
    if (pause->before.time < start->first->before.time)
        start->first = pause;
    if (pause->before.time > start->last->before.time) {
        start->last = pause;
        start->last_rank = rank;
    }
    start->starts = (struct tg_interval){TG_MIN(start->starts.first, pause->after.time),
                                         TG_MAX(start->starts.end, pause->after.time)};
    start->step_ends = (struct tg_interval){TG_MIN(start->step_ends.first, pause->step_end),
                                            TG_MAX(start->step_ends.end, pause->step_end)};
    start->opened = TG_MAX(start->opened, pause->opened);
}

static void propose(struct tg_common_starts *starts, struct tg_pauses *pauses, int rank)
{
    for (size_t i = 0; i < pauses->count; i++) {
        struct tg_pause *pause = &pauses->items[i];
        pause->barrier = i + 1;
        TG_APPEND(*starts, (struct tg_common_start){tg_kind_of_pause(pause),
                                                    pause,
                                                    pause,
                                                    pause,
                                                    rank,
                                                    {pause->after.time, pause->after.time},
                                                    {pause->step_end, pause->step_end},
                                                    pause->opened});
    }
}

/* Recordings are replayed one by one, so a barrier must not join ranks that are in different ones. */
static bool is_alike(const struct tg_pause *a, const struct tg_pause *b)
{
    return a->after.name == b->after.name && a->after.recording == b->after.recording &&
           tg_has_task(&a->before) == tg_has_task(&b->before) && a->before.recording == b->before.recording;
}

/* Returns the pause that fits the start and ends nearest to it, or NULL. Those before `next` are taken. */
static struct tg_pause *find_pause(const struct tg_pauses *pauses, size_t next,
                                   const struct tg_common_start *start, int64_t clock_bound)
{
    struct tg_pause *best = NULL;
    int64_t time = start->starts.first;
    size_t earlier = TG_COUNT_UP_TO(pauses->items, pauses->count, after.time, time);
    for (size_t i = TG_MAX(next + 1, earlier) - 1; i < TG_MIN(earlier + 1, pauses->count); i++) {
        struct tg_pause *pause = &pauses->items[i];
        bool overlaps = pause->before.time <= tg_saturated_sum(time, clock_bound) &&
                        start->last->before.time <= tg_saturated_sum(pause->after.time, clock_bound);
        if (overlaps && is_alike(pause, start->any) &&
            (!best || pause->after.time - time < time - best->after.time))
            best = pause;
    }
    return best;
}

static void add_rank(struct tg_common_starts *starts, const struct tg_pauses *pauses, int rank)
{
    size_t kept = 0, next = 0;
    for (size_t i = 0; i < starts->count; i++) {
        struct tg_pause *pause = find_pause(pauses, next, &starts->items[i], starts->clock_bound);
        if (!pause)
            continue;
        next = (size_t)(pause - pauses->items) + 1;
        join(&starts->items[i], pause, rank);
        starts->items[kept++] = starts->items[i];
    }
    starts->count = kept;
}

/* Independent ranks start together now and then by chance, but a controller's workers always do. Returns
 * whether enough starts are left to show one. */
static bool drop_chance_starts(struct tg_common_starts *starts, const struct tg_map *changes)
{
    struct tg_map common = {0};
    for (size_t i = 0; i < starts->count; i++)
        ++*tg_map_add(&common, starts->items[i].kind);
    size_t kept = 0;
    for (size_t i = 0; i < starts->count; i++) {
        uint64_t kind = starts->items[i].kind;
        if ((double)*tg_map_find(&common, kind) >=
            tg_default_parameters.explains * (double)*tg_map_find(changes, kind))
            starts->items[kept++] = starts->items[i];
    }
    starts->count = kept;
    tg_map_free(&common);
    return kept >= TG_MIN_RECURRENCES;
}

bool tg_find_common_starts(struct tg_common_starts *starts, struct tg_controller *controller,
                           const struct tg_trace *trace, const struct tg_selection *selection)
{
    TG_ARRAY(int) ranks = {0};
    bool may_have = true, read = true;
    for (int rank = 0; rank < trace->world_size; rank++) {
        if (!has_events(trace, selection, rank))
            continue;
        TG_APPEND(ranks, rank);
        may_have &= trace->ranks[rank].clock_error != TG_NONE;
        starts->clock_bound = TG_MAX(starts->clock_bound, 2 * trace->ranks[rank].clock_error);
    }
    controller->world_size = trace->world_size;
    controller->pauses = tg_allocate((size_t)trace->world_size, sizeof *controller->pauses);
    struct tg_map changes = {0};
    may_have &= ranks.count > 1;
    /* Most jobs have no common starts, which the first one or two ranks show. */
    for (size_t i = 0; may_have && i < ranks.count; i++) {
        int rank = ranks.items[i];
        struct tg_pauses *pauses = &controller->pauses[rank];
        read = tg_read_pauses(pauses, i == 0 ? &changes : NULL, trace, selection, rank,
                              MAX_PAUSES / ranks.count);
        if (i == 0)
            propose(starts, pauses, rank);
        else
            add_rank(starts, pauses, rank);
        may_have = read && drop_chance_starts(starts, &changes);
    }
    if (!may_have)
        starts->count = 0;
    tg_map_free(&changes);
    free(ranks.items);
    return read;
}
