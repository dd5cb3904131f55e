#include "analysis/verdict/stretches.h"

#include "analysis/verdict/cuts.h"
#include "analysis/verdict/parameters.h"

/* These limits bound the memory, and the search for a repeating pattern. */
enum {
    MAX_KEPT_CALLS = 1 << 22, /* over all ranks */
    MAX_CELLS = 1 << 18,
    MIN_STRETCH_LIMIT = 64,
    MAX_CALLS_IN_A_STRETCH = 1 << 14, /* per rank, since a section must hold whole stretches */
    SAMPLED_CALLS = 4096,
    MAX_PATTERN_LENGTH = 512,
};

/* A blocking collective of any kind. It ends a stretch if every rank takes part in it. */
struct barrier {
    int64_t first_exit;
    int ranks;
};

/* One rank's calls that complete operations. */
struct calls {
    size_t count;
    size_t pattern_length; /* the calls in one repetition; 0 if they do not repeat */
    size_t next;           /* the first of its kept calls that is in no stretch yet */
};

struct scan {
    struct tg_stretches *stretches;
    struct calls *calls;   /* by rank */
    struct tg_times *kept; /* by rank: the end of every `stride`th call */
    size_t stride;
    int ranks; /* how many ranks have calls */
    TG_ARRAY(struct barrier) barriers;
    struct tg_map barrier_index;
    int64_t first, last;
    bool repeats_exactly;

    /* The rest describes the rank that is being read. `sample` has a hash of each sampled call. */
    struct calls *own;
    struct tg_times *own_kept;
    size_t sample_from;
    TG_ARRAY(uint64_t) sample;
    bool seeks_loops;
    struct tg_calls mpi_calls;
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
    if (scan->seeks_loops)
        tg_calls_add(&scan->mpi_calls, item);
    if (event->operation_count == 0)
        return true;
    const struct tg_operation *operation = &item->batch->operations.items[event->first_operation];
    if (!(operation->phase & TG_COMPLETES))
        return true;
    scan->first = TG_MIN(scan->first, event->start);
    scan->last = TG_MAX(scan->last, tg_event_end(event));
    /* A collective on a GPU stream or a worker thread does not stop the rank's work, so it ends no stretch.
     */
    if (event->kind == TG_MPI_CALL && operation->phase == TG_BLOCKING &&
        tg_is_numbered_collective(item->batch, operation) &&
        (uint64_t)operation->sequence % scan->stride == 0)
        see_barrier(scan, tg_collective_key(item->batch, operation), tg_event_end(event));
    if (++scan->own->count % scan->stride == 0)
        TG_APPEND(*scan->own_kept, tg_event_end(event));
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

/* Iterations cannot be counted across the gaps between windows. */
static bool is_unbroken(const struct tg_trace *trace, const struct tg_selection *selection)
{
    int64_t count = 0, last = 0;
    for (int64_t window = 0; (size_t)window < trace->window_count; window++) {
        if (selection->windows && !tg_list_contains(selection->windows, window))
            continue;
        if (count++ > 0 && (!trace->header.continuous || window != last + 1))
            return false;
        last = window;
    }
    return true;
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
        scan->own_kept = &scan->kept[rank];
        read = tg_for_each_event(trace, selection, rank, see_call, scan);
        scan->own->pattern_length = find_pattern_length(scan->sample.items, scan->sample.count);
        tg_main_loop_add_rank(&scan->stretches->loop, rank, &scan->mpi_calls);
        tg_calls_clear(&scan->mpi_calls);
        TG_SORT(*scan->own_kept, tg_compare_int64);
        if (scan->own->count > 0)
            scan->ranks++;
    }
    return read;
}

/* Returns how many of the rank's kept calls end in the interval, and points `next` at the first. The barriers
 * at the interval's ends are left out, since each falls on one side or the other depending on when the rank
 * leaves it. */
