#include "agent/recovery/clocks.h"

#include <stdio.h>
#include <string.h>

#include "analysis/clocks/driver.h"
#include "analysis/matching.h"
#include "core/clock.h"

/* The matching keeps its operations in memory, so only some windows of a larger trace are read. */
#define MAX_OPERATIONS (INT64_C(4) << 20)

/* A time that was read on the CPU is off by at most this much. */
#define HOST_TIME_ERROR TG_MICROSECOND

/* Undoing the reader's alignment is exact to within this many nanoseconds. */
#define UNALIGN_ERROR 10

/* This is enough for any offset, at several times the largest --max-drift. */
#define MAX_UNALIGN_ROUNDS 64

struct clock {
    int leader; /* This is the clock's lowest rank, which gets the samples. */
    bool needs_samples, has_new_samples;
};

struct timed_match {
    int64_t time;
    const struct tg_match *match;
};

struct recovery {
    const struct tg_trace *trace;
    struct tg_clock_parameters parameters;
    struct tg_matching matching;
    TG_ARRAY(struct clock) clocks;        /* Rank 0's is the first. */
    uint32_t *clock_of;                   /* by rank */
    TG_ARRAY(struct timed_match) matches; /* those that constrain the clocks, by time */
    struct tg_clock_notes *samples;
};

static int64_t last_communication_of(const struct tg_trace_rank *rank)
{
    int64_t last = INT64_MIN;
    for (const struct tg_batch_row *row = rank->batches; row < rank->batches + rank->batch_count; row++)
        if (row->count[TG_OPERATIONS] > 0)
            last = TG_MAX(last, row->last_end + row->shift);
    return last;
}

/* A first sample with no error says that the clock is another rank's, which holds for all time. */
static bool communicates_unmeasured(const struct tg_trace_rank *rank, const struct tg_clock_model *model)
{
    return model->count == 0 || (model->samples->error != 0 &&
                                 last_communication_of(rank) > model->samples[model->count - 1].time);
}

/* Returns false if every clock was measured after its last communication. */
static bool find_clocks(struct recovery *recovery)
{
    struct tg_map by_identity = {0};
    bool any_needs_samples = false;
    TG_RESERVE(recovery->clocks, 1);
    for (int index = 0; index < recovery->trace->world_size; index++) {
        const struct tg_trace_rank *rank = &recovery->trace->ranks[index];
        if (!rank->note)
            continue;
        uint64_t *index_plus_one = tg_map_add(&by_identity, rank->note->clock_id);
        if (*index_plus_one == 0)
            *index_plus_one = TG_APPEND(recovery->clocks, (struct clock){.leader = index}) + 1;
        recovery->clock_of[index] = (uint32_t)*index_plus_one - 1;
        struct clock *clock = &recovery->clocks.items[*index_plus_one - 1];
        if (clock->leader != 0 && communicates_unmeasured(rank, &recovery->trace->ranks[clock->leader].clock))
            clock->needs_samples = any_needs_samples = true;
    }
    tg_map_free(&by_identity);
    return any_needs_samples;
}

/* Lists the windows, from the last one back. They are evenly spaced if not all fit in memory. */
static char *choose_windows(const struct recovery *recovery, struct tg_interval windows)
{
    const struct tg_trace *trace = recovery->trace;
    int64_t operations = 0;
    for (const struct tg_trace_rank *rank = trace->ranks; rank < trace->ranks + trace->world_size; rank++)
        for (const struct tg_batch_row *row = rank->batches; row < rank->batches + rank->batch_count; row++)
            if (row->window >= windows.first && row->window < windows.end)
                operations += row->count[TG_OPERATIONS];
    int64_t stride = operations / MAX_OPERATIONS + 1, last = windows.end - 1;
    if (stride == 1)
        return strdup(tg_path_format("%" PRId64 "-%" PRId64, windows.first, last).text);
    stride = TG_MAX(stride, (last - windows.first) / recovery->parameters.max_intervals);
    struct tg_bytes list = {0};
    /* The last window may hold only the crash, so the one before it is taken too. */
    for (int64_t window = last; window >= windows.first; window -= window == last ? 1 : stride) {
        char item[24];
        tg_bytes_append(&list, item, (size_t)snprintf(item, sizeof item, "%lld,", (long long)window));
    }
    if (list.count > 0)
        TG_LAST(list) = '\0';
    return list.items;
}

