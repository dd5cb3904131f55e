/* One rank's samples and thread times in memory, by thread and in the order of time. */
#ifndef TG_ANALYSIS_SAMPLED_THREADS_H
#define TG_ANALYSIS_SAMPLED_THREADS_H

#include "store/samples.h"

struct tg_thread_samples {
    struct tg_track track; /* Its name is not valid. */
    TG_ARRAY(struct tg_sample) samples;
    TG_ARRAY(struct tg_thread_time) times;
};

struct tg_sampled_threads {
    TG_ARRAY(struct tg_thread_samples) each;
    struct tg_map index;
    bool lacks_native_stacks; /* The system has refused those of running threads. */
};

/* Takes a zeroed struct, which needs tg_sampled_threads_free even after a failure. */
bool tg_read_sampled_threads(struct tg_sampled_threads *threads, const struct tg_trace *trace,
                             const struct tg_selection *selection, int rank);
void tg_sampled_threads_free(struct tg_sampled_threads *threads);

/* Returns NULL if the thread with this tg_track_key was not sampled. */
const struct tg_thread_samples *tg_samples_of(const struct tg_sampled_threads *threads, uint64_t track_key);

#endif
