#include "analysis/verdict/what_if.h"

#include <math.h>
#include <string.h>

#include "analysis/verdict/handover.h"
#include "work/progress.h"

/* One segment holds a whole delay if it exceeds the mean of the others by that delay, to within this
 * share. */
#define STALL_FIT 0.1

/* The time to remove from one subject in one cell, and the segments that it falls on. It is taken from where
 * the delay was: from one segment if that holds all of it, and otherwise first from the time that kept other
 * ranks waiting. */
struct target {
    double time, excess;
    /* These sum the segments: their whole length, the part that kept others waiting, that part after widen(),
     * and their number. */
    double all, late, widened, count;
    const struct tg_segment *longest;
    bool is_uniform;
};

struct replayer {
    const struct tg_activity_table *table;
    const struct tg_peers *peers;
    const struct tg_sections *sections;
    const struct tg_job_graph *graph;
    struct tg_replay replay;
    struct tg_handover received;
    int64_t **received_displacements; /* by what-if */
    bool *has_period;                 /* by period: whether the section has segments in it */

    /* The rest describes the what-if that is being replayed. */
    TG_ARRAY(struct target) targets;
    struct tg_map target_index; /* by cell and subject */
    bool *is_touched;           /* by cell */
    bool *touches_rank;
};

static struct target *target_of(const struct replayer *replayer, size_t cell, uint32_t subject)
{
    const uint64_t *entry = tg_map_find(&replayer->target_index, (uint64_t)cell << 32 | subject);
    return entry ? &replayer->targets.items[*entry - 1] : NULL;
}

static void list_targets(struct replayer *replayer, const struct tg_what_if *what_if)
{
    replayer->targets.count = 0;
    tg_map_clear(&replayer->target_index);
    memset(replayer->is_touched, 0, replayer->table->cells.count * sizeof *replayer->is_touched);
    memset(replayer->touches_rank, 0,
           (size_t)replayer->table->trace->world_size * sizeof *replayer->touches_rank);
    for (size_t change = 0; change < what_if->changes.count; change++) {
        for (size_t i = 0; i < what_if->changes.items[change]->count; i++) {
            struct tg_time_removed removal = what_if->changes.items[change]->items[i];
            if (!replayer->has_period[tg_period_of(&replayer->table->periods, removal.cell)] &&
                removal.subject != TG_BEFORE_WINDOW)
                continue;
            uint64_t *entry =
                tg_map_add(&replayer->target_index, (uint64_t)removal.cell << 32 | removal.subject);
            if (*entry == 0)
                *entry = TG_APPEND(replayer->targets, (struct target){0}) + 1;
            replayer->targets.items[*entry - 1].time += (double)removal.time;
            replayer->targets.items[*entry - 1].excess += (double)removal.excess;
            replayer->targets.items[*entry - 1].is_uniform |= what_if->changes.items[change]->is_uniform;
            replayer->is_touched[removal.cell] =
                replayer->touches_rank[tg_rank_of(&replayer->table->periods, removal.cell)] = true;
        }
    }
}

/* A segment can be shortened through its activity, and through the sum of its class. Finds the targets of
 * both; either may be NULL. */
static void find_targets(const struct replayer *replayer, int rank, const struct tg_segment *segment,
                         struct target *found[2])
{
    size_t cell = tg_cell(&replayer->table->periods, segment->period, rank);
    enum tg_time_class time_class = tg_class_of(segment->activity);
    found[0] = replayer->is_touched[cell] ? target_of(replayer, cell, segment->activity) : NULL;
    found[1] = replayer->is_touched[cell] && tg_is_work_class(time_class)
                   ? target_of(replayer, cell, tg_sum_of(time_class))
                   : NULL;
}

/* Other ranks have slack, so they wait for only a part of a long delay. The delay is taken to be up to twice
 * that part. */
static double widen(double lateness)
{
    return fmin(2 * lateness, 1);
}

static double length_of(const struct tg_segment *segment)
{
    return (double)(segment->end - segment->begin);
}

static void add_to_target(struct target *target, const struct tg_segment *segment, double lateness)
{
    if (!target)
        return;
    target->all += length_of(segment);
    target->late += length_of(segment) * lateness;
    target->widened += length_of(segment) * widen(lateness);
    target->count++;
    if (!target->longest || length_of(segment) > length_of(target->longest))
        target->longest = segment;
}

static void measure_targets(struct replayer *replayer)
{
    for (size_t index = 0; index < replayer->graph->locations.count; index++) {
        const struct tg_location *location = &replayer->graph->locations.items[index];
        for (size_t i = 0; replayer->touches_rank[location->rank] && i < location->segments.count; i++) {
            double lateness = replayer->sections->blame.lateness[location->first_segment + i];
            struct target *found[2];
            find_targets(replayer, location->rank, &location->segments.items[i], found);
            add_to_target(found[0], &location->segments.items[i], lateness);
            add_to_target(found[1], &location->segments.items[i], lateness);
        }
    }
}

