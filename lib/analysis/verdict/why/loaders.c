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

static void add_thread(struct tg_loader_sums *sums, const struct tg_thread_samples *thread,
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
        double sampled = fabs(weight) * (double)sample->weight;
        uint32_t node = tg_call_tree_add(&sums->tree, frames, stack + loop, depth - loop, side, sampled);
        tg_add_stack(&sums->stacks, node, stack + loop, depth - loop, sample->state, side, sampled);
    }
}

void tg_add_loader_workers(struct tg_loader_sums *sums, const struct tg_sampled_threads *threads,
                           const struct tg_frames *frames, struct tg_interval time, double weight)
{
    bool has_workers = false;
    for (uint32_t id = 0; !has_workers && id < frames->strings.offsets.count; id++)
        has_workers = strcmp(tg_frames_string(frames, id), "_worker_loop") == 0;
    for (size_t i = 0; has_workers && i < threads->each.count; i++)
        add_thread(sums, &threads->each.items[i], frames, time, weight);
}

void tg_find_loaders_function(struct tg_explanation *why, struct tg_loader_sums *sums, double extra)
{
    if (2 * sums->awaited < extra || sums->tree.nodes.count == 0 || why->others.count > 0)
        return;
    double workers_extra = 0;
    for (size_t i = 0; i < sums->stacks.each.count; i++) {
        const double *time = sums->stacks.each.items[i].sampled.time;
        workers_extra += time[TG_OWN_SIDE] - time[TG_PEERS_SIDE];
    }
    /* Workers that are no slower than their peers' are too few, or start too late. */
    struct tg_explanation of_workers = {.tree = sums->tree};
    if (2 * workers_extra >= extra)
        tg_find_function(&of_workers, &sums->stacks, workers_extra);
    if (!of_workers.function)
        return;
    free(why->location);
    sums->tree = why->tree;
    why->tree = of_workers.tree;
    why->function = of_workers.function;
    why->innermost = of_workers.innermost;
    why->location = of_workers.location;
    why->why_no_function = NULL;
    why->is_in_loader_workers = true;
}

void tg_loader_sums_free(struct tg_loader_sums *sums)
{
    tg_call_tree_free(&sums->tree);
    tg_stack_sums_free(&sums->stacks);
}
