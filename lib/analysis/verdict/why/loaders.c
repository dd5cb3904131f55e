#include "analysis/verdict/why/loaders.h"

#include <math.h>
#include <string.h>

/* Returns the index of the stack's outermost call of this function of PyTorch's loader, or `depth`. */
static size_t find_call(const struct tg_frames *frames, const struct tg_place *const *stack, size_t depth,
                        const char *function)
{
    for (size_t i = 0; i < depth; i++)
        if (strcmp(tg_frames_string(frames, stack[i]->function), function) == 0 &&
            strstr(tg_frames_string(frames, stack[i]->file), "torch/utils/data/"))
            return i;
    return depth;
}

bool tg_awaits_loader(const struct tg_frames *frames, const struct tg_place *const *stack, size_t depth)
{
    return find_call(frames, stack, depth, "_try_get_data") < depth;
}

static void add_thread(struct tg_awaited_sums *sums, const struct tg_thread_samples *thread,
                       const struct tg_frames *frames, struct tg_interval time, double weight)
{
    enum tg_side side = weight > 0 ? TG_OWN_SIDE : TG_PEERS_SIDE;
    for (const struct tg_sample *sample = thread->samples.items;
         sample < thread->samples.items + thread->samples.count; sample++) {
        const struct tg_place *stack[TG_MAX_STACK_DEPTH];
        size_t depth = sample->time >= time.first && sample->time < time.end
                           ? tg_stack_of(frames, sample->frame, stack)
                           : 0;
        /* A forked worker still has its parent's frames, in which it spends no time. */
        size_t loop = find_call(frames, stack, depth, "_worker_loop");
        if (find_call(frames, stack + loop, depth - loop, "fetch") == depth - loop)
            continue;
        tg_add_awaited_stack(sums, frames, stack + loop, depth - loop, sample->state, side,
                             fabs(weight) * (double)sample->weight);
    }
}

void tg_add_loader_workers(struct tg_awaited_sums *sums, const struct tg_sampled_threads *threads,
                           const struct tg_frames *frames, struct tg_interval time, double weight)
{
    bool has_workers = false;
    for (uint32_t id = 0; !has_workers && id < frames->strings.offsets.count; id++)
        has_workers = strcmp(tg_frames_string(frames, id), "_worker_loop") == 0;
    for (size_t i = 0; has_workers && i < threads->each.count; i++)
        add_thread(sums, &threads->each.items[i], frames, time, weight);
}
