/* Until the end, the whole's gains are in nanoseconds. */
#include "analysis/verdict/joining.h"

#include <math.h>
#include <string.h>

#include "analysis/verdict/findings.h"
#include "analysis/verdict/overview.h"

enum {
    MOST_PAIRS = 200000
};

static void *extend(void *items, size_t count, size_t added, size_t item_size)
{
    char *longer = realloc(items, (count + added) * item_size + 1);
    if (!longer)
        tg_out_of_memory();
    memset(longer + count * item_size, 0, added * item_size);
    return longer;
}

/* Every section's period 0 goes into the whole's. */
static void join_periods(struct tg_stragglers *whole, const struct tg_stragglers *section)
{
    struct tg_periods *periods = &whole->periods;
    size_t known = periods->count, first = TG_MAX(known, 1),
           added = first + section->periods.count - 1 - known, ranks = (size_t)periods->world_size;
    periods->steps = extend(periods->steps, known, added, sizeof *periods->steps);
    periods->lengths = extend(periods->lengths, known * ranks, added * ranks, sizeof *periods->lengths);
    whole->caused_by_cell = extend(whole->caused_by_cell, known * ranks, added * ranks, sizeof(double));
    periods->count += added;
    periods->steps[0] = TG_NONE;
    for (size_t period = 0; period < section->periods.count; period++) {
        size_t place = period > 0 ? first + period - 1 : 0;
        if (section->periods.are_steps)
            periods->steps[place] = section->periods.steps[period];
        for (size_t rank = 0; rank < ranks; rank++) {
            periods->lengths[place * ranks + rank] += section->periods.lengths[period * ranks + rank];
            whole->caused_by_cell[place * ranks + rank] += section->caused_by_cell[period * ranks + rank];
        }
    }
}

static void join_ranks(struct tg_stragglers *whole, const struct tg_stragglers *section)
{
    for (size_t i = 0; i < section->ranks.count; i++) {
        const struct tg_rank_waits *part = &section->ranks.items[i];
        if (i == whole->ranks.count)
            TG_APPEND(whole->ranks, (struct tg_rank_waits){part->rank, TG_NONE});
        struct tg_rank_waits *rank = &whole->ranks.items[i];
        rank->stage = rank->stage == TG_NONE ? part->stage : rank->stage;
        rank->waited += part->waited;
        rank->caused += part->caused;
        rank->on_critical_path += part->on_critical_path;
        for (int time_class = 0; time_class < TG_TIME_CLASS_COUNT; time_class++)
            rank->time[time_class] += part->time[time_class];
    }
}

static void join_pairs(struct tg_stragglers *whole, const struct tg_stragglers *section)
{
    struct tg_map index = {0};
    for (size_t i = 0; i < whole->pairs.count; i++)
        *tg_map_add(&index, tg_pair_key(whole->pairs.items[i])) = i;
    for (size_t i = 0; i < section->pairs.count; i++) {
        const uint64_t *known = tg_map_find(&index, tg_pair_key(section->pairs.items[i]));
        if (known)
            whole->pairs.items[*known].time += section->pairs.items[i].time;
        else if (i < MOST_PAIRS)
            TG_APPEND(whole->pairs, section->pairs.items[i]);
    }
    TG_SORT(whole->pairs, tg_longest_pair_first);
    whole->pairs.count = TG_MIN(whole->pairs.count, MOST_PAIRS);
    tg_map_free(&index);
}

static void join_critical_path(struct tg_stragglers *whole, const struct tg_stragglers *section)
{
    for (size_t i = 0; i < section->critical_path.count; i++) {
        struct tg_share share = section->critical_path.items[i];
        while (whole->critical_path.count <= share.activity)
            TG_APPEND(whole->critical_path, (struct tg_share){(uint32_t)whole->critical_path.count});
        whole->critical_path.items[share.activity].time += share.time;
    }
}

static bool are_one(const struct tg_finding *a, const struct tg_finding *b)
{
    return a->scope == b->scope && strcmp(a->cause, b->cause) == 0 &&
           (a->scope == TG_SCOPE_MOVING ||
            (a->ranks.count == b->ranks.count &&
             memcmp(a->ranks.items, b->ranks.items, a->ranks.count * sizeof(int)) == 0));
}

