#include "analysis/graph/lock_waits.h"

enum {
    MAX_UNLOCKS_SEARCHED = 256
};

struct unlock {
    int64_t entered;
    const struct tg_endpoint *endpoint;
};

static int by_entry(const void *left, const void *right)
{
    const struct unlock *a = left, *b = right;
    return a->entered != b->entered ? TG_COMPARE(a->entered, b->entered)
                                    : TG_COMPARE(a->endpoint, b->endpoint);
}

static bool conflict(const struct tg_endpoint *own, const struct tg_endpoint *other)
{
    return own->rank != other->rank && own->communicator == other->communicator &&
           (own->peer == other->peer || own->peer == TG_NONE || other->peer == TG_NONE) &&
           (own->tag == TG_TAG_EXCLUSIVE || other->tag == TG_TAG_EXCLUSIVE);
}

/* Returns the last conflicting unlock that began in the second half of the call, or NULL. */
static const struct tg_endpoint *find_holder(const struct unlock *unlocks, size_t count,
                                             const struct tg_endpoint *own)
{
    size_t begun = TG_COUNT_UP_TO(unlocks, count, entered, own->left);
    for (size_t i = begun; i-- > begun - TG_MIN(begun, MAX_UNLOCKS_SEARCHED) &&
                           unlocks[i].entered - own->entered > own->left - unlocks[i].entered;)
        if (conflict(own, unlocks[i].endpoint))
            return unlocks[i].endpoint;
    return NULL;
}

void tg_find_lock_waits(const struct tg_job_graph *graph, struct tg_dependency *dependencies)
{
    const struct tg_matching *matching = graph->matching;
    const struct tg_endpoint *all = matching->endpoints.items;
    TG_ARRAY(struct unlock) unlocks = {0};
    for (size_t i = 0; i < matching->endpoints.count; i++)
        if (all[i].kind == TG_UNLOCK && all[i].left != TG_UNSEEN)
            TG_APPEND(unlocks, (struct unlock){all[i].entered, &all[i]});
    TG_SORT(unlocks, by_entry);
    for (size_t i = 0; unlocks.count > 0 && i < matching->endpoints.count; i++) {
        if (tg_operation_class(all[i].kind) != TG_CLASS_ONE_SIDED || all[i].left == TG_UNSEEN)
            continue;
        const struct tg_endpoint *holder = find_holder(unlocks.items, unlocks.count, &all[i]);
        if (holder)
            tg_await_peer_return(&dependencies[i], holder->entered, tg_entry_point(matching, holder));
    }
    free(unlocks.items);
}
