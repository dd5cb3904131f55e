#include "store/named_operations.h"

#include "core/comm_kernels.h"
#include "core/keywords.h"

struct answer {
    bool is_known;
    struct tg_comm_kernel kernel;
};

struct lookup {
    const struct tg_batch *batch;
    const char *added;
    struct answer *answers; /* There is one for each string. They are allocated at the first kernel. */
};

/* A range of gloo's is described as a kernel would be. */
static struct tg_comm_kernel look_up(struct lookup *lookup, const struct tg_event *event)
{
    size_t strings = lookup->batch->strings.offsets.count;
    if (!tg_may_name_operation(event->kind) || event->name >= strings)
        return (struct tg_comm_kernel){false};
    const char *name = tg_batch_string(lookup->batch, event->name);
    if (event->kind == TG_RANGE) {
        int64_t kind = tg_gloo_operation(name);
        return (struct tg_comm_kernel){kind != TG_NONE, TG_FAMILY_BACKEND, (uint8_t)kind};
    }
    if (!lookup->answers)
        lookup->answers = tg_allocate(strings, sizeof *lookup->answers);
    struct answer *answer = &lookup->answers[event->name];
    if (!answer->is_known)
        *answer = (struct answer){true, tg_comm_kernel_named(name, lookup->added)};
    return answer->kernel;
}

bool tg_has_named_operation(const struct tg_batch *batch, const char *added)
{
    struct lookup lookup = {batch, added};
    bool found = false;
    for (size_t i = 0; !found && i < batch->events.count; i++)
        found = look_up(&lookup, &batch->events.items[i]).communicates;
    free(lookup.answers);
    return found;
}

void tg_add_named_operations(struct tg_batch *batch, const char *added)
{
    struct lookup lookup = {batch, added};
    size_t stored = batch->operations.count;
    for (size_t i = 0; i < batch->events.count; i++) {
        struct tg_event *event = &batch->events.items[i];
        event->communicates = event->operation_count > 0;
        if (event->communicates)
            continue;
        struct tg_comm_kernel named = look_up(&lookup, event);
        event->communicates = named.communicates;
        /* The recorder gives an NCCL kernel no operation only on purpose, as when another kernel carries it.
         */
        if (!named.communicates || named.family == TG_FAMILY_NCCL)
            continue;
        struct tg_operation operation = {.sequence = TG_NONE,
                                         .communicator = (uint32_t)batch->communicators.count,
                                         .peer = TG_NONE,
                                         .tag = TG_NONE,
                                         .kind = named.kind,
                                         .phase = TG_BLOCKING};
        event->first_operation = (uint32_t)TG_APPEND(batch->operations, operation);
        event->operation_count = 1;
    }
    if (batch->operations.count > stored)
        TG_APPEND(batch->communicators, (struct tg_communicator){.library = TG_LIBRARY_UNKNOWN});
    free(lookup.answers);
}
