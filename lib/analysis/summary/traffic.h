/* Adds up the messages (messages.h) by size, by rank, and by pair of ranks and of hosts. Only pairs that
 * exchange something take memory. A tg_traffic owns its arrays and names. */
#ifndef TG_ANALYSIS_SUMMARY_TRAFFIC_H
#define TG_ANALYSIS_SUMMARY_TRAFFIC_H

#include "analysis/summary/messages.h"

enum {
    TG_SIZE_CLASSES = 64, /* Class 0 has the empty messages, and class n those of at least 2^(n-1) bytes. */
    TG_MAX_PAIRS = 65536,
};

struct tg_amount {
    int64_t count, bytes;
};

struct tg_rank_traffic {
    struct tg_amount sent, received;
};

/* The list holds the TG_MAX_PAIRS pairs with the most bytes, the largest first. */
struct tg_pair_volumes {
    struct tg_pair_volume *items;
    size_t count, capacity;
    size_t uncut_count;
};

struct tg_traffic {
    struct tg_volume total;
    struct tg_amount sizes[TG_SIZE_CLASSES];
    struct tg_rank_traffic *ranks; /* one for each rank of the job */
    struct tg_pair_volumes rank_pairs;
    struct tg_pair_volumes host_pairs; /* Their ends are ids in `hosts`. */
    struct tg_names hosts;
};

static inline int64_t tg_smallest_in_class(int size_class)
{
    return size_class == 0 ? 0 : (int64_t)1 << (size_class - 1);
}

static inline int64_t tg_largest_in_class(int size_class)
{
    return INT64_MAX >> (TG_SIZE_CLASSES - 1 - size_class);
}

/* Takes a zeroed struct. */
void tg_sum_traffic(struct tg_traffic *traffic, const struct tg_matching *matching,
                    const struct tg_selection *selection);

void tg_traffic_free(struct tg_traffic *traffic);

#endif
