#include "analysis/summary/gpu_time.h"

#include "core/clock.h"

/* A shorter gap is the GPU's own pause between kernels. HolisticTraceAnalysis uses the same limit. */
#define KERNEL_WAIT_LIMIT (30 * TG_MICROSECOND)

/* Each piece of GPU work counts in one scope at each of these levels. */
enum {
    RANK_LEVEL,
    DEVICE_LEVEL,
    STREAM_LEVEL,
    LEVELS,
};

/* The idle gaps before a piece of work whose launch has not been seen yet. They are kept so that their reason
 * can be corrected when it comes. */
struct tg_early_gaps {
    size_t scopes[LEVELS];
    int64_t lengths[LEVELS];
};

static size_t scope_of(struct tg_gpu_reader *reader, const struct tg_item *work, int level)
{
    int32_t device = level == RANK_LEVEL ? TG_NONE : work->track->device;
    uint64_t *entry = tg_map_add(&reader->scope_of_key, level == STREAM_LEVEL ? tg_track_key(work->track)
                                                                              : 2 * (uint64_t)device + level);
    int64_t start = work->event->start;
    if (*entry == 0) {
        struct tg_gpu_scope scope = {device, level == STREAM_LEVEL, work->track->id, .window = work->window};
        scope.busy_until = scope.compute_until = scope.communication_until = start;
        scope.kernels_until = scope.copies_until = start;
        *entry = TG_APPEND(reader->result->scopes, scope) + 1;
    }
    return *entry - 1;
}

static int64_t cover(int64_t *until, const struct tg_event *event)
{
    return tg_cover(until, event->start, tg_event_end(event));
}

/* Adds the work to the scope, and returns the idle time just before it. Time between windows was not
 * recorded, so it does not count as idle. */
static int64_t add_to_scope(struct tg_gpu_scope *scope, const struct tg_item *work, bool continuous)
{
    const struct tg_event *event = work->event;
    int64_t *figures = scope->figures;
    int64_t gap =
        continuous || work->window <= scope->window ? TG_MAX(event->start - scope->busy_until, 0) : 0;
    scope->window = TG_MAX(scope->window, work->window);
    figures[TG_GPU_IDLE] += gap;
    figures[TG_GPU_SPAN] += gap + cover(&scope->busy_until, event);
    if (event->kind != TG_KERNEL) {
        figures[TG_GPU_COPIES] += cover(&scope->copies_until, event);
        return gap;
    }
    int64_t added;
    if (event->communicates) {
        added = cover(&scope->communication_until, event);
        figures[TG_GPU_COMMUNICATION] += added;
    } else {
        added = cover(&scope->compute_until, event);
        figures[TG_GPU_COMPUTE] += added;
    }
    figures[TG_GPU_KERNELS]++;
    figures[TG_GPU_OVERLAPPED] += added - cover(&scope->kernels_until, event);
    return gap;
}

static enum tg_gpu_figure reason_unless_host(int64_t gap)
{
    return gap < KERNEL_WAIT_LIMIT ? TG_GPU_KERNEL_WAIT : TG_GPU_OTHER_WAIT;
}

void tg_gpu_reader_add_work(struct tg_gpu_reader *reader, const struct tg_item *work)
{
    const struct tg_event *event = work->event;
    const struct tg_launch_site *launch = tg_pairs_find_launch(&reader->launches, work);
    struct tg_early_gaps gaps;
    for (int level = 0; level < LEVELS; level++) {
        gaps.scopes[level] = scope_of(reader, work, level);
        struct tg_gpu_scope *scope = &reader->result->scopes.items[gaps.scopes[level]];
        int64_t gap = gaps.lengths[level] = add_to_scope(scope, work, reader->continuous);
        bool launched_in_gap = launch && launch->start > event->start - gap;
        enum tg_gpu_figure reason = launched_in_gap ? TG_GPU_HOST_WAIT : reason_unless_host(gap);
        scope->figures[reason] += gap;
    }
    if (launch) {
        tg_durations_add(&reader->result->launch_delays, TG_MAX(event->start - (int64_t)launch->value, 0));
        return;
    }
    if (!reader->early)
        reader->early = tg_allocate(TG_MAX_EARLY_WORK, sizeof *reader->early);
    reader->early[tg_pairs_defer_work(&reader->launches, work)] = gaps;
}

void tg_gpu_reader_add_call(struct tg_gpu_reader *reader, const struct tg_item *call)
{
    tg_pairs_add_call(&reader->launches, call, (uint64_t)tg_event_end(call->event));
    /* The clocks can put work before its own launch. Such work started at once, so the gap before it was a
     * wait for the host. */
    for (size_t deferred; tg_pairs_take_work(&reader->launches, call, &deferred);) {
        tg_durations_add(&reader->result->launch_delays, 0);
        for (int level = 0; level < LEVELS; level++) {
            int64_t *figures = reader->result->scopes.items[reader->early[deferred].scopes[level]].figures;
            int64_t gap = reader->early[deferred].lengths[level];
            figures[reason_unless_host(gap)] -= gap;
            figures[TG_GPU_HOST_WAIT] += gap;
        }
    }
}

static int compare_scopes(const void *left, const void *right)
{
    const struct tg_gpu_scope *a = left, *b = right;
    return a->device != b->device         ? TG_COMPARE(a->device, b->device)
           : a->is_stream != b->is_stream ? TG_COMPARE(a->is_stream, b->is_stream)
                                          : TG_COMPARE(a->stream, b->stream);
}

void tg_gpu_reader_finish(struct tg_gpu_reader *reader)
{
    if (reader->result->scopes.count > 0)
        tg_sort(reader->result->scopes.items + 1, reader->result->scopes.count - 1,
                sizeof *reader->result->scopes.items, compare_scopes);
    tg_launch_pairs_free(&reader->launches);
    tg_map_free(&reader->scope_of_key);
    free(reader->early);
}
