/* The rule is a system of difference constraints, solved by relaxing them as Bellman and Ford do. A meeting
 * of n sides costs n, since all of its constraints pass through its last entry. */
#include "analysis/clocks/solver.h"

#include <string.h>

#define LARGEST_OFFSET (INT64_MAX / 4)

/* A pass follows a chain of meetings as far as it runs forwards in time, so few are needed. */
#define MAX_PASSES 128

enum direction {
    DOWN = 1,
    UP = -1,
};

void tg_meetings_close(struct tg_meetings *meetings)
{
    size_t first = meetings->ends.count ? TG_LAST(meetings->ends) : 0;
    if (meetings->endpoints.count - first > 1)
        TG_APPEND(meetings->ends, meetings->endpoints.count);
    else
        meetings->endpoints.count = first;
}

void tg_meetings_free(struct tg_meetings *meetings)
{
    free(meetings->endpoints.items);
    free(meetings->ends.items);
}

/* Raising offsets is lowering them with time reversed. INT64_MAX where the side has no such time. */
static int64_t entry(const struct tg_attendance *endpoint, enum direction direction)
{
    int64_t time = direction == DOWN ? endpoint->entered : endpoint->left;
    return time == TG_AWAITED_BY_NOBODY || time == TG_AWAITS_NOBODY ? INT64_MAX : direction * time;
}

static int64_t departure(const struct tg_attendance *endpoint, enum direction direction)
{
    int64_t time = entry(endpoint, -direction);
    return time == INT64_MAX ? time : -time;
}

/* Lowers each of `limits`, where INT64_MAX is none yet, to what the others allow. Returns by how much the
 * worst was too high. */
static int64_t pass(const struct tg_meetings *meetings, int64_t slack, enum direction direction,
                    const int64_t *limits, int64_t *lowered)
{
    int64_t worst = 0;
    for (size_t i = 0; i < meetings->ends.count; i++) {
        size_t index = direction == DOWN ? i : meetings->ends.count - 1 - i;
        const struct tg_attendance *first = meetings->endpoints.items +
                                            (index ? meetings->ends.items[index - 1] : 0),
                                   *end = meetings->endpoints.items + meetings->ends.items[index];
        int64_t last_entry = INT64_MIN;
        for (const struct tg_attendance *endpoint = first; endpoint < end; endpoint++)
            if (limits[endpoint->clock] != INT64_MAX && entry(endpoint, direction) != INT64_MAX)
                last_entry = TG_MAX(last_entry, entry(endpoint, direction) - limits[endpoint->clock]);
        for (const struct tg_attendance *endpoint = first; endpoint < end && last_entry != INT64_MIN;
             endpoint++) {
            if (departure(endpoint, direction) == INT64_MAX)
                continue;
            int64_t limit = departure(endpoint, direction) - last_entry + slack;
            limit = TG_MAX(TG_MIN(limit, LARGEST_OFFSET), -LARGEST_OFFSET);
            if (limit >= limits[endpoint->clock])
                continue;
            worst = TG_MAX(worst, TG_MIN(limits[endpoint->clock], LARGEST_OFFSET + 1) - limit);
            if (lowered)
                lowered[endpoint->clock] = limit;
        }
    }
    return worst;
}

/* False if they never settle, as when the meetings contradict each other. */
static bool relax(const struct tg_meetings *meetings, int64_t slack, enum direction direction,
                  int64_t *limits)
{
    for (size_t i = 0; i <= TG_MIN(meetings->clock_count, MAX_PASSES); i++)
        if (pass(meetings, slack, direction, limits, limits) == 0)
            return true;
    return false;
}

int64_t tg_meetings_violation(const struct tg_meetings *meetings, const int64_t *offsets)
{
    return TG_MIN(pass(meetings, 0, DOWN, offsets, NULL), LARGEST_OFFSET / 4);
}

int64_t tg_meetings_least_slack(const struct tg_meetings *meetings, const int64_t *offsets)
{
    int64_t *trial = tg_allocate(meetings->clock_count, sizeof *trial);
    int64_t too_little = -1, enough = tg_meetings_violation(meetings, offsets);
    for (int64_t slack = 0; enough - too_little > 1 + enough / 16;
         slack = too_little + (enough - too_little) / 2) {
        memcpy(trial, offsets, meetings->clock_count * sizeof *trial);
        *(relax(meetings, slack, DOWN, trial) ? &enough : &too_little) = slack;
    }
    free(trial);
    return enough;
}

void tg_meetings_bound(const struct tg_meetings *meetings, uint32_t reference, struct tg_offset_range *ranges)
{
    size_t count = meetings->clock_count;
    int64_t *down = tg_allocate(2 * count, sizeof *down), *up = down + count;
    for (size_t clock = 0; clock < count; clock++)
        down[clock] = up[clock] = clock == reference ? 0 : INT64_MAX;
    relax(meetings, meetings->slack, DOWN, down);
    relax(meetings, meetings->slack, UP, up);
    for (size_t clock = 0; clock < count; clock++)
        ranges[clock] =
            (struct tg_offset_range){up[clock] == INT64_MAX ? INT64_MIN : -up[clock], down[clock]};
    free(down);
}

/* Halfway between the nearest solution below and the nearest above, which is one too. */
void tg_meetings_fit(const struct tg_meetings *meetings, int64_t *offsets)
{
    int64_t *up = tg_allocate(meetings->clock_count, sizeof *up);
    for (size_t clock = 0; clock < meetings->clock_count; clock++)
        up[clock] = -offsets[clock];
    relax(meetings, meetings->slack, DOWN, offsets);
    relax(meetings, meetings->slack, UP, up);
    for (size_t clock = 0; clock < meetings->clock_count; clock++)
        offsets[clock] += (-up[clock] - offsets[clock]) / 2;
    free(up);
}
