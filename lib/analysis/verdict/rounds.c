#include "analysis/verdict/rounds.h"

#include <math.h>

/* These limits bound the memory, and the search for a repeating pattern. */
enum {
    MAX_KEPT_CALLS = 1 << 22, /* over all ranks */
    MAX_CELLS = 1 << 18,
    MIN_ROUND_LIMIT = 64,
    MAX_CALLS_IN_A_ROUND = 1 << 14, /* per rank, since a section must hold whole rounds */
    SAMPLED_CALLS = 4096,
    MAX_PATTERN_LENGTH = 512,
};

/* A blocking collective of any kind. It ends a round if every rank takes part in it. */
struct barrier {
    int64_t first_exit;
    int ranks;
};

/* One rank's calls that complete operations. */
struct calls {
    TG_ARRAY(int64_t) ends; /* the end of every `stride`th call; these are the "kept" calls */
    size_t count;
    size_t pattern_length; /* the calls in one repetition; 0 if they do not repeat */
    size_t next;           /* the first of `ends` that is in no round yet */
};

struct scan {
    struct tg_rounds *rounds;
    struct calls *calls; /* by rank */
    size_t stride;
    int ranks; /* how many ranks have calls */
    TG_ARRAY(struct barrier) barriers;
    struct tg_map barrier_index;
    int64_t first, last;

    /* The rest describes the rank that is being read. `sample` has a hash of each sampled call. */
    struct calls *own;
    size_t sample_from;
    TG_ARRAY(uint64_t) sample;
};

static void see_barrier(struct scan *scan, uint64_t key, int64_t end)
{
    const uint64_t *known = tg_map_find(&scan->barrier_index, key);
    if (known) {
        struct barrier *barrier = &scan->barriers.items[*known];
        *barrier = (struct barrier){TG_MIN(barrier->first_exit, end), barrier->ranks + 1};
    } else if (scan->ranks == 0) {
        *tg_map_add(&scan->barrier_index, key) = TG_APPEND(scan->barriers, (struct barrier){end, 1});
    }
}

static bool see_call(void *context, const struct tg_item *item)
{
    struct scan *scan = context;
    const struct tg_event *event = item->event;
    if (event->operation_count == 0)
        return true;
    const struct tg_operation *operation = &item->batch->operations.items[event->first_operation];
    if (!(operation->phase & TG_COMPLETES))
        return true;
    scan->first = TG_MIN(scan->first, event->start);
    scan->last = TG_MAX(scan->last, tg_event_end(event));
    /* A collective on a GPU stream or a worker thread does not stop the rank's work, so it ends no round. */
    if (event->kind == TG_MPI_CALL && operation->phase == TG_BLOCKING &&
        tg_is_numbered_collective(item->batch, operation) &&
        (uint64_t)operation->sequence % scan->stride == 0)
        see_barrier(scan, tg_collective_key(item->batch, operation), tg_event_end(event));
    if (++scan->own->count % scan->stride == 0)
        TG_APPEND(scan->own->ends, tg_event_end(event));
    bool is_message = tg_operation_pattern(operation->kind) == TG_PATTERN_MESSAGE;
    if (scan->sample.count < SAMPLED_CALLS && scan->own->count > scan->sample_from)
        TG_APPEND(scan->sample,
                  tg_hash_mix(tg_hash_mix(item->batch->communicators.items[operation->communicator].id,
                                          (uint64_t)(uint32_t)operation->peer << 8 | operation->kind),
                              is_message ? 0 : (uint64_t)operation->bytes));
    return true;
}

/* Returns the shortest distance at which all but a twentieth of the calls repeat, or 0 if there is none. */
static size_t find_pattern_length(const uint64_t *sample, size_t count)
{
    for (size_t length = 1; length <= TG_MIN(count / 3, MAX_PATTERN_LENGTH); length++) {
        size_t unlike = 0, allowed = TG_MIN(1 + count / 20, (count - length - 1) / 4);
        for (size_t i = length; i < count && unlike <= allowed; i++)
            if (sample[i] != sample[i - length])
                unlike++;
        if (unlike <= allowed)
            return length;
    }
    return 0;
}

