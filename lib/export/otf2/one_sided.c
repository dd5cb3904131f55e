#include "export/otf2/one_sided.h"

#define FULL_SYNC (OTF2_RMA_SYNC_LEVEL_PROCESS | OTF2_RMA_SYNC_LEVEL_MEMORY)
#define ALL_TARGETS OTF2_UNDEFINED_UINT32

struct tg_otf2_window_transfers {
    OTF2_RmaWinRef window;
    TG_ARRAY(uint32_t) endpoints;
};

static struct tg_otf2_window_transfers *transfers_on(struct tg_otf2_transfers *transfers,
                                                     OTF2_RmaWinRef window)
{
    uint64_t *entry = tg_map_add(&transfers->window_plus_one, window);
    if (*entry == 0)
        *entry = TG_APPEND(transfers->by_window, (struct tg_otf2_window_transfers){window}) + 1;
    return &transfers->by_window.items[*entry - 1];
}

/* `target` is a rank of the job, or TG_NONE for all. */
static void complete(const struct tg_otf2_records *records, struct tg_otf2_window_transfers *open, int target)
{
    size_t kept = 0;
    for (size_t i = 0; i < open->endpoints.count; i++) {
        uint32_t index = open->endpoints.items[i];
        if (target == TG_NONE || tg_otf2_endpoint(records, index)->peer == target)
            OTF2_EvtWriter_RmaOpCompleteNonBlocking(records->writer, NULL, records->time, open->window,
                                                    index);
        else
            open->endpoints.items[kept++] = index;
    }
    open->endpoints.count = kept;
}

static bool is_transfer(const struct tg_endpoint *endpoint)
{
    return endpoint->kind == TG_PUT || endpoint->kind == TG_GET || endpoint->kind == TG_ACCUMULATE;
}

/* Returns false for an operation that gets no record, as one does whose target is not in the archive. */
static bool find_target(const struct tg_otf2_records *records, const struct tg_endpoint *endpoint,
                        uint32_t *target)
{
    *target = ALL_TARGETS;
    if (tg_has_counterpart(endpoint->kind))
        return tg_otf2_is_written(records->communication, endpoint);
    if (endpoint->peer == TG_NONE)
        return !is_transfer(endpoint);
    int64_t rank = tg_otf2_rank_within(records->communication, endpoint, endpoint->peer);
    *target = (uint32_t)rank;
    return rank != TG_NONE && endpoint->posted != TG_UNSEEN;
}

void tg_otf2_start_one_sided(const struct tg_otf2_records *records, struct tg_otf2_transfers *transfers,
                             struct tg_otf2_operation operation)
{
    const struct tg_endpoint *endpoint = tg_otf2_endpoint(records, operation.endpoint);
    OTF2_RmaWinRef window = tg_otf2_communicator(records, endpoint)->window;
    uint64_t bytes = (uint64_t)endpoint->bytes;
    uint32_t target;
    if (!(operation.phase & TG_POSTS) || !find_target(records, endpoint, &target))
        return;
    if (endpoint->kind == TG_PUT)
        OTF2_EvtWriter_RmaPut(records->writer, NULL, records->time, window, target, bytes,
                              operation.endpoint);
    else if (endpoint->kind == TG_GET)
        OTF2_EvtWriter_RmaGet(records->writer, NULL, records->time, window, target, bytes,
                              operation.endpoint);
    else if (endpoint->kind == TG_ACCUMULATE)
        OTF2_EvtWriter_RmaAtomic(records->writer, NULL, records->time, window, target,
                                 OTF2_RMA_ATOMIC_TYPE_ACCUMULATE, bytes, 0, operation.endpoint);
    else if (endpoint->kind == TG_LOCK)
        OTF2_EvtWriter_RmaRequestLock(records->writer, NULL, records->time, window, target, 0,
                                      endpoint->tag == TG_TAG_EXCLUSIVE ? OTF2_LOCK_EXCLUSIVE
                                                                        : OTF2_LOCK_SHARED);
    else if (tg_has_counterpart(endpoint->kind))
        OTF2_EvtWriter_RmaCollectiveBegin(records->writer, NULL, records->time);
    /* A transfer with a request is complete where that is. */
    if (is_transfer(endpoint) && (operation.phase == TG_BLOCKING || endpoint->left == TG_UNSEEN)) {
        struct tg_otf2_window_transfers *open = transfers_on(transfers, window);
        TG_APPEND(open->endpoints, operation.endpoint);
    }
}

