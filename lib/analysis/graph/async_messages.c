#include "analysis/graph/async_messages.h"

struct instants {
    int64_t *items;
    size_t count, capacity;
};

static bool is_host_message(const struct tg_job_graph *graph, const struct tg_rank_recording *recording,
                            const struct tg_slice *slice)
{
    if (slice->endpoint_count != 1 || recording->tracks.items[slice->track].track.device != TG_NONE)
        return false;
    const struct tg_endpoint *endpoint = tg_endpoint_in(graph, slice, 0);
    return tg_library_of(graph->matching, endpoint) == TG_LIBRARY_PROCESS_GROUP &&
           tg_operation_pattern(endpoint->kind) == TG_PATTERN_MESSAGE;
}

/* Moves each message's slice to the thread that posted it, and returns whether there was any. */
static bool move_to_posting_threads(const struct tg_job_graph *graph, struct tg_rank_recording *recording)
{
    struct tg_map track_of_endpoint = {0};
    bool moved = false;
    for (size_t i = 0; i < recording->slices.count; i++) {
        struct tg_slice *slice = &recording->slices.items[i];
        if (!is_host_message(graph, recording, slice))
            continue;
        uint64_t *track = tg_map_add(&track_of_endpoint, slice->endpoints[0]);
        if (!slice->completes) {
            *track = slice->track + 1;
        } else if (*track > 0) {
            slice->track = (uint32_t)*track - 1;
            moved = slice->start_is_inferred = true;
        }
    }
    tg_map_free(&track_of_endpoint);
    return moved;
}

static int by_start(const void *left, const void *right)
{
    const struct tg_slice *a = left, *b = right;
    if (a->start != b->start)
        return TG_COMPARE(a->start, b->start);
    return a->end != b->end ? TG_COMPARE(b->end, a->end) : TG_COMPARE(a->priority, b->priority);
}

void tg_shorten_async_messages(const struct tg_job_graph *graph, struct tg_rank_recording *recording)
{
    if (!move_to_posting_threads(graph, recording))
        return;
    struct instants *boundaries = tg_allocate(recording->tracks.count, sizeof *boundaries);
    for (size_t i = 0; i < recording->slices.count; i++) {
        const struct tg_slice *slice = &recording->slices.items[i];
        TG_APPEND(boundaries[slice->track], slice->start);
        TG_APPEND(boundaries[slice->track], slice->end);
    }
    for (size_t track = 0; track < recording->tracks.count; track++)
        TG_SORT(boundaries[track], tg_compare_int64);
    for (size_t i = 0; i < recording->slices.count; i++) {
        struct tg_slice *slice = &recording->slices.items[i];
        if (!slice->start_is_inferred || slice->end == slice->start)
            continue;
        const struct instants *own = &boundaries[slice->track];
        slice->start =
            own->items[tg_count_up_to(own->items, own->count, sizeof(int64_t), 0, slice->end - 1) - 1];
    }
    TG_SORT(recording->slices, by_start);
    for (size_t track = 0; track < recording->tracks.count; track++)
        free(boundaries[track].items);
    free(boundaries);
}
