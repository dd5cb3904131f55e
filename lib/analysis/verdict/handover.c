#include "analysis/verdict/handover.h"

static size_t count_released_before(const struct tg_location *location, int64_t time)
{
    return time == INT64_MIN
               ? 0
               : TG_COUNT_UP_TO(location->waits.items, location->waits.count, release, time - 1);
}

struct tg_handover tg_plan_handover(const struct tg_job_graph *graph, int64_t next_loaded)
{
    struct tg_handover handover = {0};
    for (size_t index = 0; index < graph->locations.count; index++) {
        const struct tg_location *location = &graph->locations.items[index];
        size_t first = count_released_before(location, next_loaded),
               end = count_released_before(location, graph->owned.end);
        *tg_map_add(&handover.location_index, tg_location_key(location)) = TG_APPEND(
            handover.locations, (struct tg_handover_location){handover.releases.count, end - first});
        for (size_t i = first; i < end; i++)
            TG_APPEND(handover.releases, location->waits.items[i].release);
        TG_APPEND(handover.releases, graph->owned.end);
    }
    return handover;
}

void tg_handover_free(struct tg_handover *handover)
{
    tg_map_free(&handover->location_index);
    free(handover->locations.items);
    free(handover->releases.items);
}

int64_t *tg_hand_over_displacements(const struct tg_handover *handover, const struct tg_replay *replay)
{
    int64_t *displacements = tg_allocate(handover->releases.count, sizeof *displacements),
            border = replay->graph->owned.end;
    for (uint32_t index = 0; index < handover->locations.count; index++) {
        const struct tg_location *location = &replay->graph->locations.items[index];
        struct tg_handover_location handed = handover->locations.items[index];
        size_t end = count_released_before(location, border);
        for (size_t i = 0; i < handed.waits; i++) {
            struct tg_point released = {handover->releases.items[handed.first + i], index,
                                        (uint32_t)(end - handed.waits + i + 1)};
            displacements[handed.first + i] = tg_replay_time(replay, released) - released.time;
        }
        displacements[handed.first + handed.waits] =
            location->kind == TG_HOST && location->begin < border
                ? tg_replay_time(replay, (struct tg_point){border, index, (uint32_t)end}) - border
                : TG_UNSEEN;
    }
    return displacements;
}

int64_t tg_take_over_displacements(struct tg_replay *replay, uint32_t index,
                                   const struct tg_handover *handover, const int64_t *displacements)
{
    const struct tg_location *location = &replay->graph->locations.items[index];
    int64_t *lags = replay->lags + location->first_wait, least = INT64_MAX,
            border = replay->graph->owned.first;
    for (size_t i = 0; i < location->waits.count; i++)
        lags[i] = TG_UNSEEN;
    replay->first_displacements[index] = TG_UNSEEN;
    const uint64_t *entry = tg_map_find(&handover->location_index, tg_location_key(location));
    if (!entry)
        return least;
    struct tg_handover_location handed = handover->locations.items[*entry];
    const int64_t *releases = handover->releases.items + handed.first;
    displacements += handed.first;
    if (displacements[handed.waits] != TG_UNSEEN) {
        least = displacements[handed.waits];
        replay->first_displacements[index] = least + tg_replay_saved_by(replay, index, border);
    }
    /* The two sections' waits are paired from the last, because a margin may lack its earliest waits and
     * several can end at one instant. */
    size_t position = handed.waits;
    for (size_t i = count_released_before(location, border); i-- > 0;) {
        while (position > 0 && releases[position - 1] > location->waits.items[i].release)
            position--;
        if (position > 0 && releases[position - 1] == location->waits.items[i].release) {
            position--;
            lags[i] = displacements[position] + tg_replay_saved_by(replay, index, releases[position]);
            least = TG_MIN(least, displacements[position]);
        }
    }
    return least;
}