static struct tg_participation participation_of(const struct recovery *recovery, const struct tg_match *match,
                                                const struct tg_endpoint *endpoint)
{
    return (struct tg_participation){endpoint->kind,
                                     recovery->matching.communicators.items[endpoint->communicator].library,
                                     match->max_bytes, endpoint->peer == endpoint->rank};
}

static int by_time(const void *left, const void *right)
{
    return TG_COMPARE(((const struct timed_match *)left)->time, ((const struct timed_match *)right)->time);
}

/* A match that was inferred from times rests on the clocks, and so says nothing about them. */
static void list_matches(struct recovery *recovery)
{
    for (size_t i = 0; i < recovery->matching.matches.count; i++) {
        const struct tg_match *match = &recovery->matching.matches.items[i];
        if (match->count < 2 || match->last_post == TG_UNSEEN || match->inferred)
            continue;
        struct tg_participation participation =
            participation_of(recovery, match, tg_match_endpoint(&recovery->matching, match, 0));
        if (tg_constrains_clocks(&recovery->parameters, &participation, false))
            TG_APPEND(recovery->matches, (struct timed_match){match->last_post, match});
    }
    TG_SORT(recovery->matches, by_time);
}

/* Undoes the reader's alignment. Each round multiplies the error, at first the whole offset, by the drift. */
static int64_t own_time(const struct tg_trace *trace, int rank, int64_t aligned)
{
    int64_t time = aligned, last_size = INT64_MAX;
    for (int round = 0; round < MAX_UNALIGN_ROUNDS && last_size > 1; round++) {
        int64_t correction = aligned - tg_trace_align(trace, rank, time);
        /* Damaged samples can make the corrections grow. */
        if (llabs(correction) >= last_size)
            break;
        time += correction;
        last_size = llabs(correction);
    }
    return time;
}

static int64_t entry_of(const struct tg_trace *trace, const struct tg_endpoint *endpoint)
{
    return endpoint->posted == TG_UNSEEN ? TG_AWAITED_BY_NOBODY
                                         : own_time(trace, endpoint->rank, endpoint->posted);
}

/* An operation that ends with its window was clipped there, or by its rank's death, and really ended later.
 */
static int64_t exit_of(const struct tg_trace *trace, const struct tg_endpoint *endpoint)
{
    if (endpoint->left == TG_UNSEEN)
        return TG_AWAITS_NOBODY;
    const struct tg_trace_rank *rank = &trace->ranks[endpoint->rank];
    int64_t left = own_time(trace, endpoint->rank, endpoint->left);
    size_t ended = TG_COUNT_UP_TO(rank->windows, rank->window_count, end, left + UNALIGN_ERROR);
    return ended > 0 && rank->windows[ended - 1].end >= left - UNALIGN_ERROR ? TG_AWAITS_NOBODY : left;
}

static void collect(const void *context, int64_t begin, int64_t end, struct tg_constraints *constraints)
{
    const struct recovery *recovery = context;
    const struct timed_match *matches = recovery->matches.items;
    constraints->slack = HOST_TIME_ERROR;
    for (size_t i = TG_COUNT_UP_TO(matches, recovery->matches.count, time, begin - 1);
         i < recovery->matches.count && matches[i].time < end; i++) {
        for (uint32_t k = 0; k < matches[i].match->count; k++) {
            const struct tg_endpoint *endpoint = tg_match_endpoint(&recovery->matching, matches[i].match, k);
            struct tg_participation participation = participation_of(recovery, matches[i].match, endpoint);
            tg_constraints_add(constraints, &participation,
                               (struct tg_participant){entry_of(recovery->trace, endpoint),
                                                       exit_of(recovery->trace, endpoint),
                                                       recovery->clock_of[endpoint->rank]});
            if (participation.library == TG_LIBRARY_NCCL)
                constraints->slack = TG_GPU_CLOCK_ERROR;
        }
        tg_constraints_close(constraints);
    }
}

