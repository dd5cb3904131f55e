/* Infers which GPU work waited for work on another stream. A trace does not record that. But work can only
 * have waited for what was launched before it and had ended when it started, and of one stream's such work
 * the latest implies the rest. So there is at most one edge to each other stream, and its end gives the
 * reason for it:
 *
 *     own stream     [ previous ]                 launch                 [ work ]
 *     other's end               |---- while idle ----|----- held up -----|
 *
 * The caller owns a tg_streams for each rank, and adds the rank's work in the order of its starts. */
#ifndef TG_ANALYSIS_EDGES_STREAM_WAITS_H
#define TG_ANALYSIS_EDGES_STREAM_WAITS_H

#include "analysis/edges/evidence.h"
#include "analysis/matches.h"

/* Only this much of each stream's latest work is remembered, so that memory does not grow with the trace. */
#define TG_REMEMBERED_WORK 1024

struct tg_stream_work {
    int64_t launched; /* If this is TG_UNSEEN, the launch may have come before or after any other. */
    int64_t start, end;
    bool communicates;
    size_t id; /* The caller chooses this, to find its own data on the work. */
};

struct tg_stream {
    struct tg_track track;
    TG_ARRAY(struct tg_stream_work) recent; /* It is a ring once it is full. */
    size_t work_count;                      /* This includes the work that is forgotten. */
};

enum tg_stream_reason {
    /* The other work ended while this work was launched and its stream was free. */
    TG_HELD_UP,
    /* This work communicates, and frameworks make communication wait for all that was launched before it. */
    TG_FEEDS_COMMUNICATION,
    /* The other work ended while this stream was idle, but before the launch. It delayed nothing in the
     * recorded run, and matters only if the launch is moved earlier. */
    TG_ENDED_WHILE_IDLE,
};

struct tg_stream_edge {
    uint32_t stream;
    struct tg_stream_work awaited;
    enum tg_stream_reason reason;
    enum tg_evidence evidence;
};

/* A zeroed struct is empty. */
struct tg_streams {
    TG_ARRAY(struct tg_stream) each;
    struct tg_map by_track; /* It gives an index plus one. */
    TG_ARRAY(struct tg_stream_edge)
    edges; /* Those of the work that was added last, in the order of `each`. */
};

/* Returns the index of the track's stream, which it adds if that is new. */
uint32_t tg_stream_of_track(struct tg_streams *streams, const struct tg_track *track);

/* Adds the stream's next work, and replaces `edges` with the edges of that work. */
void tg_streams_add_work(struct tg_streams *streams, uint32_t stream, struct tg_stream_work work);

/* Returns the stream's latest work that was launched and that ended within these times, or NULL. */
const struct tg_stream_work *tg_stream_find_work(const struct tg_stream *stream, struct tg_interval launched,
                                                 struct tg_interval ended);

/* Returns NULL if the stream has no work yet. */
const struct tg_stream_work *tg_stream_last_work(const struct tg_stream *stream);

void tg_streams_free(struct tg_streams *streams);

#endif
