#include "import/alignment.h"

#include <string.h>

#include "analysis/clocks/solver.h"
#include "core/clock.h"
#include "import/meetings.h"
#include "import/unnamed.h"

/* Offsets are taken as constant for this long, or for this share of a longer window. */
#define SHORTEST_STRETCH (2 * TG_SECOND)
#define MAX_STRETCHES 8
/* From one stretch to another, clocks drift by at most 500 ppm. */
#define DRIFT_DIVISOR 2000
/* A plain guess is this many times its scatter, over at least this many collectives. */
#define PLAIN_FACTOR 10
#define MIN_MEETINGS 4

struct endpoint {
    const struct tg_moment *moment;
    int64_t time; /* the same for all sides of a meeting, and about when it ended */
};

struct aligner {
    struct tg_window window;
    struct tg_guess *guesses;
    TG_ARRAY(struct endpoint) endpoints; /* by time and meeting */
    uint32_t *clock_of; /* one for each host where that may be, else one for each recording */
    int64_t *zeros;
};

struct solution {
    int64_t slack;
    int64_t *offsets;
    struct tg_offset_range *ranges;
};

static int compare_endpoints(const void *left, const void *right)
{
    const struct endpoint *a = left, *b = right;
    return a->time != b->time                         ? TG_COMPARE(a->time, b->time)
           : a->moment->meeting != b->moment->meeting ? TG_COMPARE(a->moment->meeting, b->moment->meeting)
                                                      : TG_COMPARE(a->moment->clock, b->moment->clock);
}

static void sort_endpoints(struct aligner *aligner, uint32_t meeting_count)
{
    const struct tg_moment *moments = aligner->window.moments.items;
    int64_t *times = tg_allocate(meeting_count, sizeof *times);
    for (size_t i = aligner->window.moments.count; i > 0; i--)
        times[moments[i - 1].meeting] = moments[i - 1].end - aligner->guesses[moments[i - 1].clock].offset;
    aligner->endpoints.count = 0;
    for (size_t i = 0; i < aligner->window.moments.count; i++)
        if (!tg_group_of(&aligner->window, &moments[i])->is_doubtful)
            TG_APPEND(aligner->endpoints, (struct endpoint){&moments[i], times[moments[i].meeting]});
    TG_SORT(aligner->endpoints, compare_endpoints);
    free(times);
}

static struct tg_attendance attendance_of(const struct aligner *aligner, const struct tg_moment *moment)
{
    const struct tg_exchange *exchange = moment->exchange;
    bool is_root = exchange->peer == aligner->window.recordings[moment->clock].rank;
    bool is_awaited = true, awaits = true;
    switch (tg_operation_pattern(exchange->kind)) {
    case TG_PATTERN_MESSAGE:
        is_awaited = exchange->kind == TG_SEND;
        awaits = !is_awaited;
        break;
    case TG_PATTERN_FROM_ROOT:
        is_awaited = is_root;
        break;
    case TG_PATTERN_TO_ROOT:
        awaits = is_root;
        break;
    default:
        awaits = exchange->kind != TG_SCAN && exchange->kind != TG_COMM_FREE;
    }
    /* MPI need not wait where there is nothing to move. A framework's 0 bytes are bytes that it did not note.
     */
    if (tg_group_of(&aligner->window, moment)->library == TG_LIBRARY_MPI && exchange->bytes == 0 &&
        exchange->kind != TG_BARRIER && exchange->kind != TG_RECEIVE)
        awaits = false;
    return (struct tg_attendance){is_awaited && exchange->entered != INT64_MIN ? moment->start
                                                                               : TG_AWAITED_BY_NOBODY,
                                  awaits && exchange->left != INT64_MAX ? moment->end : TG_AWAITS_NOBODY,
                                  aligner->clock_of[moment->clock]};
}

