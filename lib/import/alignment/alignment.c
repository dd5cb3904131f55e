#include "import/alignment/alignment.h"

#include "analysis/clocks/driver.h"
#include "core/clock.h"
#include "import/alignment/pairing.h"
#include "import/alignment/unnamed_groups.h"
#include "import/text.h"

/* An endpoint whose match may constrain the clocks. */
struct matched {
    const struct tg_timed_endpoint *endpoint;
    int64_t time; /* This is about when the match ended, and is equal for all its endpoints. */
};

struct aligner {
    struct tg_window window;
    struct tg_offset_guess *guesses;  /* by rank trace */
    TG_ARRAY(struct matched) matched; /* by time, and then by match */
    uint32_t *clock_of;               /* For each rank trace, this is the first rank trace on its clock. */
};

static int compare_matched(const void *left, const void *right)
{
    const struct matched *a = left, *b = right;
    return a->time != b->time ? TG_COMPARE(a->time, b->time)
           : a->endpoint->match != b->endpoint->match
               ? TG_COMPARE(a->endpoint->match, b->endpoint->match)
               : TG_COMPARE(a->endpoint->rank_trace, b->endpoint->rank_trace);
}

/* Lists the matched endpoints, and counts each rank trace's collectives into its guess. Groups whose members
 * are only assumed are left out, because their matches may be false. */
static void list_matched(struct aligner *aligner, uint32_t match_count)
{
    const struct tg_timed_endpoint *endpoints = aligner->window.endpoints.items;
    int64_t *times = tg_allocate(match_count, sizeof *times);
    for (size_t i = aligner->window.endpoints.count; i > 0; i--)
        times[endpoints[i - 1].match] =
            endpoints[i - 1].end - aligner->guesses[endpoints[i - 1].rank_trace].offset;
    aligner->matched.count = 0;
    for (size_t i = 0; i < aligner->window.rank_trace_count; i++)
        aligner->guesses[i].collectives = 0;
    for (size_t i = 0; i < aligner->window.endpoints.count; i++) {
        if (tg_group_of(&aligner->window, &endpoints[i])->is_assumed)
            continue;
        TG_APPEND(aligner->matched, (struct matched){&endpoints[i], times[endpoints[i].match]});
        if (tg_operation_pattern(endpoints[i].operation->kind) == TG_PATTERN_ALL)
            aligner->guesses[endpoints[i].rank_trace].collectives++;
    }
    TG_SORT(aligner->matched, compare_matched);
    free(times);
}

static struct tg_participation participation_of(const struct aligner *aligner,
                                                const struct tg_timed_endpoint *endpoint)
{
    const struct tg_file_operation *operation = endpoint->operation;
    return (struct tg_participation){
        operation->kind, tg_group_of(&aligner->window, endpoint)->library, operation->bytes,
        operation->peer == aligner->window.rank_traces[endpoint->rank_trace].rank};
}

static bool all_overlap(const struct aligner *aligner, const struct matched *first, const struct matched *end)
{
    int64_t last_start = INT64_MIN, first_end = INT64_MAX;
    for (const struct matched *each = first; each < end; each++) {
        int64_t offset = aligner->guesses[each->endpoint->rank_trace].offset;
        last_start = TG_MAX(last_start, each->endpoint->start - offset);
        first_end = TG_MIN(first_end, each->endpoint->end - offset);
    }
    return last_start <= first_end + TG_ROUNDING_ERROR;
}

static void add_constraint(const struct aligner *aligner, const struct matched *first,
                           const struct matched *end, struct tg_constraints *constraints)
{
    struct tg_participation participation = participation_of(aligner, first->endpoint);
    if (!tg_constrains_clocks(&tg_imported_clock_parameters, &participation,
                              all_overlap(aligner, first, end)))
        return;
    for (const struct matched *each = first; each < end; each++) {
        const struct tg_timed_endpoint *endpoint = each->endpoint;
        struct tg_participant participant = {
            endpoint->operation->entered == TG_NOT_ENTERED ? TG_AWAITED_BY_NOBODY : endpoint->start,
            endpoint->operation->left == TG_NOT_LEFT ? TG_AWAITS_NOBODY : endpoint->end,
            aligner->clock_of[endpoint->rank_trace]};
        participation = participation_of(aligner, endpoint);
        tg_constraints_add(constraints, &participation, participant);
    }
    tg_constraints_close(constraints);
}

