#include "analysis/summary/memory.h"

#include <string.h>

static int64_t whole_number(const struct tg_arg *arg)
{
    double real = tg_bits_to_real(arg->value);
    if (arg->type == TG_ARG_REAL)
        return real >= 0 && real < 9e18 ? (int64_t)real : TG_NONE;
    return arg->type == TG_ARG_INTEGER || arg->type == TG_ARG_UNSIGNED ? TG_MAX(arg->value, TG_NONE)
                                                                       : TG_NONE;
}

/* PyTorch's allocator reports its totals with each allocation. */
static struct tg_memory_peak read_allocation(const struct tg_item *item)
{
    struct tg_memory_peak now = {TG_NONE, TG_NONE, TG_NONE};
    bool on_host = false;
    for (uint32_t i = 0; i < item->event->arg_count; i++) {
        const struct tg_arg *arg = &item->batch->args.items[item->event->first_arg + i];
        if (tg_batch_string_is(item->batch, arg->key, "Total Allocated"))
            now.allocated = whole_number(arg);
        else if (tg_batch_string_is(item->batch, arg->key, "Total Reserved"))
            now.reserved = whole_number(arg);
        else if (tg_batch_string_is(item->batch, arg->key, "Device Id"))
            now.device = whole_number(arg);
        else if (tg_batch_string_is(item->batch, arg->key, "Device Type"))
            on_host = whole_number(arg) == 0;
    }
    now.device = on_host ? TG_NONE : now.device;
    return now;
}

static bool is_gpu_counter(const char *name, int64_t *device)
{
    if (strncmp(name, "GPU ", strlen("GPU ")) != 0)
        return false;
    name += strlen("GPU ");
    return tg_take_number(&name, INT32_MAX, device) && strcmp(name, " memory") == 0;
}

void tg_memory_peaks_add(struct tg_memory_peaks *peaks, const struct tg_item *item)
{
    struct tg_memory_peak now = {TG_NONE, TG_NONE, TG_NONE};
    if (item->event->kind == TG_MARK && tg_batch_string_is(item->batch, item->event->name, "[memory]"))
        now = read_allocation(item);
    else if (item->event->kind == TG_COUNTER && item->event->arg_count &&
             is_gpu_counter(item->name, &now.device))
        now.allocated = whole_number(&item->batch->args.items[item->event->first_arg]);
    if (now.allocated == TG_NONE)
        return;
    size_t index = TG_COUNT_UP_TO(peaks->items, peaks->count, device, now.device);
    if (index > 0 && peaks->items[index - 1].device == now.device) {
        struct tg_memory_peak *peak = &peaks->items[index - 1];
        peak->allocated = TG_MAX(peak->allocated, now.allocated);
        peak->reserved = TG_MAX(peak->reserved, now.reserved);
        return;
    }
    size_t later = TG_APPEND(*peaks, now) - index;
    memmove(peaks->items + index + 1, peaks->items + index, later * sizeof now);
    peaks->items[index] = now;
}
