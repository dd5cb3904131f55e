/* The job is cut into stretches, and each gives a clock one sample, at its last meeting there. A time that
 * lies away from that moment is loosened by the most that the clock can have drifted, so the bound assumes
 * nothing else. */
#include "agent/recovery/clocks.h"

#include <stdio.h>

#include "analysis/clocks/solver.h"
#include "analysis/matching.h"
#include "core/clock.h"

#define SHORTEST_STRETCH (TG_SECOND / 4)
#define MAX_STRETCHES 32
#define MAX_OPERATIONS (INT64_C(4) << 20)
/* Of a time of the host's, and of one converted from a GPU's. */
#define HOST_ERROR TG_MICROSECOND
#define GPU_ERROR (50 * TG_MICROSECOND)

struct clock {
    int leader; /* its lowest rank, which gets the samples */
    bool is_wanted, is_sampled;
    int64_t moment, offset, error; /* in the present stretch; `error` may be TG_NONE */
    TG_ARRAY(int64_t) gaps;        /* from the departure of the first rank of a meeting to its own */
};

struct meeting {
    int64_t time;
    const struct tg_match *match;
};

struct fit {
    const struct tg_trace *trace;
    struct tg_matching matching;
    TG_ARRAY(struct clock) clocks; /* rank 0's first */
    uint32_t *clock_of;
    TG_ARRAY(struct meeting) meetings;
    struct tg_clock_notes *samples;
};

static int64_t last_communication_of(const struct tg_trace_rank *rank)
{
    int64_t last = INT64_MIN;
    for (const struct tg_batch_row *row = rank->batches; row < rank->batches + rank->batch_count; row++)
        last = row->count[TG_OPERATIONS] ? TG_MAX(last, row->last_end + row->shift) : last;
    return last;
}

/* False if every clock was measured after its last communication. */
static bool find_clocks(struct fit *fit)
{
    struct tg_map by_identity = {0};
    bool any_wanted = false;
    TG_RESERVE(fit->clocks, 1);
    for (int index = 0; index < fit->trace->world_size; index++) {
        const struct tg_trace_rank *rank = &fit->trace->ranks[index];
        if (!rank->note)
            continue;
        uint64_t *index_plus_one = tg_map_add(&by_identity, rank->note->clock_id);
        if (*index_plus_one == 0)
            *index_plus_one = TG_APPEND(fit->clocks, (struct clock){.leader = index}) + 1;
        struct clock *clock = &fit->clocks.items[fit->clock_of[index] = (uint32_t)*index_plus_one - 1];
        const struct tg_clock_model *model = &fit->trace->ranks[clock->leader].clock;
        clock->is_wanted |=
            clock->leader != 0 &&
            (model->count == 0 || (model->samples->error != 0 &&
                                   last_communication_of(rank) > model->samples[model->count - 1].time));
        any_wanted |= clock->is_wanted;
    }
    tg_map_free(&by_identity);
    return any_wanted;
}

/* Evenly spaced windows, from the last back, as many as memory allows. */
static char *choose_windows(const struct tg_trace *trace)
{
    int64_t operations = 0;
    for (const struct tg_trace_rank *rank = trace->ranks; rank < trace->ranks + trace->world_size; rank++)
        for (size_t i = 0; i < rank->batch_count; i++)
            operations += rank->batches[i].count[TG_OPERATIONS];
    int64_t stride = operations / MAX_OPERATIONS + 1, last = (int64_t)trace->window_count - 1;
    if (stride == 1)
        return NULL;
    struct tg_bytes list = {0};
    /* The very last may hold only the crash. */
    for (int64_t window = last; window >= 0;
         window -= window == last ? 1 : TG_MAX(stride, last / MAX_STRETCHES)) {
        char item[24];
        tg_bytes_append(&list, item, (size_t)snprintf(item, sizeof item, "%lld,", (long long)window));
    }
    if (list.count > 0)
        TG_LAST(list) = '\0';
    return list.items;
}

static bool binds(const struct fit *fit, const struct tg_match *match)
{
    const struct tg_endpoint *endpoint = tg_match_endpoint(&fit->matching, match, 0);
    uint8_t library = fit->matching.communicators.items[endpoint->communicator].library;
    if (match->count < 2 || match->last_post == TG_UNSEEN || match->inferred)
        return false;
    /* MPI need not wait where there is nothing to move, and in an uneven exchange some ranks do not meet. */
    return endpoint->kind == TG_SEND || endpoint->kind == TG_BARRIER ||
           (endpoint->kind == TG_ALL_REDUCE && (match->most_bytes > 0 || library != TG_LIBRARY_MPI)) ||
           (endpoint->kind == TG_ALL_GATHER && library != TG_LIBRARY_MPI);
}

