#include "analysis/sampled_threads.h"

static struct tg_thread_samples *thread_of(struct tg_sampled_threads *threads, const struct tg_track *track)
{
    uint64_t *entry = tg_map_add(&threads->index, tg_track_key(track));
    if (*entry == 0)
        *entry = TG_APPEND(threads->each, (struct tg_thread_samples){*track}) + 1;
    return &threads->each.items[*entry - 1];
}

static bool add_batch(void *context, const struct tg_batch *batch)
{
    struct tg_sampled_threads *threads = context;
    for (size_t i = 0; i < batch->samples.count; i++) {
        struct tg_thread_samples *thread =
            thread_of(threads, &batch->tracks.items[batch->samples.items[i].track]);
        TG_APPEND(thread->samples, batch->samples.items[i]);
    }
    for (size_t i = 0; i < batch->thread_times.count; i++) {
        struct tg_thread_samples *thread =
            thread_of(threads, &batch->tracks.items[batch->thread_times.items[i].track]);
        TG_APPEND(thread->times, batch->thread_times.items[i]);
    }
    for (size_t i = 0; i < batch->readings.count; i++)
        threads->lacks_native_stacks |=
            tg_batch_string_is(batch, batch->readings.items[i].name, TG_READING_NO_STACKS);
    return true;
}

bool tg_read_sampled_threads(struct tg_sampled_threads *threads, const struct tg_trace *trace,
                             const struct tg_selection *selection, int rank)
{
    return tg_for_each_sampled_batch(trace, selection, rank, add_batch, threads);
}

void tg_sampled_threads_free(struct tg_sampled_threads *threads)
{
    for (size_t i = 0; i < threads->each.count; i++) {
        free(threads->each.items[i].samples.items);
        free(threads->each.items[i].times.items);
    }
    free(threads->each.items);
    tg_map_free(&threads->index);
    *threads = (struct tg_sampled_threads){0};
}

const struct tg_thread_samples *tg_samples_of(const struct tg_sampled_threads *threads, uint64_t track_key)
{
    const uint64_t *entry = tg_map_find(&threads->index, track_key);
    return entry ? &threads->each.items[*entry - 1] : NULL;
}
