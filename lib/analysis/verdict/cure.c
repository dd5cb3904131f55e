#include "analysis/verdict/cure.h"

#include "analysis/verdict/lineup.h"

struct cure {
    const struct tg_usage *usage;
    const struct tg_suspect *suspects[TG_MOST_SUSPECTS];
    struct tg_map reliefs[TG_MOST_SUSPECTS]; /* by cell */
    size_t count;
    bool *touched; /* by rank */
    struct tg_comparison starts;
};

static const struct tg_relief *relief_at(const struct cure *cure, size_t suspect, size_t period, int rank)
{
    const uint64_t *entry = tg_map_find(&cure->reliefs[suspect], tg_cell(cure->usage->periods, period, rank));
    return entry ? tg_map_pointer(*entry) : NULL;
}

static bool touches(const void *context, int rank)
{
    return ((const struct cure *)context)->touched[rank];
}

static double share_saved(const void *context, int rank, const struct tg_stretch *stretch)
{
    const struct cure *cure = context;
    double left = 1;
    for (size_t i = 0; i < cure->count; i++) {
        const struct tg_relief *relief = tg_is_part_of(stretch->activity, cure->suspects[i]->subject)
                                             ? relief_at(cure, i, stretch->period, rank)
                                             : NULL;
        left *= relief && relief->of > 0 ? 1 - (double)relief->time / (double)relief->of : 1;
    }
    return 1 - left;
}

/* A lasting delay was there before the window too, and may have made the rank late into it. */
static int64_t head_start(const void *context, struct tg_cast cast)
{
    const struct cure *cure = context;
    int rank = cure->usage->graph->actors.items[cast.first].rank;
    size_t period = tg_first_period(cure->usage->graph, cast);
    int64_t delay = 0;
    for (size_t i = 0; period > 0 && i < cure->count; i++) {
        const struct tg_suspect *suspect = cure->suspects[i];
        const struct tg_relief *relief = relief_at(cure, i, period, rank);
        if (relief && (suspect->subject == TG_BEFORE_WINDOW ||
                       (suspect->rhythm == TG_STEADY && suspect->scope <= TG_SCOPE_HOST)))
            delay += relief->time;
    }
    return TG_MAX(TG_MIN(delay, cure->starts.excess[tg_cell(cure->usage->periods, period, rank)]), 0);
}

int64_t tg_time_when_cured(const struct tg_replay *replay, const struct tg_usage *usage,
                           const struct tg_suspects *suspects, uint32_t cured)
{
    struct cure cure = {usage, .touched = tg_allocate((size_t)usage->periods->world_size, sizeof(bool)),
                        .starts = tg_compare(usage, TG_BEFORE_WINDOW)};
    for (size_t i = 0; i < suspects->count; i++) {
        if (!(cured >> i & 1))
            continue;
        const struct tg_suspect *suspect = cure.suspects[cure.count] = &suspects->items[i];
        for (size_t k = 0; k < suspect->reliefs.count; k++) {
            const struct tg_relief *relief = &suspect->reliefs.items[k];
            *tg_map_add(&cure.reliefs[cure.count], tg_cell(usage->periods, relief->period, relief->rank)) =
                (uintptr_t)relief;
            cure.touched[relief->rank] = true;
        }
        cure.count++;
    }
    int64_t time = tg_replay_run(replay, &(struct tg_change){&cure, touches, share_saved, head_start});
    for (size_t i = 0; i < cure.count; i++)
        tg_map_free(&cure.reliefs[i]);
    tg_comparison_free(&cure.starts);
    free(cure.touched);
    return time;
}