static int by_time(const void *left, const void *right)
{
    return TG_COMPARE(((const struct meeting *)left)->time, ((const struct meeting *)right)->time);
}

/* Undoes the reader's alignment, whose slope is tiny. */
static int64_t own_time(const struct tg_trace *trace, int rank, int64_t aligned)
{
    int64_t time = aligned;
    for (int turn = 0; turn < 5; turn++)
        time += aligned - tg_trace_align(trace, rank, time);
    return time;
}

/* An operation that was cut at its window's end, or by its rank's death, did not end then. */
static int64_t departure_of(const struct fit *fit, const struct tg_endpoint *endpoint)
{
    if (endpoint->left == TG_UNSEEN || endpoint->kind == TG_SEND)
        return TG_AWAITS_NOBODY;
    const struct tg_trace_rank *rank = &fit->trace->ranks[endpoint->rank];
    int64_t left = own_time(fit->trace, endpoint->rank, endpoint->left);
    size_t ended = TG_COUNT_UP_TO(rank->windows, rank->window_count, end, left + 10);
    return ended > 0 && rank->windows[ended - 1].end >= left - 10 ? TG_AWAITS_NOBODY : left;
}

static struct tg_meetings collect(struct fit *fit, const struct meeting *first, const struct meeting *end)
{
    struct tg_meetings meetings = {.clock_count = fit->clocks.count, .slack = HOST_ERROR};
    for (const struct meeting *meeting = first; meeting < end; meeting++) {
        int64_t roots_departure = TG_AWAITS_NOBODY;
        for (uint32_t i = 0; i < meeting->match->count; i++) {
            const struct tg_endpoint *endpoint = tg_match_endpoint(&fit->matching, meeting->match, i);
            bool is_awaited = endpoint->posted != TG_UNSEEN && endpoint->kind != TG_RECEIVE;
            struct tg_attendance attendance = {
                is_awaited ? own_time(fit->trace, endpoint->rank, endpoint->posted) : TG_AWAITED_BY_NOBODY,
                departure_of(fit, endpoint), fit->clock_of[endpoint->rank]};
            TG_APPEND(meetings.endpoints, attendance);
            struct clock *clock = &fit->clocks.items[attendance.clock];
            clock->moment = TG_MAX(clock->moment, attendance.left == TG_AWAITS_NOBODY ? attendance.entered
                                                                                      : attendance.left);
            if (attendance.clock == 0 && i == 0)
                roots_departure = attendance.left;
            if (roots_departure != TG_AWAITS_NOBODY && attendance.left != TG_AWAITS_NOBODY)
                TG_APPEND(clock->gaps, attendance.left - roots_departure);
            if (fit->matching.communicators.items[endpoint->communicator].library == TG_LIBRARY_NCCL)
                meetings.slack = GPU_ERROR;
        }
        tg_meetings_close(&meetings);
    }
    return meetings;
}

static void allow_for_drift(const struct fit *fit, struct tg_meetings *meetings)
{
    double drift = (double)fit->trace->header.max_drift_ppm / 1e6;
    for (size_t i = 0; i < meetings->endpoints.count; i++) {
        struct tg_attendance *endpoint = &meetings->endpoints.items[i];
        int64_t moment = fit->clocks.items[endpoint->clock].moment;
        if (endpoint->clock != 0 && endpoint->entered != TG_AWAITED_BY_NOBODY)
            endpoint->entered -= (int64_t)(drift * (double)llabs(moment - endpoint->entered));
        if (endpoint->clock != 0 && endpoint->left != TG_AWAITS_NOBODY)
            endpoint->left += (int64_t)(drift * (double)llabs(moment - endpoint->left));
    }
}

/* Within its range, a clock is put where the last meetings end at once on all ranks. */
static void place(struct clock *clock, struct tg_offset_range range)
{
    enum {
        LAST_MEETINGS = 5
    };
    clock->error = TG_NONE;
    if (range.lowest == INT64_MIN || range.highest == INT64_MAX || range.lowest > range.highest)
        return;
    size_t count = TG_MIN(clock->gaps.count, LAST_MEETINGS);
    int64_t guess = range.lowest + (range.highest - range.lowest) / 2;
    if (count > 0) {
        int64_t *last = clock->gaps.items + clock->gaps.count - count;
        tg_sort(last, count, sizeof *last, tg_compare_int64);
        guess = last[count / 2];
    }
    clock->offset = TG_MIN(TG_MAX(guess, range.lowest), range.highest);
    clock->error = TG_MAX(range.highest - clock->offset, clock->offset - range.lowest);
}