static void collect(const void *context, int64_t begin, int64_t end, struct tg_constraints *constraints)
{
    const struct aligner *aligner = context;
    const struct matched *matched = aligner->matched.items;
    size_t count = aligner->matched.count, next = TG_COUNT_UP_TO(matched, count, time, begin - 1);
    constraints->slack = TG_ROUNDING_ERROR;
    for (size_t first = next; first < count && matched[first].time < end; first = next) {
        while (next < count && matched[next].endpoint->match == matched[first].endpoint->match)
            next++;
        add_constraint(aligner, matched + first, matched + next, constraints);
    }
}

static void assign_clocks(struct aligner *aligner, bool shares_by_host)
{
    struct tg_map first_of_host = {0};
    for (uint32_t i = 0; i < aligner->window.rank_trace_count; i++) {
        const char *host = aligner->window.rank_traces[i].host;
        uint64_t *first_plus_one = tg_map_add(&first_of_host, tg_text_key(host));
        if (*first_plus_one == 0 || !*host || !shares_by_host)
            *first_plus_one = i + 1;
        aligner->clock_of[i] = (uint32_t)*first_plus_one - 1;
    }
    tg_map_free(&first_of_host);
}

/* Files with one host name share a clock, unless their times deny it: containers can share a name. */
static void choose_clocks(struct aligner *aligner, const struct tg_clock_problem *problem)
{
    assign_clocks(aligner, false);
    int64_t when_apart = tg_clock_contradiction(problem);
    assign_clocks(aligner, true);
    if (tg_clock_contradiction(problem) > 2 * when_apart + TG_GPU_CLOCK_ERROR)
        assign_clocks(aligner, false);
}

static struct tg_clock_fit fit_clocks(struct aligner *aligner, const struct tg_pairing *pairing,
                                      const struct tg_clock_parameters *parameters)
{
    list_matched(aligner, pairing->match_count);
    struct tg_clock_problem problem = {.clock_count = aligner->window.rank_trace_count,
                                       .first = aligner->matched.count ? aligner->matched.items[0].time : 0,
                                       .last = aligner->matched.count ? TG_LAST(aligner->matched).time : 0,
                                       .collect = collect,
                                       .context = aligner,
                                       .guesses = aligner->guesses};
    choose_clocks(aligner, &problem);
    return tg_fit_clocks(&problem, parameters);
}

/* The reader interpolates between samples, and so leaves the offset that either interval allows. The errors
 * grow by the largest change to cover that. */
static void allow_for_interpolation(struct tg_offset_estimate *estimates, size_t count)
{
    int64_t change = 0;
    for (size_t i = 1; i < count; i++)
        change = TG_MAX(change, llabs(estimates[i].offset - estimates[i - 1].offset));
    for (size_t i = 0; i < count; i++)
        estimates[i].error = TG_MIN(estimates[i].error + change, TG_MAX_CLOCK_ERROR);
}

/* Samples at the rank trace's two ends keep its offset from sloping towards that of another window. */
static void add_samples(struct tg_rank_trace *rank_trace, const struct tg_clock_fit *fit, uint32_t clock)
{
    int64_t begin = rank_trace->base + rank_trace->begin, end = rank_trace->base + rank_trace->end;
    struct tg_offset_estimate *estimates = tg_allocate(fit->interval_count, sizeof *estimates);
    size_t count = 0;
    for (size_t i = 0; i < fit->interval_count; i++) {
        struct tg_offset_estimate estimate = tg_interval_estimate(fit, i, clock, end - begin);
        if (estimate.error != TG_NONE)
            estimates[count++] = estimate;
    }
    if (count == 0)
        estimates[count++] = tg_constant_estimate(fit, clock);
    allow_for_interpolation(estimates, count);

    const struct tg_offset_estimate *first = estimates, *last = estimates + count - 1;
    TG_APPEND(rank_trace->clock, (struct tg_offset_estimate){begin, first->offset, first->error});
    for (size_t i = 0; count > 1 && i < count; i++)
        if (estimates[i].time > begin && estimates[i].time < end)
            TG_APPEND(rank_trace->clock, estimates[i]);
    TG_APPEND(rank_trace->clock, (struct tg_offset_estimate){end, last->offset, last->error});
    free(estimates);
}

