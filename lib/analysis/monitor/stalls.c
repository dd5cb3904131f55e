#include "analysis/monitor/stalls.h"

#include <math.h>

#include "analysis/verdict/statistics.h"
#include "core/clock.h"

/* A loaded machine holds a process up for shorter times than this, and nobody can do anything about it. */
#define SHORTEST_STALL (400.0 * TG_MILLISECOND)

enum {
    MIN_BEATS = 8,
    MAX_LONG_BEATS = 3, /* More in a row are a lasting slowdown. */
    BEATS_AFTER = 2,
};

double tg_beat_quantile(const struct tg_stalls *stalls, double share)
{
    struct tg_weighted beats[TG_COUNT(stalls->beats)];
    struct tg_weighted_values values = {beats, TG_MIN((size_t)stalls->beat_count, TG_COUNT(beats))};
    for (size_t i = 0; i < values.count; i++)
        beats[i] = (struct tg_weighted){stalls->beats[i], 1};
    return values.count < MIN_BEATS ? 0 : tg_quantile(&values, share);
}

static void extend(struct tg_stall_seen *stall, struct tg_stall_seen by)
{
    if (stall->extra == 0) {
        *stall = by;
        return;
    }
    stall->periods.end = by.periods.end;
    stall->extra += by.extra;
    if (by.rank == stall->rank) {
        stall->lead += by.lead;
    } else if (by.lead > stall->lead) {
        stall->rank = by.rank;
        stall->lead = by.lead;
    }
}

/* The steps of some programs vary widely, so a beat must also be long beside the longer ones. */
static bool is_long(const struct tg_stalls *stalls, struct tg_stall_seen *beat)
{
    if (beat->extra < SHORTEST_STALL || (beat->usual = tg_beat_quantile(stalls, 0.5)) == 0)
        return false;
    return beat->extra >= fmax(beat->usual + SHORTEST_STALL, 2 * tg_beat_quantile(stalls, 0.85));
}

bool tg_stalls_follow(struct tg_stalls *stalls, const struct tg_course_period *period,
                      struct tg_stall_seen *stall)
{
    if (period->is_left_out) {
        stalls->longest = fmax(stalls->longest, period->longest);
        stalls->beat.extra = 0;
        return false;
    }
    extend(&stalls->beat, (struct tg_stall_seen){{period->number, period->number + 1},
                                                 period->start,
                                                 period->longest,
                                                 .rank = period->busiest,
                                                 .lead = period->most_work - period->low_work});
    if (period->progress == 0)
        return false;
    struct tg_stall_seen beat = stalls->beat;
    stalls->beat.extra = 0;
    bool was_long = is_long(stalls, &beat);
    if (stalls->beat_count >= MIN_BEATS)
        stalls->longest = fmax(stalls->longest, beat.extra);
    stalls->beats[stalls->beat_count++ % (int64_t)TG_COUNT(stalls->beats)] = beat.extra;
    if (was_long) {
        beat.extra -= beat.usual;
        /* A rank's stall at the end of its step is in the next step of those that wait for it. */
        if (stalls->long_beats++ > 0 && 2 * beat.lead < beat.extra &&
            2 * stalls->open.lead >= stalls->open.extra)
            beat.extra = fmax(beat.extra - stalls->open.extra, 0);
        extend(&stalls->open, beat);
        stalls->beats_since = 0;
        return false;
    }
    if (stalls->long_beats == 0 || ++stalls->beats_since < BEATS_AFTER)
        return false;
    *stall = stalls->open;
    stall->rank = 2 * stall->lead >= stall->extra ? stall->rank : TG_NONE;
    bool is_stall = stalls->long_beats <= MAX_LONG_BEATS;
    stalls->open.extra = stalls->long_beats = 0;
    return is_stall;
}