static void end_collective(const struct tg_otf2_records *records, uint32_t index)
{
    const struct tg_endpoint *endpoint = tg_otf2_endpoint(records, index);
    const struct tg_otf2_communicator *communicator = tg_otf2_communicator(records, endpoint);
    /* A window has both of these records or neither, as its definition says. */
    bool has_both = communicator->is_created && communicator->is_freed;
    if (has_both && endpoint->kind == TG_WIN_CREATE)
        OTF2_EvtWriter_RmaWinCreate(records->writer, NULL, records->time, communicator->window);
    if (has_both && endpoint->kind == TG_WIN_FREE)
        OTF2_EvtWriter_RmaWinDestroy(records->writer, NULL, records->time, communicator->window);
    OTF2_EvtWriter_RmaCollectiveEnd(records->writer, NULL, records->time,
                                    records->communication->posts[index].collective,
                                    endpoint->kind == TG_FENCE ? FULL_SYNC : OTF2_RMA_SYNC_LEVEL_PROCESS,
                                    communicator->window, OTF2_COLLECTIVE_ROOT_NONE, 0, 0);
}

void tg_otf2_end_one_sided(const struct tg_otf2_records *records, struct tg_otf2_transfers *transfers,
                           struct tg_otf2_operation operation)
{
    const struct tg_endpoint *endpoint = tg_otf2_endpoint(records, operation.endpoint);
    OTF2_RmaWinRef window = tg_otf2_communicator(records, endpoint)->window;
    if (!(operation.phase & TG_COMPLETES) || endpoint->kind == TG_LOCK)
        return;
    if (!is_transfer(endpoint))
        complete(records, transfers_on(transfers, window), endpoint->peer);
    uint32_t target;
    if (!find_target(records, endpoint, &target))
        return;
    if (tg_has_counterpart(endpoint->kind))
        end_collective(records, operation.endpoint);
    else if (endpoint->kind == TG_UNLOCK)
        OTF2_EvtWriter_RmaReleaseLock(records->writer, NULL, records->time, window, target, 0);
    else if (endpoint->kind == TG_WIN_FLUSH)
        OTF2_EvtWriter_RmaSync(records->writer, NULL, records->time, window, target,
                               OTF2_RMA_SYNC_TYPE_MEMORY);
    else if (operation.phase == TG_COMPLETES)
        OTF2_EvtWriter_RmaOpCompleteNonBlocking(records->writer, NULL, records->time, window,
                                                operation.endpoint);
}

void tg_otf2_end_signals(const struct tg_otf2_records *records, struct tg_otf2_transfers *transfers,
                         struct tg_otf2_operation signal, OTF2_GroupRef peers)
{
    const struct tg_endpoint *endpoint = tg_otf2_endpoint(records, signal.endpoint);
    OTF2_RmaWinRef window = tg_otf2_communicator(records, endpoint)->window;
    bool opens = endpoint->tag == TG_TAG_EXPOSED && endpoint->kind != TG_RECEIVE,
         ends_exposure = endpoint->tag == TG_TAG_ACCESSED && endpoint->kind == TG_RECEIVE;
    if (!opens && !ends_exposure)
        complete(records, transfers_on(transfers, window), TG_NONE);
    OTF2_EvtWriter_RmaGroupSync(records->writer, NULL, records->time,
                                opens ? OTF2_RMA_SYNC_LEVEL_NONE : FULL_SYNC, window, peers);
}

void tg_otf2_finish_transfers(const struct tg_otf2_records *records, struct tg_otf2_transfers *transfers)
{
    for (size_t i = 0; i < transfers->by_window.count; i++) {
        complete(records, &transfers->by_window.items[i], TG_NONE);
        free(transfers->by_window.items[i].endpoints.items);
    }
    free(transfers->by_window.items);
    tg_map_free(&transfers->window_plus_one);
}