/* Returns the delay that the longest segment holds, or 0 if the delay is not in that segment alone. */
static double stall_in(const struct target *target)
{
    double longest = length_of(target->longest);
    double overhang = longest - (target->all - longest) / fmax(target->count - 1, 1);
    return fabs(overhang - target->excess) <= STALL_FIT * target->excess ? overhang : 0;
}

/* Returns the share of the segment that the target removes. It is negative where work is added. */
static double share_saved(const struct target *target, const struct tg_segment *segment, double lateness)
{
    if (!target)
        return 0;
    if (target->time <= 0 || target->is_uniform)
        return target->time / target->all;
    double stall = fmin(stall_in(target), target->time);
    if (stall > 0)
        return (segment == target->longest ? stall / length_of(segment) : 0) +
               (target->time - stall) / target->all;
    if (target->time <= target->late)
        return lateness * target->time / target->late;
    if (target->time <= target->widened)
        return lateness + (widen(lateness) - lateness) * (target->time - target->late) /
                              (target->widened - target->late);
    return lateness + (1 - lateness) * (target->time - target->late) / fmax(target->all - target->late, 1);
}

static void fill_savings(struct replayer *replayer, const struct tg_what_if *what_if)
{
    for (size_t index = 0; index < replayer->graph->locations.count; index++) {
        const struct tg_location *location = &replayer->graph->locations.items[index];
        int64_t *saved = tg_replay_savings(&replayer->replay, index);
        if (!replayer->touches_rank[location->rank] && what_if->network == TG_RECORDED_NETWORK) {
            memset(saved, 0, (location->segments.count + 1) * sizeof *saved);
            continue;
        }
        for (size_t i = 0; i < location->segments.count; i++) {
            const struct tg_segment *segment = &location->segments.items[i];
            double lateness = replayer->sections->blame.lateness[location->first_segment + i];
            struct target *found[2];
            find_targets(replayer, location->rank, segment, found);
            double share =
                fmin(share_saved(found[0], segment, lateness) + share_saved(found[1], segment, lateness), 1);
            bool transfers = tg_class_of(segment->activity) == TG_TRANSFER ||
                             segment->activity == TG_UNMATCHED ||
                             (segment->activity == TG_QUEUED && location->kind == TG_WORKER_THREAD);
            if (what_if->network != TG_RECORDED_NETWORK && transfers)
                share = 1;
            saved[i + 1] = saved[i] + (share == 0 ? 0 : llround(share * length_of(segment)));
        }
    }
}

static int64_t late_start_removed(const struct replayer *replayer, const struct tg_location *location)
{
    const struct tg_recording_extent *extent =
        tg_extent_of(replayer->table, location->rank, location->recording);
    const struct target *target =
        extent ? target_of(replayer, tg_cell(&replayer->table->periods, extent->first_period, location->rank),
                           TG_BEFORE_WINDOW)
               : NULL;
    return target ? llround(target->time) : 0;
}

/* Sets the displacement with which each of a rank's locations begins. A host thread continues where the last
 * section left it. A stream or a worker thread may have been idle all through the margin (the periods that a
 * section loads before its own), so it is free as early as anything on its rank. */
static void fill_known_displacements(struct replayer *replayer, size_t what_if,
                                     struct tg_rank_locations of_rank)
{
    const struct tg_job_graph *graph = replayer->graph;
    int64_t earliest = INT64_MAX;
    for (size_t index = of_rank.first; index < of_rank.end; index++) {
        int64_t least = tg_take_over_displacements(&replayer->replay, (uint32_t)index, &replayer->received,
                                                   replayer->received_displacements[what_if]);
        earliest = TG_MIN(earliest, least);
    }
    if (earliest == INT64_MAX)
        earliest = -late_start_removed(replayer, &graph->locations.items[of_rank.first]);
    for (size_t index = of_rank.first; index < of_rank.end; index++)
        if (replayer->replay.first_displacements[index] == TG_UNSEEN)
            replayer->replay.first_displacements[index] = earliest;
}

static void note_lengths(const struct replayer *replayer, struct tg_what_if *what_if)
{
    for (uint32_t index = 0; index < replayer->graph->locations.count; index++) {
        const struct tg_location *location = &replayer->graph->locations.items[index];
        const struct tg_recording_extent *extent =
            tg_extent_of(replayer->table, location->rank, location->recording);
        if (!extent || !tg_owns(replayer->graph, location->end))
            continue;
        int64_t *length = &what_if->lengths[replayer->peers->component_of[location->rank] *
                                                (replayer->table->trace->window_count + 1) +
                                            location->recording];
        int64_t own = tg_replay_time(&replayer->replay, tg_end_of(replayer->graph, index)) +
                      late_start_removed(replayer, location) - extent->times.first;
        *length = TG_MAX(*length, own);
    }
}

