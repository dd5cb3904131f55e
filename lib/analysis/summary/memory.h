/* Finds the most memory that one rank held on each device, from PyTorch's allocation marks and our own GPU
 * memory counters. The caller frees the list's items. */
#ifndef TG_ANALYSIS_SUMMARY_MEMORY_H
#define TG_ANALYSIS_SUMMARY_MEMORY_H

#include "store/cursor.h"

struct tg_memory_peak {
    int64_t device;              /* TG_NONE for the host */
    int64_t allocated, reserved; /* bytes, or TG_NONE if the trace does not say */
};

/* The peaks are sorted by device. A zeroed list is empty. */
struct tg_memory_peaks {
    struct tg_memory_peak *items;
    size_t count, capacity;
};

/* Takes any mark or counter sample, and ignores those that are not about memory. */
void tg_memory_peaks_add(struct tg_memory_peaks *peaks, const struct tg_item *item);

#endif
