/* Works out how long one rank's GPUs were busy, and why they were idle in between. Work on several streams
 * can overlap, so each busy time is the length of a union of intervals. A reader takes the rank's events one
 * by one, and fills a tg_gpu_time that the caller owns. */
#ifndef TG_ANALYSIS_SUMMARY_GPU_TIME_H
#define TG_ANALYSIS_SUMMARY_GPU_TIME_H

#include "analysis/launch_pairs.h"
#include "analysis/summary/tally.h"

/* X(enumerator, key in JSON). docs/summary.md defines them. */
#define TG_GPU_FIGURES(X) \
    X(TG_GPU_KERNELS, "kernels") \
    X(TG_GPU_SPAN, "span_ns") \
    X(TG_GPU_IDLE, "idle_ns") \
    X(TG_GPU_COMPUTE, "compute_ns") \
    X(TG_GPU_COMMUNICATION, "comm_ns") \
    X(TG_GPU_OVERLAPPED, "comm_overlapped_ns") \
    X(TG_GPU_COPIES, "copy_ns") \
    X(TG_GPU_HOST_WAIT, "host_wait_ns") \
    X(TG_GPU_KERNEL_WAIT, "kernel_wait_ns") \
    X(TG_GPU_OTHER_WAIT, "other_wait_ns")

enum tg_gpu_figure {
    TG_GPU_FIGURES(TG_ENUMERATOR) TG_GPU_FIGURE_COUNT
};

/* The figures for one scope: all of a rank's GPUs together, one GPU, or one stream. */
struct tg_gpu_scope {
    int32_t device; /* TG_NONE for all */
    bool is_stream;
    int64_t stream;
    int64_t figures[TG_GPU_FIGURE_COUNT];

    /* The rest is private to gpu_time.c: how far each union reaches so far, and the latest window. */
    int64_t busy_until, compute_until, communication_until, kernels_until, copies_until;
    int32_t window;
};

struct tg_gpu_time {
    /* empty without GPU work; otherwise the first is all GPUs together */
    TG_ARRAY(struct tg_gpu_scope) scopes;
    struct tg_durations launch_delays;
};

/* The caller sets `result`, `continuous` and `launches.by_window`, and zeroes the rest. */
struct tg_gpu_reader {
    struct tg_gpu_time *result;
    bool continuous;
    struct tg_launch_pairs launches; /* each launch is stored with the end of its call */
    struct tg_map scope_of_key;
    struct tg_early_gaps *early;
};

/* Events must come in the cursor's order. */
void tg_gpu_reader_add_call(struct tg_gpu_reader *reader, const struct tg_item *call);
void tg_gpu_reader_add_work(struct tg_gpu_reader *reader, const struct tg_item *work);

/* Sorts the scopes by device, each before its streams, and frees the reader. */
void tg_gpu_reader_finish(struct tg_gpu_reader *reader);

#endif
