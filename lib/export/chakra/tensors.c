#include "export/chakra/tensors.h"

#include <string.h>

struct tg_open_operator {
    uint32_t producer;
    struct tg_inputs inputs;
    size_t chain;
    uint64_t thread;
};

/* The key includes the window, because each imported file numbers its operators afresh. */
static uint64_t key_of(const struct tg_item *item, int64_t number)
{
    return tg_hash_mix(tg_hash_mix((uint64_t)item->window, (uint64_t)item->track->process), (uint64_t)number);
}

static struct tg_inputs read_inputs(struct tg_tensors *tensors, const struct tg_item *item, const char *list)
{
    struct tg_inputs inputs = {(uint32_t)tensors->inputs.count, 0};
    for (int64_t id; list += strcspn(list, "0123456789"), tg_take_number(&list, INT64_MAX, &id);) {
        const uint64_t *producer = tg_map_find(&tensors->producer_of_id, key_of(item, id));
        if (producer)
            TG_APPEND(tensors->inputs, (uint32_t)*producer);
    }
    inputs.count = (uint32_t)tensors->inputs.count - inputs.first;
    return inputs;
}

struct tg_inputs tg_tensors_add_operator(struct tg_tensors *tensors, const struct tg_item *item, size_t chain,
                                         const uint32_t *posted)
{
    const struct tg_event *event = item->event;
    const struct tg_arg *id = NULL;
    struct tg_inputs inputs = {0};
    for (uint32_t i = 0; i < event->arg_count; i++) {
        const struct tg_arg *arg = &item->batch->args.items[event->first_arg + i];
        const char *key = tg_batch_string(item->batch, arg->key);
        if (!tg_arg_is_string(arg->type) && strcmp(key, "et_id") == 0)
            id = arg;
        else if (arg->type == TG_ARG_JSON && strcmp(key, "et_depends_on") == 0)
            inputs = read_inputs(tensors, item, tg_batch_string(item->batch, arg->value));
    }
    if (id) {
        size_t producer = TG_APPEND(tensors->producers,
                                    (struct tg_producer){{event->start, tg_event_end(event)}, 0, posted});
        *tg_map_add(&tensors->producer_of_id, key_of(item, id->value)) = producer;
        TG_APPEND(tensors->open,
                  (struct tg_open_operator){(uint32_t)producer, inputs, chain, tg_track_key(item->track)});
    }
    return inputs;
}

void tg_tensors_add_node(struct tg_tensors *tensors, size_t chain, int64_t start, uint64_t node)
{
    size_t kept = 0;
    for (size_t i = 0; i < tensors->open.count; i++) {
        struct tg_open_operator open = tensors->open.items[i];
        struct tg_producer *producer = &tensors->producers.items[open.producer];
        if (open.chain == chain && producer->time.end <= start)
            continue;
        producer->node = open.chain == chain ? node : producer->node;
        tensors->open.items[kept++] = open;
    }
    tensors->open.count = kept;
}

void tg_tensors_add_call(struct tg_tensors *tensors, const struct tg_item *call)
{
    uint64_t first = tensors->inputs.count;
    for (size_t i = 0; i < tensors->open.count; i++) {
        const struct tg_open_operator *open = &tensors->open.items[i];
        if (open->thread != tg_track_key(call->track) ||
            tensors->producers.items[open->producer].time.end <= call->event->start)
            continue;
        for (uint32_t k = 0; k < open->inputs.count; k++)
            TG_APPEND(tensors->inputs, tensors->inputs.items[open->inputs.first + k]);
    }
    if (tensors->inputs.count > first && call->event->correlation)
        *tg_map_add(&tensors->inputs_of_launch, key_of(call, call->event->correlation)) =
            first << 32 | (tensors->inputs.count - first);
}

struct tg_inputs tg_tensors_of_work(const struct tg_tensors *tensors, const struct tg_item *work)
{
    const uint64_t *packed = tg_map_find(&tensors->inputs_of_launch, key_of(work, work->event->correlation));
    return packed ? (struct tg_inputs){(uint32_t)(*packed >> 32), (uint32_t)*packed} : (struct tg_inputs){0};
}

void tg_tensors_free(struct tg_tensors *tensors)
{
    free(tensors->producers.items);
    free(tensors->inputs.items);
    free(tensors->open.items);
    tg_map_free(&tensors->producer_of_id);
    tg_map_free(&tensors->inputs_of_launch);
}