static size_t operations_of(const struct tg_trace *trace, const struct tg_selection *selection, int rank)
{
    size_t count = 0;
    for (size_t i = 0; tg_selects_rank(trace, selection, rank) && i < trace->ranks[rank].batch_count; i++) {
        const struct tg_batch_row *row = &trace->ranks[rank].batches[i];
        if (tg_selects_batch(trace, selection, row))
            count += (size_t)row->count[TG_OPERATIONS];
    }
    return count;
}

static bool read_calls(struct scan *scan, const struct tg_trace *trace, const struct tg_selection *selection)
{
    size_t all = 0;
    for (int rank = 0; rank < trace->world_size; rank++)
        all += operations_of(trace, selection, rank);
    scan->stride = all / MAX_KEPT_CALLS + 1;
    bool read = true;
    for (int rank = 0; read && rank < trace->world_size; rank++) {
        /* In a long run the sample starts after the program's set-up. */
        size_t operations = operations_of(trace, selection, rank);
        scan->sample_from = operations > SAMPLED_CALLS ? operations / 32 : 0;
        scan->sample.count = 0;
        scan->own = &scan->calls[rank];
        read = tg_for_each_event(trace, selection, rank, see_call, scan);
        scan->own->pattern_length = find_pattern_length(scan->sample.items, scan->sample.count);
        TG_SORT(scan->own->ends, tg_compare_int64);
        if (scan->own->count > 0)
            scan->ranks++;
    }
    return read;
}

/* Returns how many of the rank's kept calls end in the interval, and points `next` at the first. The barriers
 * at the interval's ends are left out, since each falls on one side or the other depending on when the rank
 * leaves it. */
static size_t calls_before(struct calls *calls, struct tg_interval interval, bool follows_a_barrier)
{
    size_t earlier =
        tg_count_up_to(calls->ends.items, calls->ends.count, sizeof(int64_t), 0, interval.first - 1);
    size_t until = tg_count_up_to(calls->ends.items, calls->ends.count, sizeof(int64_t), 0, interval.end - 1);
    calls->next = TG_MIN(follows_a_barrier ? earlier + 1 : earlier, until);
    return until - calls->next;
}

static size_t repeats_in(const struct scan *scan, const struct calls *calls, size_t kept)
{
    size_t count = kept * scan->stride;
    return calls->pattern_length ? (count + 1) / calls->pattern_length : count / MAX_CALLS_IN_A_ROUND;
}

static void end_round(struct tg_rounds *rounds, size_t round, int rank, int64_t time)
{
    struct tg_round_ends *ends = &rounds->ends[rank];
    time = ends->count > 0 ? TG_MAX(time, TG_LAST(*ends)) : time;
    TG_APPEND(*ends, time);
    struct tg_interval *extent = &rounds->each.items[round].extent,
                       *next = &rounds->each.items[round + 1].extent;
    extent->end = TG_MAX(extent->end, time);
    next->first = TG_MIN(next->first, time);
}

/* Divides the time between two barriers into at most `limit` rounds. The first of those rounds exists
 * already. */
