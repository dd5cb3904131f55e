/* Follows the tensor dependencies between one rank's operators. They come from PyTorch's host execution
 * trace, which the import turns into the arguments et_id and et_depends_on. A producer is an operator that
 * has an et_id, and an operator's inputs are the producers whose tensors it reads. */
#ifndef TG_EXPORT_CHAKRA_TENSORS_H
#define TG_EXPORT_CHAKRA_TENSORS_H

#include "store/cursor.h"

struct tg_producer {
    struct tg_interval time;
    uint64_t node;          /* The operator's last node, or 0. */
    const uint32_t *posted; /* It points to the endpoint that the operator posted, or is NULL. */
};

/* A range of the array `inputs`. */
struct tg_inputs {
    uint32_t first, count;
};

/* A zeroed struct is empty. */
struct tg_tensors {
    TG_ARRAY(struct tg_producer) producers;
    struct tg_map producer_of_id;
    TG_ARRAY(uint32_t) inputs; /* Each is an index in `producers`. */
    TG_ARRAY(struct tg_open_operator) open;
    struct tg_map inputs_of_launch;
};

/* Returns the earlier operators whose tensors this one reads. */
struct tg_inputs tg_tensors_add_operator(struct tg_tensors *tensors, const struct tg_item *item, size_t chain,
                                         const uint32_t *posted);

/* Gives the chain's new node to the operators that are open at its start. */
void tg_tensors_add_node(struct tg_tensors *tensors, size_t chain, int64_t start, uint64_t node);

/* GPU work has the inputs of the operators that are open at its launch. The first function notes those, and
 * the second returns them. */
void tg_tensors_add_call(struct tg_tensors *tensors, const struct tg_item *call);
struct tg_inputs tg_tensors_of_work(const struct tg_tensors *tensors, const struct tg_item *work);

static inline const struct tg_producer *tg_tensors_input(const struct tg_tensors *tensors,
                                                         struct tg_inputs inputs, uint32_t index)
{
    return &tensors->producers.items[tensors->inputs.items[inputs.first + index]];
}

void tg_tensors_free(struct tg_tensors *tensors);

#endif
