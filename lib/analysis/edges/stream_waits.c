#include "analysis/edges/stream_waits.h"

#include <assert.h>

uint32_t tg_stream_of_track(struct tg_streams *streams, const struct tg_track *track)
{
    uint64_t *entry = tg_map_add(&streams->by_track, tg_track_key(track));
    if (*entry == 0)
        *entry = TG_APPEND(streams->each, (struct tg_stream){.track = *track}) + 1;
    return (uint32_t)*entry - 1;
}

/* `age` is 0 for the stream's latest work. */
static const struct tg_stream_work *recent_work(const struct tg_stream *stream, size_t age)
{
    assert(age < stream->recent.count);
    return &stream->recent.items[(stream->work_count - 1 - age) % TG_REMEMBERED_WORK];
}

const struct tg_stream_work *tg_stream_last_work(const struct tg_stream *stream)
{
    return stream->work_count > 0 ? recent_work(stream, 0) : NULL;
}

const struct tg_stream_work *tg_stream_find_work(const struct tg_stream *stream, struct tg_interval launched,
                                                 struct tg_interval ended)
{
    for (size_t age = 0; age < stream->recent.count; age++) {
        const struct tg_stream_work *work = recent_work(stream, age);
        if (work->end < ended.first || work->launched < launched.first)
            return NULL;
        if (work->end < ended.end && work->launched < launched.end)
            return work;
    }
    return NULL;
}

static void infer_edges(struct tg_streams *streams, uint32_t own, const struct tg_stream_work *work)
{
    const struct tg_stream_work *previous = tg_stream_last_work(&streams->each.items[own]);
    int64_t idle_from = previous ? previous->end + 1 : INT64_MIN;
    enum tg_stream_reason reason = TG_HELD_UP;
    int64_t reason_from = TG_MAX(work->launched + 1, idle_from);
    if (work->communicates) {
        /* What ended before the previous work's launch could not have delayed even that. */
        reason = TG_FEEDS_COMMUNICATION;
        reason_from = previous ? previous->launched : INT64_MIN;
    }
    struct tg_interval launched = {INT64_MIN, work->launched == TG_UNSEEN ? INT64_MAX : work->launched + 1};
    struct tg_interval ended = {TG_MIN(idle_from, reason_from), work->start + 1};

    streams->edges.count = 0;
    for (uint32_t other = 0; other < streams->each.count; other++) {
        const struct tg_stream_work *awaited =
            other == own ? NULL : tg_stream_find_work(&streams->each.items[other], launched, ended);
        if (awaited)
            TG_APPEND(streams->edges,
                      (struct tg_stream_edge){other, *awaited,
                                              awaited->end >= reason_from ? reason : TG_ENDED_WHILE_IDLE,
                                              TG_INFERRED});
    }
}

void tg_streams_add_work(struct tg_streams *streams, uint32_t stream, struct tg_stream_work work)
{
    infer_edges(streams, stream, &work);
    struct tg_stream *own = &streams->each.items[stream];
    if (own->recent.count < TG_REMEMBERED_WORK)
        TG_APPEND(own->recent, work);
    else
        own->recent.items[own->work_count % TG_REMEMBERED_WORK] = work;
    own->work_count++;
}

void tg_streams_free(struct tg_streams *streams)
{
    for (size_t i = 0; i < streams->each.count; i++)
        free(streams->each.items[i].recent.items);
    free(streams->each.items);
    free(streams->edges.items);
    tg_map_free(&streams->by_track);
}
