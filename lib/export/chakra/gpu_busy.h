/* Remembers the recent times at which any of a rank's streams computed. ASTRA-sim runs one compute node of a
 * rank at a time, so the host's nodes are shortened by the GPU time that ran beside them. */
#ifndef TG_EXPORT_CHAKRA_GPU_BUSY_H
#define TG_EXPORT_CHAKRA_GPU_BUSY_H

#include "core/array.h"
#include "core/text.h"

struct tg_busy_time {
    int64_t start, end;
    int64_t before; /* The sum of the lengths of all earlier ones. */
};

/* A zeroed struct is empty. Its owner frees `times.items`. */
struct tg_gpu_busy {
    TG_ARRAY(struct tg_busy_time) times;
};

/* Work must be added in the order of its starts. */
void tg_gpu_busy_add(struct tg_gpu_busy *busy, struct tg_interval work);

/* Returns how much of this recent time any stream computed. */
int64_t tg_gpu_busy_within(const struct tg_gpu_busy *busy, struct tg_interval time);

#endif