/* The costlier of the two explains the delay. */
static void absorb(struct tg_finding *finding, const struct tg_finding *later)
{
    double own = (double)TG_MAX(finding->steps.count, 1), other = (double)TG_MAX(later->steps.count, 1);
    int64_t delay =
        finding->steps.count == 0 && !finding->persistent && !later->persistent
            ? finding->delay + later->delay
            : llround(((double)finding->delay * own + (double)later->delay * other) / (own + other));
    const struct tg_finding *costlier = later->cost > finding->cost ? later : finding;
    double scale = (double)delay / (double)TG_MAX(costlier->delay, 1);
    for (size_t i = 0; i < costlier->part_count; i++)
        finding->parts[i] =
            (struct tg_share){costlier->parts[i].activity, llround(scale * (double)costlier->parts[i].time)};
    finding->part_count = costlier->part_count;
    finding->kind = costlier->kind;
    finding->delay = delay;
    finding->persistent |= later->persistent;
    finding->cost += later->cost;
    finding->gain += later->gain;
    finding->gain_if_last += later->gain_if_last;
    finding->least_gain = fmin(finding->least_gain, later->least_gain);
    for (size_t i = 0; i < later->steps.count; i++)
        TG_APPEND(finding->steps, later->steps.items[i]);
    for (size_t i = 0, known = finding->ranks.count; i < later->ranks.count; i++)
        if (finding->scope == TG_SCOPE_MOVING &&
            !bsearch(&later->ranks.items[i], finding->ranks.items, known, sizeof(int), tg_compare_int))
            TG_APPEND(finding->ranks, later->ranks.items[i]);
    if (finding->scope == TG_SCOPE_MOVING)
        TG_SORT(finding->ranks, tg_compare_int);
}

static void join_findings(struct tg_stragglers *whole, struct tg_stragglers *section)
{
    for (size_t i = 0; i < section->findings.count; i++) {
        struct tg_finding *finding = &section->findings.items[i];
        finding->gain *= (double)section->replayed_time;
        finding->gain_if_last *= (double)section->replayed_time;
        finding->steps.count = whole->periods.are_steps ? finding->steps.count : 0;
        size_t known = 0;
        while (known < whole->findings.count && !are_one(&whole->findings.items[known], finding))
            known++;
        if (known == whole->findings.count) {
            TG_APPEND(whole->findings, *finding);
        } else {
            absorb(&whole->findings.items[known], finding);
            tg_finding_free(finding);
        }
    }
    section->findings.count = 0;
}

void tg_join_section(struct tg_stragglers *whole, struct tg_stragglers *section)
{
    whole->matched += section->matched;
    whole->unmatched += section->unmatched;
    whole->violations += section->violations;
    whole->wall_time += section->wall_time;
    whole->replayed_time += section->replayed_time;
    whole->critical_time += section->critical_time;
    whole->total_wait += section->total_wait;
    whole->unexplained_wait += section->unexplained_wait;
    whole->gain_of_all += section->gain_of_all * (double)section->replayed_time;
    if (section->graph.actors.count > 0)
        join_periods(whole, section);
    join_ranks(whole, section);
    join_pairs(whole, section);
    join_critical_path(whole, section);
    join_findings(whole, section);
}

void tg_finish_joining(struct tg_stragglers *whole)
{
    double time = (double)TG_MAX(whole->replayed_time, 1), dropped = 0;
    size_t kept = 0;
    for (size_t i = 0; i < whole->findings.count; i++) {
        struct tg_finding finding = whole->findings.items[i];
        finding.gain /= time;
        finding.gain_if_last /= time;
        if (fmax(finding.gain, finding.gain_if_last) >= finding.least_gain) {
            whole->findings.items[kept++] = finding;
        } else {
            dropped += finding.gain_if_last;
            tg_finding_free(&finding);
        }
    }
    whole->findings.count = kept;
    whole->gain_of_all = kept > 0 ? fmax(whole->gain_of_all / time - dropped, 0) : 0;
    tg_pronounce(whole);

    TG_SORT(whole->critical_path, tg_largest_share_first);
    while (whole->critical_path.count > 0 && TG_LAST(whole->critical_path).time == 0)
        whole->critical_path.count--;
    whole->periods.count = TG_MAX(whole->periods.count, 1);
    whole->periods.typical_length = tg_typical_length(&whole->periods);
    whole->step_count = whole->periods.are_steps ? whole->periods.count - 1 : 0;
}