static size_t calls_before(struct calls *calls, const struct tg_times *kept, struct tg_interval interval,
                           bool follows_a_barrier)
{
    size_t earlier = tg_count_up_to(kept->items, kept->count, sizeof(int64_t), 0, interval.first - 1);
    size_t until = tg_count_up_to(kept->items, kept->count, sizeof(int64_t), 0, interval.end - 1);
    calls->next = TG_MIN(follows_a_barrier ? earlier + 1 : earlier, until);
    return until - calls->next;
}

static size_t repeats_in(const struct scan *scan, const struct calls *calls, size_t kept)
{
    size_t count = kept * scan->stride;
    return calls->pattern_length ? (count + 1) / calls->pattern_length : count / MAX_CALLS_IN_A_STRETCH;
}

static void end_stretch(struct tg_stretches *stretches, size_t stretch, int rank, int64_t time)
{
    struct tg_stretch_ends *ends = &stretches->ends[rank];
    time = ends->count > 0 ? TG_MAX(time, TG_LAST(*ends)) : time;
    TG_APPEND(*ends, time);
    struct tg_interval *extent = &stretches->each.items[stretch].extent,
                       *next = &stretches->each.items[stretch + 1].extent;
    extent->end = TG_MAX(extent->end, time);
    next->first = TG_MIN(next->first, time);
}

/* Ends a stretch with each iteration, and returns true, if that works for most of them or gives as many
 * stretches as `pieces`. */
static bool divide_by_iterations(struct scan *scan, struct tg_interval interval, size_t pieces, size_t limit)
{
    struct tg_stretches *stretches = scan->stretches;
    if (stretches->loop.iterations == 0 || scan->stride > 1 || limit < 2)
        return false;
    struct tg_times cuts = {0};
    size_t tried = tg_cut_at_iterations(&cuts, &stretches->loop, scan->kept, interval),
           ranks = (size_t)stretches->world_size;
    size_t made = cuts.count / ranks, merged = made / limit + 1;
    bool works =
        made > 0 && (made + 1 >= pieces || (double)made >= tg_default_parameters.most * (double)tried);
    for (size_t cut = merged - 1; works && cut < made; cut += merged) {
        TG_LAST(stretches->each).repeats = (int64_t)merged;
        TG_APPEND(stretches->each, (struct tg_stretch){{INT64_MAX, INT64_MIN}, (int64_t)merged});
        for (size_t rank = 0; rank < ranks; rank++)
            if (scan->calls[rank].count > 0)
                end_stretch(stretches, stretches->each.count - 2, (int)rank, cuts.items[cut * ranks + rank]);
    }
    free(cuts.items);
    return works;
}

/* Whether all iterations have the same calls, so that counting those finds their ends even where ranks drift.
 */
static bool repeats_exactly(const struct scan *scan)
{
    for (int rank = 0; rank < scan->stretches->world_size; rank++) {
        const struct tg_loop *own = scan->stretches->loop.ranks[rank].main;
        if (own && (!own->is_uniform || scan->calls[rank].pattern_length != own->usual_calls))
            return false;
    }
    return true;
}

/* Divides the time between two barriers into at most `limit` stretches. The first of those stretches exists
 * already. */
