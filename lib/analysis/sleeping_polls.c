#include "analysis/sleeping_polls.h"

#include "analysis/sampled_threads.h"

enum {
    MIN_SAMPLES = 4
};

struct tally {
    int64_t samples, asleep, awake;
};

static void add_samples(struct tally *tally, const struct tg_thread_samples *thread,
                        const struct tg_endpoint *endpoint)
{
    for (size_t i = TG_COUNT_UP_TO(thread->samples.items, thread->samples.count, time, endpoint->first_poll);
         i < thread->samples.count && thread->samples.items[i].time < endpoint->entered; i++) {
        const struct tg_sample *sample = &thread->samples.items[i];
        tally->samples++;
        if (sample->state == TG_BLOCKED)
            tally->asleep += sample->weight;
        else
            tally->awake += sample->weight;
    }
}

/* Each short sleep costs some CPU time too. */
static bool sleeps(struct tally tally)
{
    return tally.samples >= MIN_SAMPLES && tally.asleep >= 2 * tally.awake;
}

/* A series that is too short to have samples of its own is judged by all of its thread's. */
bool tg_wait_in_sleeping_polls(struct tg_matching *matching, const struct tg_selection *selection, int rank,
                               const struct tg_polled_endpoint *polled, size_t count)
{
    struct tg_sampled_threads threads = {0};
    bool read = count == 0 || tg_read_sampled_threads(&threads, matching->trace, selection, rank);
    struct tally *of_thread = tg_allocate(threads.each.count, sizeof *of_thread);
    for (int pass = 0; read && pass < 2; pass++) {
        for (size_t i = 0; i < count; i++) {
            const struct tg_thread_samples *thread = tg_samples_of(&threads, polled[i].thread);
            struct tg_endpoint *endpoint = &matching->endpoints.items[polled[i].endpoint];
            if (!thread)
                continue;
            struct tally own = {0}, *all = &of_thread[thread - threads.each.items];
            add_samples(pass == 0 ? all : &own, thread, endpoint);
            if (pass == 1 && sleeps(own.samples >= MIN_SAMPLES ? own : *all))
                endpoint->entered = endpoint->first_poll;
        }
    }
    free(of_thread);
    tg_sampled_threads_free(&threads);
    return read;
}
