/* The tensor dependencies that a host execution trace gave one rank's operators: the arguments et_id and
 * et_depends_on. */
#ifndef TG_EXPORT_CHAKRA_TENSORS_H
#define TG_EXPORT_CHAKRA_TENSORS_H

#include "store/cursor.h"

struct tg_producer {
    struct tg_interval time;
    uint64_t node;          /* its last, or 0 */
    const uint32_t *posted; /* the side of the operation that it posted, or NULL */
};

struct tg_inputs {
    uint32_t first, count;
};

/* Zeroed, it is empty. */
struct tg_tensors {
    TG_ARRAY(struct tg_producer) producers;
    struct tg_map producer_of_id;
    TG_ARRAY(uint32_t) inputs; /* producers */
    TG_ARRAY(struct tg_open_operator) open;
    struct tg_map inputs_of_launch;
};

/* Returns the earlier operators whose tensors this one reads. */
struct tg_inputs tg_tensors_add_operator(struct tg_tensors *tensors, const struct tg_item *item, size_t chain,
                                         const uint32_t *posted);

/* The chain has a new node, which belongs to the operators that are open at its start. */
void tg_tensors_add_node(struct tg_tensors *tensors, size_t chain, int64_t start, uint64_t node);

/* GPU work reads what the operators around its launch read. */
void tg_tensors_add_call(struct tg_tensors *tensors, const struct tg_item *call);
struct tg_inputs tg_tensors_of_work(const struct tg_tensors *tensors, const struct tg_item *work);

static inline const struct tg_producer *tg_tensors_input(const struct tg_tensors *tensors,
                                                         struct tg_inputs inputs, uint32_t index)
{
    return &tensors->producers.items[tensors->inputs.items[inputs.first + index]];
}

void tg_tensors_free(struct tg_tensors *tensors);

#endif
