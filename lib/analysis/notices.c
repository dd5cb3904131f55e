#include "analysis/notices.h"

#include <math.h>
#include <sched.h>
#include <string.h>

#include "analysis/surroundings.h"
#include "core/clock.h"

struct placed_rank {
    int rank;
    const char *host;
    cpu_set_t cores;
    int core_count;
    struct tg_surroundings use; /* It has no lists. */
    bool is_noted;
};

/* Ranks that are judged together. Their `use` is that of one rank with all their threads, over a second. */
struct group {
    TG_ARRAY(int) ranks;
    struct tg_surroundings use;
};

/* Returns false for a list that was cut short. */
static bool parse_cores(const char *list, cpu_set_t *cores)
{
    for (int64_t first, last; list && tg_take_number(&list, CPU_SETSIZE - 1, &first); list++) {
        last = first;
        if (*list == '-') {
            list++;
            tg_take_number(&list, CPU_SETSIZE - 1, &last);
        }
        for (int64_t core = first; core <= last; core++)
            CPU_SET(core, cores);
        if (*list != ',')
            return *list == '\0';
    }
    return false;
}

static int64_t in_a_second(int64_t time, int64_t covered)
{
    return (int64_t)fmin(1e9 * (double)time / (double)covered, 1e14);
}

static void join(struct group *group, const struct placed_rank *rank)
{
    TG_APPEND(group->ranks, rank->rank);
    group->use.covered = TG_SECOND;
    group->use.busy_threads += TG_MIN(rank->use.busy_threads, 1 << 14);
    group->use.runnable += in_a_second(rank->use.runnable, rank->use.covered);
    group->use.running_or_runnable += in_a_second(rank->use.running_or_runnable, rank->use.covered);
}

static void note(struct tg_notice *notice, struct group *group, const cpu_set_t *cores)
{
    double threads = fmax(group->use.busy_threads, (double)group->ranks.count);
    double waiting = fmin((double)group->use.runnable / (double)group->use.covered / threads, 1);
    for (size_t i = 0; i < group->ranks.count; i++)
        TG_APPEND(notice->ranks, group->ranks.items[i]);
    if (notice->worst.count > 0 && waiting <= notice->waiting)
        return;
    notice->worst.count = 0;
    for (size_t i = 0; i < group->ranks.count; i++)
        TG_APPEND(notice->worst, group->ranks.items[i]);
    int numbers[CPU_SETSIZE];
    notice->cores = 0;
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, cores))
            numbers[notice->cores++] = core;
    tg_list_format(notice->core_list, sizeof notice->core_list, numbers, (size_t)notice->cores);
    notice->busy_threads = group->use.busy_threads;
    notice->waiting = waiting;
}

static bool is_confined(const struct placed_rank *rank, const cpu_set_t *cores)
{
    cpu_set_t both;
    CPU_AND(&both, &rank->cores, cores);
    return !rank->is_noted && CPU_EQUAL(&both, &rank->cores);
}

/* More ranks than cores must share them. With fewer, their threads must be seen to wait. */
static void judge_cores(struct tg_notice *notice, struct placed_rank *ranks, size_t count, cpu_set_t cores)
{
    struct group group = {.use.cores = CPU_COUNT(&cores)};
    for (size_t i = 0; i < count; i++)
        if (is_confined(&ranks[i], &cores))
            join(&group, &ranks[i]);
    if (group.ranks.count > 1 &&
        (group.ranks.count > (size_t)group.use.cores || tg_has_too_many_threads(&group.use))) {
        note(notice, &group, &cores);
        for (size_t i = 0; i < count; i++)
            ranks[i].is_noted |= is_confined(&ranks[i], &cores);
    }
    free(group.ranks.items);
}

/* Returns all cores of those ranks that have a core in common with another. */
static cpu_set_t overlapping_cores(const struct placed_rank *ranks, size_t count)
{
    cpu_set_t once = {0}, twice = {0}, all = {0}, both;
    for (size_t i = 0; i < count; i++)
        if (!ranks[i].is_noted) {
            CPU_AND(&both, &once, &ranks[i].cores);
            CPU_OR(&twice, &twice, &both);
            CPU_OR(&once, &once, &ranks[i].cores);
        }
    for (size_t i = 0; i < count; i++) {
        CPU_AND(&both, &twice, &ranks[i].cores);
        if (!ranks[i].is_noted && CPU_COUNT(&both) > 0)
            CPU_OR(&all, &all, &ranks[i].cores);
    }
    return all;
}

/* The smallest sets of cores come first, so that a notice names no more ranks than it must. */
static void judge_host(struct tg_notice *notice, struct placed_rank *ranks, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (i == 0 || !CPU_EQUAL(&ranks[i].cores, &ranks[i - 1].cores))
            judge_cores(notice, ranks, count, ranks[i].cores);
    judge_cores(notice, ranks, count, overlapping_cores(ranks, count));
}

static void judge_threads(struct tg_notice *notice, const struct placed_rank *rank)
{
    if (!tg_has_too_many_threads(&rank->use))
        return;
    struct group group = {0};
    join(&group, rank);
    note(notice, &group, &rank->cores);
    free(group.ranks.items);
}

static int by_host_and_cores(const void *left, const void *right)
{
    const struct placed_rank *a = left, *b = right;
    int order = strcmp(a->host, b->host);
    order = order ? order : TG_COMPARE(a->core_count, b->core_count);
    return order ? order : memcmp(&a->cores, &b->cores, sizeof a->cores);
}

bool tg_find_notices(struct tg_notices *notices, const struct tg_trace *trace,
                     const struct tg_selection *selection)
{
    TG_ARRAY(struct placed_rank) ranks = {0};
    bool read = true;
    for (int rank = 0; read && rank < trace->world_size; rank++) {
        if (!tg_trace_recorded(trace, rank))
            continue;
        struct placed_rank placed = {rank, trace->ranks[rank].note->host};
        struct tg_surroundings all;
        read = tg_survey_surroundings(&all, trace, selection, rank);
        placed.use = (struct tg_surroundings){.covered = all.covered,
                                              .running_or_runnable = all.running_or_runnable,
                                              .runnable = all.runnable,
                                              .cores = all.cores,
                                              .busy_threads = all.busy_threads};
        if (all.covered > 0 && parse_cores(all.core_list, &placed.cores)) {
            placed.core_count = CPU_COUNT(&placed.cores);
            judge_threads(&notices->of[TG_TOO_MANY_THREADS], &placed);
            TG_APPEND(ranks, placed);
        }
        tg_surroundings_free(&all);
    }
    TG_SORT(ranks, by_host_and_cores);
    for (size_t first = 0, end = 0; first < ranks.count; first = end) {
        while (end < ranks.count && strcmp(ranks.items[end].host, ranks.items[first].host) == 0)
            end++;
        if (ranks.items[first].host[0])
            judge_host(&notices->of[TG_SHARED_CORES], ranks.items + first, end - first);
    }
    free(ranks.items);
    for (int kind = 0; kind < TG_NOTICE_KIND_COUNT; kind++) {
        TG_SORT(notices->of[kind].ranks, tg_compare_int);
        TG_SORT(notices->of[kind].worst, tg_compare_int);
    }
    return read;
}

void tg_notices_free(struct tg_notices *notices)
{
    for (int kind = 0; kind < TG_NOTICE_KIND_COUNT; kind++) {
        free(notices->of[kind].ranks.items);
        free(notices->of[kind].worst.items);
    }
}