static void add_sample(struct fit *fit, struct clock *clock)
{
    const struct tg_clock_model *model = &fit->trace->ranks[clock->leader].clock;
    int reference = model->count ? model->samples->reference : 0;
    const struct clock *other = &fit->clocks.items[fit->clock_of[reference]];
    if (!clock->is_wanted || clock->error == TG_NONE || other->error == TG_NONE ||
        !fit->trace->ranks[reference].note)
        return;
    struct tg_clock_note sample = {clock->leader, reference, clock->moment, clock->offset - other->offset,
                                   clock->error + other->error + 1};
    if (reference != 0)
        sample.error += llabs(clock->moment - clock->offset - (other->moment - other->offset)) / 1000000 *
                            fit->trace->header.max_drift_ppm +
                        fit->trace->header.max_drift_ppm;
    if (model->count && (sample.time < model->samples[model->count - 1].time + TG_MILLISECOND ||
                         sample.error >= tg_clock_estimate(model, sample.time).error))
        return;
    TG_APPEND(*fit->samples, sample);
    clock->is_sampled = true;
}

static void fit_stretch(struct fit *fit, const struct meeting *first, const struct meeting *end)
{
    struct clock *clocks = fit->clocks.items;
    for (size_t i = 0; i < fit->clocks.count; i++) {
        clocks[i].moment = INT64_MIN;
        clocks[i].gaps.count = 0;
    }
    struct tg_meetings meetings = collect(fit, first, end);
    allow_for_drift(fit, &meetings);
    struct tg_offset_range *ranges = tg_allocate(fit->clocks.count, sizeof *ranges);
    tg_meetings_bound(&meetings, 0, ranges);
    /* If rank 0's own clock has to move, the meetings contradict each other. */
    bool is_consistent = ranges->lowest == 0 && ranges->highest == 0;
    for (size_t i = 0; is_consistent && i < fit->clocks.count; i++) {
        place(&clocks[i], ranges[i]);
        add_sample(fit, &clocks[i]);
    }
    free(ranges);
    tg_meetings_free(&meetings);
}

static void fit_stretches(struct fit *fit)
{
    for (size_t i = 0; i < fit->matching.matches.count; i++) {
        const struct tg_match *match = &fit->matching.matches.items[i];
        if (binds(fit, match))
            TG_APPEND(fit->meetings, (struct meeting){match->last_post, match});
    }
    if (fit->meetings.count == 0)
        return;
    TG_SORT(fit->meetings, by_time);
    const struct meeting *first = fit->meetings.items, *end = first + fit->meetings.count;
    int64_t length = TG_MAX((end[-1].time - first->time) / MAX_STRETCHES, SHORTEST_STRETCH);
    for (const struct meeting *next = first; first < end; first = next) {
        /* A short rest joins the stretch before it. */
        while (next < end &&
               (next->time - first->time <= length || end[-1].time - first->time <= length * 3 / 2))
            next++;
        fit_stretch(fit, first, next);
    }
}

static void tie_to_leaders(struct fit *fit)
{
    for (int index = 0; index < fit->trace->world_size; index++) {
        const struct tg_trace_rank *rank = &fit->trace->ranks[index];
        const struct clock *clock = &fit->clocks.items[fit->clock_of[index]];
        if (rank->note && rank->clock.count == 0 && clock->is_sampled && clock->leader != index)
            TG_APPEND(*fit->samples, (struct tg_clock_note){index, clock->leader, rank->note->started, 0, 0});
    }
}

bool tg_bound_clocks(const struct tg_trace *trace, struct tg_clock_notes *samples)
{
    if (trace->imported || !trace->ranks->note)
        return true;
    struct fit fit = {.trace = trace, .samples = samples};
    fit.clock_of = tg_allocate((size_t)trace->world_size, sizeof *fit.clock_of);
    bool read = true;
    if (find_clocks(&fit)) {
        char *windows = choose_windows(trace);
        read = tg_match_trace(&fit.matching, trace, &(struct tg_selection){.windows = windows});
        if (read)
            fit_stretches(&fit);
        tie_to_leaders(&fit);
        tg_matching_free(&fit.matching);
        free(windows);
    }
    for (size_t i = 0; i < fit.clocks.count; i++)
        free(fit.clocks.items[i].gaps.items);
    free(fit.clocks.items);
    free(fit.clock_of);
    free(fit.meetings.items);
    return read;
}