/* In an uneven exchange some ranks have nothing for each other, and do not meet. */
static bool binds(const struct aligner *aligner, const struct endpoint *first, const struct endpoint *end)
{
    int64_t last_start = INT64_MIN, first_end = INT64_MAX;
    for (const struct endpoint *endpoint = first; endpoint < end; endpoint++) {
        int64_t offset = aligner->guesses[endpoint->moment->clock].offset;
        last_start = TG_MAX(last_start, endpoint->moment->start - offset);
        first_end = TG_MIN(first_end, endpoint->moment->end - offset);
    }
    uint8_t kind = first->moment->exchange->kind;
    return (kind != TG_ALL_TO_ALL && kind != TG_NEIGHBOR_EXCHANGE) ||
           last_start <= first_end + TG_ROUNDING_ERROR;
}

/* Those that ended from `begin` to `end`. */
static struct tg_meetings gather(const struct aligner *aligner, int64_t begin, int64_t end)
{
    struct tg_meetings meetings = {.clock_count = aligner->window.clock_count};
    const struct endpoint *endpoints = aligner->endpoints.items;
    for (size_t first = 0, next = 0; first < aligner->endpoints.count; first = next) {
        while (next < aligner->endpoints.count &&
               endpoints[next].moment->meeting == endpoints[first].moment->meeting)
            next++;
        if (endpoints[first].time < begin || endpoints[first].time > end ||
            !binds(aligner, endpoints + first, endpoints + next))
            continue;
        for (size_t i = first; i < next; i++)
            TG_APPEND(meetings.endpoints, attendance_of(aligner, endpoints[i].moment));
        tg_meetings_close(&meetings);
    }
    return meetings;
}

static int64_t *guessed_offsets(const struct aligner *aligner)
{
    int64_t *offsets = tg_allocate(aligner->window.clock_count, sizeof *offsets);
    for (size_t clock = 0; clock < aligner->window.clock_count; clock++)
        offsets[clock] = aligner->guesses[clock].offset;
    return offsets;
}

/* A late rank whose clock is behind can seem punctual, and break no order. It then leaves every collective
 * early by one amount. */
static bool *find_plain_guesses(const struct aligner *aligner)
{
    size_t count = aligner->window.clock_count, *meetings = tg_allocate(count, sizeof *meetings);
    for (const struct endpoint *endpoint = aligner->endpoints.items;
         endpoint && endpoint < aligner->endpoints.items + aligner->endpoints.count; endpoint++)
        meetings[endpoint->moment->clock] +=
            tg_operation_pattern(endpoint->moment->exchange->kind) == TG_PATTERN_ALL;
    bool *plain = tg_allocate(count, sizeof *plain);
    for (size_t clock = 0; clock < count; clock++)
        plain[clock] =
            meetings[clock] >= MIN_MEETINGS && llabs(aligner->guesses[clock].offset) / PLAIN_FACTOR >
                                                   aligner->guesses[clock].doubt + TG_GPU_CLOCK_ERROR;
    free(meetings);
    return plain;
}

/* Takes each guess that stands out of its own scatter; only the plain ones, if the clocks fit as they are. */
static struct solution solve(const struct aligner *aligner, int64_t begin, int64_t end)
{
    struct tg_meetings meetings = gather(aligner, begin, end);
    size_t count = meetings.clock_count;
    struct solution solution = {0, guessed_offsets(aligner), tg_allocate(count, sizeof *solution.ranges)};
    solution.slack = tg_meetings_least_slack(&meetings, solution.offsets);
    meetings.slack = TG_ROUNDING_ERROR + 2 * solution.slack;
    tg_meetings_bound(&meetings, 0, solution.ranges);
    bool need_none = tg_meetings_violation(&meetings, aligner->zeros) <= meetings.slack;
    bool *plain = find_plain_guesses(aligner);
    for (size_t clock = 0; clock < count; clock++) {
        const struct tg_offset_range *range = &solution.ranges[clock];
        int64_t *offset = &solution.offsets[clock];
        if ((need_none && !plain[clock]) ||
            (llabs(*offset) <= aligner->guesses[clock].doubt + TG_GPU_CLOCK_ERROR && range->lowest <= 0 &&
             range->highest >= 0))
            *offset = 0;
        *offset = TG_MIN(TG_MAX(*offset, range->lowest), range->highest);
    }
    tg_meetings_fit(&meetings, solution.offsets);
    free(plain);
    tg_meetings_free(&meetings);
    return solution;
}