static void list_periods(struct replayer *replayer)
{
    memset(replayer->has_period, 0, replayer->table->periods.numbers.count * sizeof *replayer->has_period);
    for (size_t index = 0; index < replayer->graph->locations.count; index++) {
        const struct tg_location *location = &replayer->graph->locations.items[index];
        for (size_t i = 0; i < location->segments.count; i++)
            replayer->has_period[location->segments.items[i].period] = true;
    }
}

static void replay_section(struct replayer *replayer, struct tg_what_if *what_ifs, size_t count)
{
    const struct tg_sections *sections = replayer->sections;
    struct tg_handover passed = {0};
    if (sections->current + 1 < sections->bounds.count)
        passed =
            tg_plan_handover(replayer->graph, sections->bounds.items[sections->current + 1].loaded.first);
    tg_replay_prepare(&replayer->replay, replayer->graph);
    list_periods(replayer);
    for (size_t i = 0; i < count; i++) {
        list_targets(replayer, &what_ifs[i]);
        measure_targets(replayer);
        fill_savings(replayer, &what_ifs[i]);
        for (struct tg_rank_locations of_rank = {0}; of_rank.end < replayer->graph->locations.count;) {
            of_rank = tg_rank_locations_at(replayer->graph, of_rank.end);
            fill_known_displacements(replayer, i, of_rank);
        }
        replayer->replay.isolates_ranks = what_ifs[i].network == TG_NO_NETWORK;
        tg_replay_run(&replayer->replay);
        note_lengths(replayer, &what_ifs[i]);
        free(replayer->received_displacements[i]);
        replayer->received_displacements[i] = tg_hand_over_displacements(&passed, &replayer->replay);
    }
    tg_replay_free(&replayer->replay);
    tg_handover_free(&replayer->received);
    replayer->received = passed;
}

bool tg_replay_what_ifs(struct tg_what_ifs *what_ifs, struct tg_sections *sections,
                        const struct tg_activity_table *table, const struct tg_peers *peers)
{
    size_t first = 0;
    while (first < what_ifs->count && what_ifs->items[first].lengths)
        first++;
    if (first == what_ifs->count)
        return true;
    for (size_t i = first; i < what_ifs->count; i++)
        what_ifs->items[i].lengths =
            tg_allocate(peers->components.count * (table->trace->window_count + 1), sizeof(int64_t));
    struct replayer replayer = {table,
                                peers,
                                sections,
                                &sections->graph,
                                .received_displacements =
                                    tg_allocate(what_ifs->count - first, sizeof(int64_t *)),
                                .has_period = tg_allocate(table->periods.numbers.count, sizeof(bool)),
                                .is_touched = tg_allocate(table->cells.count, sizeof(bool)),
                                .touches_rank = tg_allocate((size_t)table->trace->world_size, sizeof(bool))};
    bool read = true;
    if (sections->bounds.count > 1)
        tg_progress_stage("replaying", (int64_t)sections->bounds.count);
    for (size_t index = 0; read && index < sections->bounds.count; index++, tg_progress_add(1)) {
        read = tg_sections_load(sections, index, NULL);
        if (read)
            replay_section(&replayer, what_ifs->items + first, what_ifs->count - first);
    }
    for (size_t i = 0; i < what_ifs->count - first; i++)
        free(replayer.received_displacements[i]);
    free(replayer.received_displacements);
    tg_handover_free(&replayer.received);
    free(replayer.has_period);
    free(replayer.targets.items);
    free(replayer.is_touched);
    free(replayer.touches_rank);
    tg_map_free(&replayer.target_index);
    return read;
}

int64_t tg_length_if(const struct tg_what_if *what_if, const struct tg_activity_table *table,
                     const struct tg_peers *peers, const bool *components)
{
    size_t recordings = table->trace->window_count + 1;
    int64_t length = 0;
    for (size_t recording = 0; recording < recordings; recording++) {
        int64_t longest = 0;
        for (size_t component = 0; component < peers->components.count; component++)
            if (!components || components[component])
                longest = TG_MAX(longest, what_if->lengths[component * recordings + recording]);
        length += longest;
    }
    return length;
}

void tg_what_ifs_free(struct tg_what_ifs *what_ifs)
{
    for (size_t i = 0; i < what_ifs->count; i++) {
        free(what_ifs->items[i].changes.items);
        free(what_ifs->items[i].lengths);
    }
    free(what_ifs->items);
}
