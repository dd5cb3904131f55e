/* Data-parallel training on GPUs, as CUPTI records it. The host launches a whole step ahead of its GPU, and
 * then synchronises. Each layer's gradients are reduced on a second stream while the backward pass goes on.
 *
 *     host     data_load | forward | backward | optimizer | cudaStreamSynchronize ..............|
 *     compute              F F F F  B    B    B    B                                  optimizer
 *     NCCL                               AR   AR   AR   AR (waits for the last rank)
 */
#include "programs.h"

#define LAUNCH_TIME (6 * US)
#define OPERATOR_TIME (40 * US) /* the framework's own time before each launch */
#define KERNEL_GAP (2 * US)
#define BUCKET_TRANSFER (3 * MS)

enum {
    LAYERS = 4,
    NCCL_BLOCKS = 16,
    BUCKET_BYTES = 25 << 20,
};

struct launch {
    int64_t correlation;
    int64_t ready; /* the earliest start of its kernel */
};

struct gpu {
    int64_t compute_end, nccl_end; /* of each stream's last kernel */
    struct launch buckets[LAYERS];
};

static struct launch launch(struct simulation *simulation, int rank)
{
    int64_t correlation = ++simulation->correlations[rank];
    simulation->now[rank] += overhead(simulation, rank, OPERATOR_TIME);
    record_until(simulation, rank,
                 (struct event){"cudaLaunchKernel", TG_RUNTIME_CALL, .correlation = correlation},
                 simulation->now[rank] + overhead(simulation, rank, LAUNCH_TIME));
    return (struct launch){correlation, simulation->now[rank]};
}

static void run_kernel(struct simulation *simulation, int rank, struct gpu *gpu, const char *name,
                       int64_t length, int blocks)
{
    struct launch launched = launch(simulation, rank);
    int64_t start = TG_MAX(launched.ready, gpu->compute_end) + KERNEL_GAP;
    gpu->compute_end = start + kernel_time(simulation, rank, name, length, &blocks);
    record(simulation, rank,
           (struct event){name, TG_KERNEL, start, gpu->compute_end, COMPUTE_STREAM, .blocks = blocks,
                          .correlation = launched.correlation});
}

static void end_range(struct simulation *simulation, int rank, const char *name, int64_t start)
{
    record(simulation, rank, (struct event){name, TG_RANGE, start, simulation->now[rank]});
}

static void run_passes(struct simulation *simulation, int rank, struct gpu *gpu)
{
    compute(simulation, rank, "data_load", 8 * MS, 0);
    int64_t start = simulation->now[rank];
    for (int layer = 0; layer < LAYERS; layer++) {
        run_kernel(simulation, rank, gpu, FORWARD_GEMM, 6 * MS, 1024);
        run_kernel(simulation, rank, gpu, "vectorized_layer_norm_kernel", MS, 4096);
    }
    end_range(simulation, rank, "forward", start);
    start = simulation->now[rank];
    for (int layer = 0; layer < LAYERS; layer++) {
        run_kernel(simulation, rank, gpu, "layer_norm_grad_input_kernel", 2 * MS, 4096);
        run_kernel(simulation, rank, gpu, BACKWARD_GEMM, 12 * MS, 2048);
        gpu->buckets[layer] = launch(simulation, rank);
        gpu->buckets[layer].ready = TG_MAX(gpu->buckets[layer].ready, gpu->compute_end);
    }
    end_range(simulation, rank, "backward", start);
}

static int64_t bucket_start(const struct gpu *gpu, int layer)
{
    return TG_MAX(gpu->buckets[layer].ready, gpu->nccl_end) + KERNEL_GAP;
}

/* A ring moves in lockstep, so the transfer's noise is common to all ranks. */
static void reduce_bucket(struct simulation *simulation, struct gpu *gpus, int layer)
{
    int64_t last_start = 0, transfer = jitter(simulation, 0, BUCKET_TRANSFER);
    for (int rank = 0; rank < simulation->job->ranks; rank++)
        last_start = TG_MAX(last_start, bucket_start(&gpus[rank], layer));
    for (int rank = 0; rank < simulation->job->ranks; rank++) {
        struct gpu *gpu = &gpus[rank];
        int64_t start = bucket_start(gpu, layer);
        gpu->nccl_end = last_start + transfer + overhead(simulation, rank, 20 * US);
        post(simulation, rank,
             (struct tg_operation){BUCKET_BYTES, .communicator = NCCL_WORLD, .peer = TG_NONE, .tag = TG_NONE,
                                   .kind = TG_ALL_REDUCE, .phase = TG_BLOCKING});
        record(simulation, rank,
               (struct event){"ncclDevKernel_AllReduce_Sum_f32_RING_LL", TG_KERNEL, start, gpu->nccl_end,
                              NCCL_STREAM, .blocks = NCCL_BLOCKS,
                              .correlation = gpu->buckets[layer].correlation});
    }
}

static void run_optimizer(struct simulation *simulation, int rank, struct gpu *gpu)
{
    int64_t start = simulation->now[rank];
    gpu->compute_end = TG_MAX(gpu->compute_end, gpu->nccl_end);
    run_kernel(simulation, rank, gpu, "multi_tensor_apply_kernel", 4 * MS, 320);
    end_range(simulation, rank, "optimizer", start);
    record_until(simulation, rank,
                 (struct event){"cudaStreamSynchronize", TG_RUNTIME_CALL, .flags = TG_EVENT_SYNC,
                                .correlation = ++simulation->correlations[rank]},
                 gpu->compute_end + overhead(simulation, rank, LAUNCH_TIME));
}

void run_gpu_step(struct simulation *simulation)
{
    struct gpu gpus[MAX_RANKS] = {0};
    for (int rank = 0; rank < simulation->job->ranks; rank++)
        run_passes(simulation, rank, &gpus[rank]);
    for (int layer = 0; layer < LAYERS; layer++)
        reduce_bucket(simulation, gpus, layer);
    for (int rank = 0; rank < simulation->job->ranks; rank++)
        run_optimizer(simulation, rank, &gpus[rank]);
}