static void free_solution(struct solution *solution)
{
    free(solution->offsets);
    free(solution->ranges);
}

static int64_t error_of(const struct solution *solution, uint32_t clock, int64_t offset)
{
    const struct tg_offset_range *range = &solution->ranges[clock];
    if (clock == 0)
        return 0;
    if (range->lowest == INT64_MIN || range->highest == INT64_MAX)
        return TG_NONE;
    return TG_MIN(TG_MAX(llabs(range->highest - offset), llabs(offset - range->lowest)), INT64_MAX / 8);
}

/* Files that name one host share its clock, unless their times deny it: containers share names. */
static int64_t least_slack_with_hosts(struct aligner *aligner, bool trusts_hosts)
{
    struct tg_map first_of_host = {0};
    for (uint32_t clock = 0; clock < aligner->window.clock_count; clock++) {
        const char *host = aligner->window.recordings[clock].host;
        uint64_t *first_plus_one = tg_map_add(&first_of_host, tg_text_key(host));
        *first_plus_one = *first_plus_one && *host && trusts_hosts ? *first_plus_one : clock + 1;
        aligner->clock_of[clock] = (uint32_t)*first_plus_one - 1;
    }
    struct tg_meetings meetings = gather(aligner, INT64_MIN, INT64_MAX);
    int64_t *offsets = guessed_offsets(aligner), slack = tg_meetings_least_slack(&meetings, offsets);
    free(offsets);
    tg_meetings_free(&meetings);
    tg_map_free(&first_of_host);
    return slack;
}

static void choose_clocks(struct aligner *aligner)
{
    int64_t apart = least_slack_with_hosts(aligner, false);
    if (least_slack_with_hosts(aligner, true) > 2 * apart + TG_GPU_CLOCK_ERROR)
        least_slack_with_hosts(aligner, false);
}

/* Clocks drift, so meetings outside a stretch bound it only as far as drift allows. Where no constant
 * offsets fit the whole window, each stretch has its own. */
static void add_stretch(struct aligner *aligner, const struct solution *whole, int64_t begin, int64_t end)
{
    struct solution part = solve(aligner, begin, end);
    bool drifts = whole->slack > TG_GPU_CLOCK_ERROR;
    for (uint32_t i = 0; i < aligner->window.clock_count; i++) {
        struct tg_recording *recording = &aligner->window.recordings[i];
        uint32_t clock = aligner->clock_of[i];
        int64_t offset = (drifts ? &part : whole)->offsets[clock], error = error_of(&part, clock, offset);
        int64_t by_drift = error_of(whole, clock, offset);
        by_drift += by_drift > 0 ? (recording->end - recording->begin) / DRIFT_DIVISOR : 0;
        error = error == TG_NONE || (by_drift != TG_NONE && by_drift < error) ? by_drift : error;
        if (error != TG_NONE)
            TG_APPEND(recording->clock, (struct tg_clock_fix){begin / 2 + end / 2 + offset, offset, error});
    }
    free_solution(&part);
}

/* Fixes at the recording's two ends keep its offset from sloping towards another window's. */
static void add_ends(struct tg_recording *recording, struct tg_clock_fix whole)
{
    int64_t begin = recording->base + recording->begin, end = recording->base + recording->end;
    if (recording->clock.count == 0)
        TG_APPEND(recording->clock, whole);
    struct tg_clock_fix *fixes = recording->clock.items;
    size_t count = recording->clock.count;
    /* Between two fixes the offset slopes away from what either stretch allows. */
    int64_t change = 0;
    for (size_t i = 1; i < count; i++)
        change = TG_MAX(change, llabs(fixes[i].offset - fixes[i - 1].offset));
    for (size_t i = 0; i < count; i++)
        fixes[i].error = TG_MIN(fixes[i].error + change, INT64_MAX / 8);

    recording->clock = (__typeof__(recording->clock)){0};
    TG_APPEND(recording->clock, (struct tg_clock_fix){begin, fixes->offset, fixes->error});
    for (size_t i = 0; count > 1 && i < count; i++)
        if (fixes[i].time > begin && fixes[i].time < end)
            TG_APPEND(recording->clock, fixes[i]);
    TG_APPEND(recording->clock, (struct tg_clock_fix){end, fixes[count - 1].offset, fixes[count - 1].error});
    free(fixes);
}

