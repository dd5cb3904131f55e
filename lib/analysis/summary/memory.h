/* The most memory that one rank held on each device. */
#ifndef TG_ANALYSIS_SUMMARY_MEMORY_H
#define TG_ANALYSIS_SUMMARY_MEMORY_H

#include "store/cursor.h"

struct tg_memory_peak {
    int64_t device;              /* TG_NONE for the host */
    int64_t allocated, reserved; /* bytes, or TG_NONE if the trace does not say */
};

/* By device. Zeroed, it is empty. */
struct tg_memory_peaks {
    struct tg_memory_peak *items;
    size_t count, capacity;
};

/* Takes any mark or counter sample, and heeds those about memory. */
void tg_memory_peaks_add(struct tg_memory_peaks *peaks, const struct tg_item *item);

#endif
