/* Holds what the sampler has taken until the agent's main thread packs it. The sampler only appends, and
 * leaves the naming of stacks, which may take long, to that thread. A zeroed harvest is empty. */
#ifndef TG_AGENT_SAMPLING_HARVEST_H
#define TG_AGENT_SAMPLING_HARVEST_H

#include "agent/packer.h"

/* The `track` of a row is an index of `threads`, and a sample's `frame` is the index of its first spot. */
struct tg_harvest {
    TG_ARRAY(struct tg_harvested_thread) threads;
    TG_ARRAY(struct tg_harvested_sample) samples;
    TG_ARRAY(struct tg_thread_time) times;
    TG_ARRAY(uint64_t) spots;
    struct tg_map thread_index;
    struct tg_batch readings;
};

struct tg_harvested_thread {
    pid_t process, id;
    char name[16];
};

/* These drop what lies in no window. A full harvest drops everything, since its packer is stuck. */
void tg_harvest_sample(struct tg_harvest *harvest, const struct tg_control *control,
                       const struct tg_harvested_thread *thread, struct tg_sample sample,
                       const uint64_t *spots, size_t depth);
void tg_harvest_time(struct tg_harvest *harvest, const struct tg_control *control,
                     const struct tg_harvested_thread *thread, struct tg_thread_time time);

/* Says whether a window has been open at any moment of this time. */
bool tg_was_recording(const struct tg_control *control, int64_t begin, int64_t end);

/* Adds what another harvest has of this time. */
void tg_harvest_copy(struct tg_harvest *to, const struct tg_harvest *from, struct tg_interval time);

/* Returns about how many bytes it takes. */
size_t tg_harvest_size(const struct tg_harvest *harvest);

/* Adds it all to the packer's sampled batch. */
void tg_harvest_pack(struct tg_harvest *harvest, struct tg_packer *packer);
void tg_harvest_free(struct tg_harvest *harvest);

#endif