static void divide_interval(struct scan *scan, struct tg_interval interval, size_t limit, int64_t barriers)
{
    struct tg_stretches *stretches = scan->stretches;
    size_t first = stretches->each.count - 1,
           *kept = tg_allocate((size_t)stretches->world_size, sizeof *kept);
    TG_ARRAY(int64_t) repeats = {0};
    for (int rank = 0; rank < stretches->world_size; rank++) {
        kept[rank] = calls_before(&scan->calls[rank], &scan->kept[rank], interval, first > 0);
        if (scan->calls[rank].count > 0)
            TG_APPEND(repeats, (int64_t)repeats_in(scan, &scan->calls[rank], kept[rank]));
    }
    int64_t usual = TG_MAX(tg_low_median(repeats.items, repeats.count), 1);
    size_t pieces = TG_MAX(TG_MIN((size_t)usual, limit), 1);
    TG_LAST(stretches->each).repeats = TG_MAX(usual, barriers) / (int64_t)pieces;
    if (!scan->repeats_exactly && divide_by_iterations(scan, interval, pieces, limit))
        pieces = 1;
    for (size_t piece = 1; piece < pieces; piece++) {
        TG_APPEND(stretches->each,
                  (struct tg_stretch){{INT64_MAX, INT64_MIN}, TG_LAST(stretches->each).repeats});
        for (int rank = 0; rank < stretches->world_size; rank++) {
            const struct calls *calls = &scan->calls[rank];
            size_t own = repeats_in(scan, calls, kept[rank]), done = piece * kept[rank] / pieces;
            if (own >= pieces && calls->pattern_length)
                done = TG_MIN(piece * own / pieces * calls->pattern_length / scan->stride, kept[rank]);
            if (calls->count > 0)
                end_stretch(stretches, first + piece - 1, rank,
                            done > 0 ? scan->kept[rank].items[calls->next + done - 1] : interval.first);
        }
    }
    free(kept);
    free(repeats.items);
}

static void divide_run(struct scan *scan)
{
    struct tg_stretches *stretches = scan->stretches;
    TG_ARRAY(int64_t) borders = {0};
    for (size_t i = 0; i < scan->barriers.count; i++)
        if (scan->barriers.items[i].ranks == scan->ranks)
            TG_APPEND(borders, scan->barriers.items[i].first_exit);
    TG_SORT(borders, tg_compare_int64);
    TG_APPEND(borders, scan->last + 1);
    int64_t shortest = (scan->last - scan->first) / TG_MAX(MAX_CELLS / scan->ranks, MIN_STRETCH_LIMIT) + 1;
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
            TG_APPEND(stretches->each, (struct tg_stretch){{INT64_MAX, INT64_MIN}});
        for (int rank = 0; !is_last && rank < stretches->world_size; rank++)
            if (scan->calls[rank].count > 0)
                end_stretch(stretches, stretches->each.count - 2, rank, end);
        begin = end;
        barriers = 0;
    }
    stretches->each.items[0].extent.first = scan->first;
    TG_LAST(stretches->each).extent.end = scan->last;
    free(borders.items);
}

bool tg_find_stretches(struct tg_stretches *stretches, const struct tg_trace *trace,
                       const struct tg_selection *selection)
{
    stretches->world_size = trace->world_size;
    stretches->ends = tg_allocate((size_t)trace->world_size, sizeof *stretches->ends);
    TG_APPEND(stretches->each, (struct tg_stretch){{INT64_MAX, INT64_MIN}, 1});
    struct scan scan = {stretches,
                        tg_allocate((size_t)trace->world_size, sizeof *scan.calls),
                        tg_allocate((size_t)trace->world_size, sizeof *scan.kept),
                        .first = INT64_MAX,
                        .last = INT64_MIN,
                        .seeks_loops = is_unbroken(trace, selection)};
    tg_main_loop_begin(&stretches->loop, trace->world_size);
    bool read = read_calls(&scan, trace, selection);
    free(scan.mpi_calls.each.items);
    if (read && scan.ranks > 0) {
        tg_main_loop_choose(&stretches->loop);
        scan.repeats_exactly = repeats_exactly(&scan);
        divide_run(&scan);
    }
    for (int rank = 0; rank < trace->world_size; rank++)
        free(scan.kept[rank].items);
    free(scan.kept);
    free(scan.calls);
    free(scan.barriers.items);
    free(scan.sample.items);
    tg_map_free(&scan.barrier_index);
    return read;
}

void tg_stretches_free(struct tg_stretches *stretches)
{
    for (int rank = 0; rank < stretches->world_size; rank++)
        free(stretches->ends[rank].items);
    free(stretches->ends);
    free(stretches->each.items);
    tg_main_loop_free(&stretches->loop);
}