/* Pairs the window under the aligner's guesses or under `other`, whichever gives more pairs. It takes over
 * `other`. */
static struct tg_pairing pair_under_better(struct aligner *aligner, struct tg_pairing pairing,
                                           struct tg_offset_guess *other)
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

/* Returns the constant offsets that the present pairing gives, as guesses for another pairing. */
static struct tg_offset_guess *refine_guesses(struct aligner *aligner, const struct tg_pairing *pairing)
{
    struct tg_clock_parameters parameters = tg_imported_clock_parameters;
    parameters.max_intervals = 1;
    struct tg_clock_fit fit = fit_clocks(aligner, pairing, &parameters);
    struct tg_offset_guess *refined = tg_allocate(aligner->window.rank_trace_count, sizeof *refined);
    for (size_t i = 0; i < aligner->window.rank_trace_count; i++) {
        refined[i].offset = tg_constant_estimate(&fit, aligner->clock_of[i]).offset;
        refined[i].scatter = aligner->guesses[i].scatter;
    }
    tg_clock_fit_free(&fit);
    return refined;
}

static void take_sizes_from_sends(const struct tg_window *window, uint32_t match_count)
{
    const struct tg_timed_endpoint *endpoints = window->endpoints.items;
    const struct tg_file_operation **sends = tg_allocate(match_count, sizeof *sends);
    for (size_t i = 0; i < window->endpoints.count; i++)
        if (endpoints[i].operation->kind == TG_SEND)
            sends[endpoints[i].match] = endpoints[i].operation;
    for (size_t i = 0; i < window->endpoints.count; i++)
        if (endpoints[i].operation->sizing == TG_SIZE_OF_BUFFER && sends[endpoints[i].match])
            endpoints[i].operation->bytes = sends[endpoints[i].match]->bytes;
    free(sends);
}

static void align_window(struct aligner *aligner, struct tg_map *counters)
{
    struct tg_window *window = &aligner->window;
    tg_window_collect(window);
    tg_split_unnamed_channels(window);
    tg_guess_offsets(window, aligner->guesses);
    struct tg_pairing pairing = tg_pair_window(window, aligner->guesses);
    /* Errors add up along a chain of guesses. So while endpoints stay unpaired, the files' own clocks are
     * tried, and then the offsets that the pairs so far give. */
    if (pairing.pairs < pairing.max_pairs)
        pairing = pair_under_better(aligner, pairing,
                                    tg_allocate(window->rank_trace_count, sizeof *aligner->guesses));
    if (pairing.pairs < pairing.max_pairs)
        pairing = pair_under_better(aligner, pairing, refine_guesses(aligner, &pairing));
    tg_number_window(window, aligner->guesses, pairing.match_count, counters);
    take_sizes_from_sends(window, pairing.match_count);
    struct tg_clock_fit fit = fit_clocks(aligner, &pairing, &tg_imported_clock_parameters);
    for (size_t i = 0; i < window->rank_trace_count; i++)
        add_samples(&window->rank_traces[i], &fit, aligner->clock_of[i]);
    tg_clock_fit_free(&fit);
}

void tg_align_job(struct tg_job *job)
{
    struct tg_map counters = {0};
    struct tg_rank_trace *rank_traces = job->rank_traces.items;
    for (size_t first = 0, end = 0; first < job->rank_traces.count; first = end) {
        while (end < job->rank_traces.count && rank_traces[end].window == rank_traces[first].window)
            end++;
        size_t count = end - first;
        struct aligner aligner = {.window = {job, rank_traces + first, count},
                                  .guesses = tg_allocate(count, sizeof *aligner.guesses),
                                  .clock_of = tg_allocate(count, sizeof *aligner.clock_of)};
        align_window(&aligner, &counters);
        tg_window_free(&aligner.window);
        free(aligner.guesses);
        free(aligner.matched.items);
        free(aligner.clock_of);
    }
    tg_map_free(&counters);
}
