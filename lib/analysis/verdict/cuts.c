#include "analysis/verdict/cuts.h"

enum {
    SLACK_RATIO = 8 /* ranks meet if they are within this fraction of an iteration */
};

struct cutter {
    const struct tg_main_loop *loop;
    const struct tg_times *call_ends;
    size_t *next; /* by rank: the index of its next mark */
    int64_t slack;
};

/* Returns the time of the last of the ranks' next marks, or INT64_MAX if a rank has none. */
static int64_t last_of_next_marks(const struct cutter *cutter)
{
    int64_t last = INT64_MIN;
    for (int rank = 0; rank < cutter->loop->world_size; rank++) {
        const struct tg_loop *own = cutter->loop->ranks[rank].main;
        if (own)
            last = TG_MAX(last, cutter->next[rank] < own->marks.count ? own->marks.items[cutter->next[rank]]
                                                                      : INT64_MAX);
    }
    return last;
}

/* Finds where the rank meets the others at this time, and returns whether it does. */
static bool meets(const struct cutter *cutter, int rank, int64_t time, int64_t *cut)
{
    const struct tg_loop *own = cutter->loop->ranks[rank].main;
    *cut = time;
    if (!own)
        return true;
    const int64_t *mark = &own->marks.items[cutter->next[rank]];
    if (mark < &TG_LAST(own->marks) && mark[1] <= time + cutter->slack)
        return false;
    const struct tg_times *ends = &cutter->call_ends[rank];
    size_t first = tg_count_up_to(ends->items, ends->count, sizeof *ends->items, 0,
                                  TG_MAX(*mark, time - cutter->slack) - 1);
    if (first == ends->count)
        return false;
    *cut = ends->items[first];
    return *cut <= time + cutter->slack;
}

/* Pairs the ranks' marks in their order from `after` on. Returns how many cuts it tried. */
static size_t cut_between(struct tg_times *cuts, const struct cutter *cutter, int64_t after, int64_t before)
{
    const struct tg_main_loop *loop = cutter->loop;
    for (int rank = 0; rank < loop->world_size; rank++) {
        const struct tg_loop *own = loop->ranks[rank].main;
        if (own)
            cutter->next[rank] =
                tg_count_up_to(own->marks.items, own->marks.count, sizeof(int64_t), 0, after);
    }
    size_t tried = 0;
    for (int64_t time; (time = last_of_next_marks(cutter)) < before; tried++) {
        bool all_meet = true;
        TG_RESERVE(*cuts, cuts->count + (size_t)loop->world_size);
        for (int rank = 0; rank < loop->world_size; rank++) {
            all_meet = all_meet && meets(cutter, rank, time, &cuts->items[cuts->count + (size_t)rank]);
            cutter->next[rank]++;
        }
        cuts->count += all_meet ? (size_t)loop->world_size : 0;
    }
    return tried;
}

size_t tg_cut_at_iterations(struct tg_times *cuts, const struct tg_main_loop *loop,
                            const struct tg_times *call_ends, struct tg_interval interval)
{
    int64_t usual = INT64_MAX;
    for (int rank = 0; rank < loop->world_size; rank++) {
        const struct tg_loop *own = loop->ranks[rank].main;
        if (own)
            usual = own->stride == 1 ? TG_MIN(usual, own->usual_time) : 0;
    }
    if (usual == 0 || interval.end - interval.first < usual)
        return 0;
    struct cutter cutter = {loop, call_ends, tg_allocate((size_t)loop->world_size, sizeof(size_t)),
                            usual / SLACK_RATIO};
    int64_t before = interval.end - 2 * cutter.slack;
    size_t tried = cut_between(cuts, &cutter, interval.first + cutter.slack, before);
    /* A marker early in the first iteration may stand for the end of the one before. */
    struct tg_times others = {0};
    if (2 * cuts->count < tried * (size_t)loop->world_size)
        cut_between(&others, &cutter, interval.first + usual / 2, before);
    if (others.count > cuts->count) {
        free(cuts->items);
        *cuts = others;
    } else {
        free(others.items);
    }
    free(cutter.next);
    return tried;
}