/* All samples of a rank must be against one reference rank, which need not be on clock 0. */
static void add_sample(struct recovery *recovery, const struct tg_clock_fit *fit, size_t interval,
                       uint32_t index)
{
    const struct tg_trace *trace = recovery->trace;
    struct clock *clock = &recovery->clocks.items[index];
    const struct tg_clock_model *model = &trace->ranks[clock->leader].clock;
    int reference = model->count ? model->samples->reference : 0;
    struct tg_offset_estimate own = tg_interval_estimate(fit, interval, index, 0);
    struct tg_offset_estimate other = tg_interval_estimate(fit, interval, recovery->clock_of[reference], 0);
    if (own.error == TG_NONE || other.error == TG_NONE || !trace->ranks[reference].note)
        return;
    struct tg_clock_note sample = {clock->leader, reference, own.time, own.offset - other.offset,
                                   own.error + other.error + 1};
    if (recovery->clock_of[reference] != 0) {
        /* The two estimates are of different instants, between which the reference drifts. */
        int64_t apart = llabs((own.time - own.offset) - (other.time - other.offset));
        sample.error += tg_drift(apart, recovery->parameters.max_drift_ppm) + 1;
    }
    if (model->count && (sample.time < model->samples[model->count - 1].time + TG_MILLISECOND ||
                         sample.error >= tg_clock_estimate(model, sample.time).error))
        return;
    TG_APPEND(*recovery->samples, sample);
    clock->has_new_samples = true;
}

static void add_samples(struct recovery *recovery)
{
    list_matches(recovery);
    if (recovery->matches.count == 0)
        return;
    struct tg_clock_problem problem = {.clock_count = recovery->clocks.count,
                                       .first = recovery->matches.items[0].time,
                                       .last = TG_LAST(recovery->matches).time,
                                       .collect = collect,
                                       .context = recovery};
    struct tg_clock_fit fit = tg_fit_clocks(&problem, &recovery->parameters);
    for (size_t interval = 0; interval < fit.interval_count; interval++)
        for (uint32_t clock = 0; clock < recovery->clocks.count; clock++)
            if (recovery->clocks.items[clock].needs_samples)
                add_sample(recovery, &fit, interval, clock);
    tg_clock_fit_free(&fit);
}

/* A rank with no samples gets one with no error against its leader, which says that they share a clock. */
static void tie_to_leaders(struct recovery *recovery)
{
    for (int index = 0; index < recovery->trace->world_size; index++) {
        const struct tg_trace_rank *rank = &recovery->trace->ranks[index];
        const struct clock *clock = &recovery->clocks.items[recovery->clock_of[index]];
        if (rank->note && rank->clock.count == 0 && clock->has_new_samples && clock->leader != index)
            TG_APPEND(*recovery->samples,
                      (struct tg_clock_note){index, clock->leader, rank->note->started, 0, 0});
    }
}

bool tg_bound_clocks(const struct tg_trace *trace, struct tg_clock_notes *samples)
{
    return tg_bound_clocks_in(trace, (struct tg_interval){0, (int64_t)trace->window_count}, samples);
}

bool tg_bound_clocks_in(const struct tg_trace *trace, struct tg_interval windows,
                        struct tg_clock_notes *samples)
{
    if (trace->imported || !trace->ranks->note || windows.first >= windows.end)
        return true;
    struct recovery recovery = {.trace = trace,
                                .parameters = tg_recorded_clock_parameters(trace->header.max_drift_ppm),
                                .samples = samples};
    recovery.clock_of = tg_allocate((size_t)trace->world_size, sizeof *recovery.clock_of);
    bool read = true;
    if (find_clocks(&recovery)) {
        char *chosen = choose_windows(&recovery, windows);
        read = tg_match_trace(&recovery.matching, trace, &(struct tg_selection){.windows = chosen});
        if (read)
            add_samples(&recovery);
        tie_to_leaders(&recovery);
        tg_matching_free(&recovery.matching);
        free(chosen);
    }
    free(recovery.clocks.items);
    free(recovery.clock_of);
    free(recovery.matches.items);
    return read;
}
