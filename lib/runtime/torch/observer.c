/* Chooses which of PyTorch's user-scope ranges are recorded, and records those that are not gloo's. */
#include <string.h>

#include "core/keywords.h"
#include "runtime/entry.h"
#include "runtime/ranges.h"
#include "runtime/torch/gloo.h"
#include "runtime/torch/source.h"
#include "runtime/torch/torch.h"

/* These would repeat a phase or a step. */
static bool is_repetition(const char *name)
{
    static const char *const prefixes[] = {"enumerate(Data", "DistributedDataParallel.forward",
                                           "FullyShardedDataParallel.forward", "Optimizer.", "ProfilerStep#"};
    for (size_t i = 0; i < TG_COUNT(prefixes); i++)
        if (*name == *prefixes[i] && strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

/* Ranges need not end in order, so each is a domain of its own. */
static struct tg_torch_context *begin(struct tg_torch_range range)
{
    if (!tg_records(TG_SOURCE_TORCH))
        return NULL;
    if (tg_gloo_operation(range.name) != TG_NONE)
        return tg_gloo_begin_range(range);
    if (range.is_async || is_repetition(range.name) || !tg_torch_is_used() || !tg_enter_to_record())
        return NULL;
    /* While our torch.profiler runs, its file brings the range. */
    tg_range_push_name(range.function, range.name, !tg_session->program.holds_operators);
    tg_leave();
    return NULL;
}

static void end(const void *function, struct tg_torch_context *context)
{
    if (context) {
        tg_gloo_end_range(context);
    } else if (tg_records(TG_SOURCE_TORCH) && tg_enter()) {
        tg_range_pop(function);
        tg_leave();
    }
}

bool tracegather_torch_add_callback(void)
{
    return tg_torch_observe((struct tg_torch_observer){begin, end});
}