static void fix_clocks(struct aligner *aligner, const struct solution *whole)
{
    int64_t begin = aligner->endpoints.count ? aligner->endpoints.items->time : 0;
    int64_t length = aligner->endpoints.count ? TG_LAST(aligner->endpoints).time - begin : 0;
    int64_t stretches = TG_MIN(length / SHORTEST_STRETCH, MAX_STRETCHES);
    for (int64_t i = 0; stretches > 1 && i < stretches; i++) {
        int64_t each = length / stretches + 1;
        add_stretch(aligner, whole, begin + each * i, begin + each * (i + 1));
    }
    for (uint32_t i = 0; i < aligner->window.clock_count; i++) {
        uint32_t clock = aligner->clock_of[i];
        int64_t offset = whole->offsets[clock];
        add_ends(&aligner->window.recordings[i],
                 (struct tg_clock_fix){0, offset, error_of(whole, clock, offset)});
    }
}

/* Errors add up along a chain of guesses, so the files' own clocks get their chance too. */
static struct tg_pairing pair_at_best(struct aligner *aligner, struct tg_pairing pairing,
                                      struct tg_guess *other)
{
    struct tg_pairing tried = tg_pair_window(&aligner->window, other);
    if (tried.pairs <= pairing.pairs) {
        free(other);
        return tg_pair_window(&aligner->window, aligner->guesses);
    }
    free(aligner->guesses);
    aligner->guesses = other;
    return tried;
}

static struct solution solve_window(struct aligner *aligner, const struct tg_pairing *pairing)
{
    sort_endpoints(aligner, pairing->meeting_count);
    choose_clocks(aligner);
    return solve(aligner, INT64_MIN, INT64_MAX);
}

static void align_window(struct aligner *aligner, struct tg_map *counters)
{
    struct tg_window *window = &aligner->window;
    size_t count = window->clock_count;
    tg_window_collect(window);
    tg_split_unnamed_channels(window);
    tg_guess_offsets(window, aligner->guesses);
    struct tg_pairing pairing = tg_pair_window(window, aligner->guesses);
    if (pairing.pairs < pairing.most_pairs)
        pairing = pair_at_best(aligner, pairing, tg_allocate(count, sizeof *aligner->guesses));
    struct solution solution = solve_window(aligner, &pairing);
    if (pairing.pairs < pairing.most_pairs) {
        struct tg_guess *refined = tg_allocate(count, sizeof *refined);
        for (size_t i = 0; i < count; i++)
            refined[i] = (struct tg_guess){solution.offsets[aligner->clock_of[i]], aligner->guesses[i].doubt};
        pairing = pair_at_best(aligner, pairing, refined);
        free_solution(&solution);
        solution = solve_window(aligner, &pairing);
    }
    tg_number_window(window, aligner->guesses, pairing.meeting_count, counters);
    fix_clocks(aligner, &solution);
    free_solution(&solution);
}

void tg_align_job(struct tg_job *job)
{
    struct tg_map counters = {0};
    struct tg_recording *recordings = job->recordings.items;
    for (size_t first = 0, end = 0; first < job->recordings.count; first = end) {
        while (end < job->recordings.count && recordings[end].window == recordings[first].window)
            end++;
        size_t count = end - first;
        struct aligner aligner = {.window = {job, recordings + first, count},
                                  .guesses = tg_allocate(count, sizeof *aligner.guesses),
                                  .clock_of = tg_allocate(count, sizeof *aligner.clock_of),
                                  .zeros = tg_allocate(count, sizeof *aligner.zeros)};
        align_window(&aligner, &counters);
        tg_window_free(&aligner.window);
        free(aligner.guesses);
        free(aligner.endpoints.items);
        free(aligner.clock_of);
        free(aligner.zeros);
    }
    tg_map_free(&counters);
}