static void divide_interval(struct scan *scan, struct tg_interval interval, size_t limit, int64_t barriers)
{
    struct tg_rounds *rounds = scan->rounds;
    size_t first = rounds->each.count - 1, *kept = tg_allocate((size_t)rounds->world_size, sizeof *kept);
    TG_ARRAY(int64_t) repeats = {0};
    for (int rank = 0; rank < rounds->world_size; rank++) {
        kept[rank] = calls_before(&scan->calls[rank], interval, first > 0);
        if (scan->calls[rank].count > 0)
            TG_APPEND(repeats, (int64_t)repeats_in(scan, &scan->calls[rank], kept[rank]));
    }
    int64_t usual = TG_MAX(tg_low_median(repeats.items, repeats.count), 1);
    size_t pieces = TG_MAX(TG_MIN((size_t)usual, limit), 1);
    TG_LAST(rounds->each).repeats = TG_MAX(usual, barriers) / (int64_t)pieces;
    for (size_t piece = 1; piece < pieces; piece++) {
        TG_APPEND(rounds->each, (struct tg_round){{INT64_MAX, INT64_MIN}, TG_LAST(rounds->each).repeats});
        for (int rank = 0; rank < rounds->world_size; rank++) {
            const struct calls *calls = &scan->calls[rank];
            size_t own = repeats_in(scan, calls, kept[rank]), done = piece * kept[rank] / pieces;
            if (own >= pieces && calls->pattern_length)
                done = TG_MIN(piece * own / pieces * calls->pattern_length / scan->stride, kept[rank]);
            if (calls->count > 0)
                end_round(rounds, first + piece - 1, rank,
                          done > 0 ? calls->ends.items[calls->next + done - 1] : interval.first);
        }
    }
    free(kept);
    free(repeats.items);
}

static void divide_run(struct scan *scan)
{
    struct tg_rounds *rounds = scan->rounds;
    TG_ARRAY(int64_t) borders = {0};
    for (size_t i = 0; i < scan->barriers.count; i++)
        if (scan->barriers.items[i].ranks == scan->ranks)
            TG_APPEND(borders, scan->barriers.items[i].first_exit);
    TG_SORT(borders, tg_compare_int64);
    TG_APPEND(borders, scan->last + 1);
    int64_t shortest = (scan->last - scan->first) / TG_MAX(MAX_CELLS / scan->ranks, MIN_ROUND_LIMIT) + 1;
    int64_t begin = scan->first, barriers = 0;
    for (size_t i = 0; i < borders.count; i++) {
        int64_t end = borders.items[i];
        bool is_last = i + 1 == borders.count;
        barriers += (int64_t)scan->stride;
        if (end - begin < shortest && !is_last)
            continue;
        divide_interval(scan, (struct tg_interval){begin, end}, (size_t)(TG_MAX(end - begin, 0) / shortest),
                        barriers);
        if (!is_last)
            TG_APPEND(rounds->each, (struct tg_round){{INT64_MAX, INT64_MIN}});
        for (int rank = 0; !is_last && rank < rounds->world_size; rank++)
            if (scan->calls[rank].count > 0)
                end_round(rounds, rounds->each.count - 2, rank, end);
        begin = end;
        barriers = 0;
    }
    rounds->each.items[0].extent.first = scan->first;
    TG_LAST(rounds->each).extent.end = scan->last;
    free(borders.items);
}

bool tg_find_rounds(struct tg_rounds *rounds, const struct tg_trace *trace,
                    const struct tg_selection *selection)
{
    rounds->world_size = trace->world_size;
    rounds->ends = tg_allocate((size_t)trace->world_size, sizeof *rounds->ends);
    TG_APPEND(rounds->each, (struct tg_round){{INT64_MAX, INT64_MIN}, 1});
    struct scan scan = {rounds, tg_allocate((size_t)trace->world_size, sizeof *scan.calls),
                        .first = INT64_MAX, .last = INT64_MIN};
    bool read = read_calls(&scan, trace, selection);
    if (read && scan.ranks > 0)
        divide_run(&scan);
    for (int rank = 0; rank < trace->world_size; rank++)
        free(scan.calls[rank].ends.items);
    free(scan.calls);
    free(scan.barriers.items);
    free(scan.sample.items);
    tg_map_free(&scan.barrier_index);
    return read;
}

void tg_rounds_free(struct tg_rounds *rounds)
{
    for (int rank = 0; rank < rounds->world_size; rank++)
        free(rounds->ends[rank].items);
    free(rounds->ends);
    free(rounds->each.items);
}
