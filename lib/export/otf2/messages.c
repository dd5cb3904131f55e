#include "export/otf2/messages.h"

/* Both ends take all of this from the send, so that they agree even where they were paired by time. */
struct message {
    uint32_t sender, receiver, tag;
    OTF2_CommRef communicator;
    uint64_t bytes;
};

static struct message message_of(const struct tg_otf2_records *records, const struct tg_endpoint *endpoint)
{
    const struct tg_otf2_communication *communication = records->communication;
    const struct tg_match *match = &communication->matching->matches.items[endpoint->match];
    const struct tg_endpoint *send = tg_match_endpoint(communication->matching, match, 0),
                             *receive = tg_match_endpoint(communication->matching, match, 1);
    return (struct message){(uint32_t)tg_otf2_rank_within(communication, send, send->rank),
                            (uint32_t)tg_otf2_rank_within(communication, send, receive->rank),
                            (uint32_t)TG_MAX(send->tag, 0), tg_otf2_communicator(records, send)->number,
                            (uint64_t)match->max_bytes};
}

void tg_otf2_start_message(const struct tg_otf2_records *records, struct tg_otf2_operation operation)
{
    const struct tg_endpoint *endpoint = tg_otf2_endpoint(records, operation.endpoint);
    if (!(operation.phase & TG_POSTS) || !tg_otf2_is_written(records->communication, endpoint))
        return;
    if (endpoint->kind == TG_RECEIVE) {
        if (operation.phase == TG_POSTS)
            OTF2_EvtWriter_MpiIrecvRequest(records->writer, NULL, records->time, operation.endpoint);
        return;
    }
    struct message message = message_of(records, endpoint);
    /* A send that is never completed counts as a blocking one, so that no request stays open. */
    if (operation.phase == TG_BLOCKING || endpoint->left == TG_UNSEEN)
        OTF2_EvtWriter_MpiSend(records->writer, NULL, records->time, message.receiver, message.communicator,
                               message.tag, message.bytes);
    else
        OTF2_EvtWriter_MpiIsend(records->writer, NULL, records->time, message.receiver, message.communicator,
                                message.tag, message.bytes, operation.endpoint);
}

void tg_otf2_end_message(const struct tg_otf2_records *records, struct tg_otf2_operation operation)
{
    const struct tg_endpoint *endpoint = tg_otf2_endpoint(records, operation.endpoint);
    if (!(operation.phase & TG_COMPLETES) || !tg_otf2_is_written(records->communication, endpoint))
        return;
    if (endpoint->kind == TG_SEND) {
        if (operation.phase == TG_COMPLETES)
            OTF2_EvtWriter_MpiIsendComplete(records->writer, NULL, records->time, operation.endpoint);
        return;
    }
    struct message message = message_of(records, endpoint);
    if (operation.phase == TG_BLOCKING)
        OTF2_EvtWriter_MpiRecv(records->writer, NULL, records->time, message.sender, message.communicator,
                               message.tag, message.bytes);
    else
        OTF2_EvtWriter_MpiIrecv(records->writer, NULL, records->time, message.sender, message.communicator,
                                message.tag, message.bytes, operation.endpoint);
}

struct traffic {
    uint64_t sent, received;
};

/* Counts the bytes as if each block went straight to each rank that needs it, the sender included. The trace
 * has only each rank's own share, so what an uneven exchange brings a rank is taken to be the mean. */
static struct traffic traffic_of(const struct tg_otf2_communication *communication,
                                 const struct tg_endpoint *endpoint, OTF2_CollectiveOp collective)
{
    const struct tg_otf2_match *match = &communication->matches[endpoint->match];
    uint64_t own = (uint64_t)endpoint->bytes,
             size = communication->matching->matches.items[endpoint->match].count,
             rank = (uint64_t)tg_otf2_rank_within(communication, endpoint, endpoint->rank);
    uint64_t at_root = rank == match->root ? match->bytes : 0;
    switch (endpoint->kind) {
    case TG_BROADCAST:
    case TG_SCATTER:
        return (struct traffic){at_root, own};
    case TG_GATHER:
    case TG_REDUCE:
        return (struct traffic){own, at_root};
    case TG_ALL_GATHER:
    case TG_ALL_REDUCE:
        return (struct traffic){own * size, match->bytes};
    case TG_ALL_TO_ALL:
    case TG_REDUCE_SCATTER:
    case TG_NEIGHBOR_EXCHANGE:
        return (struct traffic){own, match->bytes / size};
    case TG_SCAN:
        return collective == OTF2_COLLECTIVE_OP_EXSCAN
                   ? (struct traffic){own * (size - rank - 1), own * rank}
                   : (struct traffic){own * (size - rank), own * (rank + 1)};
    default:
        return (struct traffic){0, 0};
    }
}

void tg_otf2_start_collective(const struct tg_otf2_records *records, struct tg_otf2_operation operation)
{
    if (!tg_otf2_is_written(records->communication, tg_otf2_endpoint(records, operation.endpoint)))
        return;
    if (operation.phase == TG_POSTS)
        OTF2_EvtWriter_NonBlockingCollectiveRequest(records->writer, NULL, records->time, operation.endpoint);
    else if (operation.phase == TG_BLOCKING && operation.is_first)
        OTF2_EvtWriter_MpiCollectiveBegin(records->writer, NULL, records->time);
}

void tg_otf2_end_collective(const struct tg_otf2_records *records, struct tg_otf2_operation operation)
{
    const struct tg_otf2_communication *communication = records->communication;
    const struct tg_endpoint *endpoint = tg_otf2_endpoint(records, operation.endpoint);
    if (!(operation.phase & TG_COMPLETES) || !tg_otf2_is_written(communication, endpoint))
        return;
    OTF2_CollectiveOp collective = communication->posts[operation.endpoint].collective;
    OTF2_CommRef communicator = tg_otf2_communicator(records, endpoint)->number;
    uint32_t root = communication->matches[endpoint->match].root;
    struct traffic traffic = traffic_of(communication, endpoint, collective);
    if (operation.phase == TG_COMPLETES) {
        OTF2_EvtWriter_NonBlockingCollectiveComplete(records->writer, NULL, records->time, collective,
                                                     communicator, root, traffic.sent, traffic.received,
                                                     operation.endpoint);
        return;
    }
    /* One NCCL kernel can run several collectives, but their records must not overlap. */
    if (!operation.is_first)
        OTF2_EvtWriter_MpiCollectiveBegin(records->writer, NULL, records->time);
    OTF2_EvtWriter_MpiCollectiveEnd(records->writer, NULL, records->time, collective, communicator, root,
                                    traffic.sent, traffic.received);
}
