#include "analysis/verdict/why/compared_time.h"

#include <math.h>

/* A thread has a location in each recording, and those are in the order of time. */
static struct tg_compared_track *track_for(struct tg_compared_time *time, struct tg_map *index,
                                           const struct tg_track *track)
{
    uint64_t *entry = tg_map_add(index, tg_track_key(track));
    if (*entry == 0)
        *entry = TG_APPEND(*time, (struct tg_compared_track){*track}) + 1;
    return &time->items[*entry - 1];
}

struct tg_compared_time tg_find_compared_time(const struct tg_job_graph *graph,
                                              const struct tg_periods *periods, int rank, uint32_t subject,
                                              const double *weights)
{
    struct tg_compared_time time = {0};
    struct tg_map index = {0};
    for (size_t at = graph->first_location[rank]; at < graph->first_location[rank + 1]; at++) {
        const struct tg_location *location = &graph->locations.items[at];
        struct tg_compared_track *track = NULL;
        for (size_t i = 0; i < location->segments.count; i++) {
            const struct tg_segment *segment = &location->segments.items[i];
            struct tg_compared_piece piece = {TG_MAX(segment->begin, graph->owned.first),
                                              TG_MIN(segment->end, graph->owned.end)};
            if (piece.begin >= piece.end || !tg_belongs_to(segment->activity, subject))
                continue;
            double weight = weights[tg_cell(periods, segment->period, rank)];
            if (weight == 0)
                continue;
            piece.weight = fabs(weight);
            piece.side = weight > 0 ? TG_OWN_SIDE : TG_PEERS_SIDE;
            track = track ? track : track_for(&time, &index, &location->track);
            TG_APPEND(track->pieces, piece);
            track->length += piece.end - piece.begin;
        }
    }
    tg_map_free(&index);
    return time;
}

void tg_compared_time_free(struct tg_compared_time *time)
{
    for (size_t i = 0; i < time->count; i++)
        free(time->items[i].pieces.items);
    free(time->items);
}

const struct tg_compared_piece *tg_piece_at(const struct tg_compared_track *track, int64_t time)
{
    size_t ended = TG_COUNT_UP_TO(track->pieces.items, track->pieces.count, end, time);
    return ended < track->pieces.count && track->pieces.items[ended].begin <= time
               ? &track->pieces.items[ended]
               : NULL;
}

struct tg_overlap tg_overlap_with(const struct tg_compared_track *track, int64_t begin, int64_t end)
{
    struct tg_overlap overlap = {0};
    for (size_t i = TG_COUNT_UP_TO(track->pieces.items, track->pieces.count, end, begin);
         i < track->pieces.count && track->pieces.items[i].begin < end; i++) {
        const struct tg_compared_piece *piece = &track->pieces.items[i];
        double length = (double)(TG_MIN(piece->end, end) - TG_MAX(piece->begin, begin));
        overlap.length[piece->side] += length;
        overlap.weighted[piece->side] += length * piece->weight;
    }
    return overlap;
}
