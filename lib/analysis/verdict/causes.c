#include "analysis/verdict/causes.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define MORE 1.1

struct shares {
    struct tg_share *items;
    size_t count, capacity;
};

/* The suspect's ranks weigh 1 together, and those that it is compared with -1. */
static double *weigh_ranks(const struct tg_suspect *suspect, const struct tg_stages *stages, int world_size)
{
    double *weights = tg_allocate((size_t)world_size, sizeof *weights), others = 0;
    for (size_t i = 0; i < suspect->ranks.count; i++)
        weights[suspect->ranks.items[i]] = 1 / (double)suspect->ranks.count;
    for (int rank = 0; rank < world_size; rank++) {
        bool is_peer = suspect->scope == TG_SCOPE_STAGE
                           ? stages->of_rank[rank] != TG_NONE
                           : stages->of_rank[rank] == stages->of_rank[suspect->ranks.items[0]];
        others += is_peer && weights[rank] == 0;
        weights[rank] = is_peer && weights[rank] == 0 ? -1 : weights[rank];
    }
    for (int rank = 0; rank < world_size; rank++)
        weights[rank] /= weights[rank] < 0 ? others : 1;
    return weights;
}

/* Each activity's extra time. For a delay that moves, that is its part of each relieved cell. */
static void split(struct shares *shares, const struct tg_suspect *suspect, const struct tg_usage *usage,
                  const double *weights)
{
    bool *affected = tg_allocate(usage->periods->count, sizeof *affected);
    for (size_t i = 0; i < suspect->periods.count; i++)
        affected[suspect->periods.items[i]] = true;
    for (uint32_t activity = 0; activity < tg_activity_count(usage->graph); activity++) {
        double extra = 0;
        for (size_t i = usage->first_use[activity];
             tg_is_part_of(activity, suspect->subject) && i < usage->first_use[activity + 1]; i++) {
            const struct tg_use *use = &usage->uses.items[i];
            extra += affected[use->period]
                         ? (double)use->time * (suspect->scope == TG_SCOPE_MOVING ? 1 : weights[use->rank])
                         : 0;
        }
        if (extra >= 1 || activity == suspect->subject)
            TG_APPEND(*shares, (struct tg_share){activity, llround(fmax(extra, 1))});
    }
    if (shares->count == 0)
        TG_APPEND(*shares, (struct tg_share){TG_NO_ANNOTATION, 1});
    TG_SORT(*shares, tg_largest_share_first);
    free(affected);
}

/* "layer*" if the largest shares, which make up most of the total, have names that begin alike. */
static char *name_family(const struct tg_job_graph *graph, const struct tg_share *shares, double total)
{
    const char *first = tg_activity_name(graph->names, shares->activity);
    size_t shared = strlen(first);
    for (int64_t covered = 0; (double)covered < 0.8 * total; covered += shares++->time)
        while (strncmp(first, tg_activity_name(graph->names, shares->activity), shared) != 0)
            shared--;
    char *name;
    if (asprintf(&name, shared >= 3 && first[0] != '(' ? "%.*s*" : "(several ranges)", (int)shared, first) <
        0)
        tg_out_of_memory();
    return name;
}

static enum tg_cause_kind kind_of(const struct tg_suspect *suspect, const struct tg_job_graph *graph,
                                  const struct shares *shares, const double *weights)
{
    enum tg_time_class time_class = tg_subject_class(suspect->subject);
    if (time_class == TG_TRANSFER)
        return TG_KIND_SLOW_TRANSFER;
    if (suspect->scope == TG_SCOPE_STAGE)
        return TG_KIND_MORE_WORK;
    if (suspect->scope == TG_SCOPE_MOVING || suspect->subject == TG_BEFORE_WINDOW)
        return TG_KIND_UNKNOWN;
    double own = 0, others = 0, in_operators = 0;
    bool shows_work = false; /* so that time without any is a stall */
    for (int rank = 0; rank < graph->trace->world_size; rank++) {
        for (size_t i = 0; weights[rank] != 0 && i < TG_MIN(shares->count, 64); i++) {
            struct tg_effort effort = tg_effort_of(graph, rank, shares->items[i].activity);
            *(weights[rank] > 0 ? &own : &others) += fabs(weights[rank]) * effort.amount;
            in_operators += weights[rank] * (double)effort.operators;
            shows_work |= effort.operators > 0;
        }
        for (size_t actor = graph->first_actor[rank];
             weights[rank] > 0 && actor < graph->first_actor[rank + 1]; actor++)
            shows_work |= graph->actors.items[actor].role != TG_HOST;
    }
    bool outside_operators = 2 * in_operators < (double)suspect->total;
    if (time_class == TG_GPU_WORK)
        return own > MORE * others ? TG_KIND_MORE_WORK : TG_KIND_SLOW_GPU;
    if (others > 0 && own > MORE * others)
        return TG_KIND_MORE_WORK;
    return outside_operators && (shows_work || suspect->rhythm == TG_ONE_OFF) ? TG_KIND_HOST_STALL
                                                                              : TG_KIND_UNKNOWN;
}

void tg_explain(struct tg_finding *finding, const struct tg_suspect *suspect, const struct tg_usage *usage)
{
    double *weights = weigh_ranks(suspect, usage->stages, usage->periods->world_size), total = 0;
    struct shares shares = {0};
    split(&shares, suspect, usage, weights);
    for (size_t i = 0; i < shares.count; i++)
        total += (double)shares.items[i].time;
    for (size_t i = 0;
         i < TG_MIN(shares.count, TG_MOST_PARTS) && (i == 0 || 20 * (double)shares.items[i].time >= total);
         i++)
        finding->parts[finding->part_count++] = (struct tg_share){
            shares.items[i].activity, llround((double)finding->delay * (double)shares.items[i].time / total)};

    bool one_stands_out = suspect->subject != TG_ALL_HOST_WORK || 3 * (double)shares.items->time >= total;
    finding->cause = one_stands_out ? strdup(tg_activity_name(usage->graph->names, shares.items->activity))
                                    : name_family(usage->graph, shares.items, total);
    if (!finding->cause)
        tg_out_of_memory();
    finding->kind = kind_of(suspect, usage->graph, &shares, weights);
    free(shares.items);
    free(weights);
}
