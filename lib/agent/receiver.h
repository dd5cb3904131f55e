/* Rank 0's part: stores the packets that the gather has brought, and says what is committed. */
#ifndef TG_AGENT_RECEIVER_H
#define TG_AGENT_RECEIVER_H

#include "record/slot.h"
#include "store/writer.h"

struct tg_receiver {
    struct tg_slot *slot;
    struct tg_writer *writer; /* NULL once closed or failed */
    int inbox;
    uint64_t consumed;
    struct tg_bytes packet;
};

/* Creates the trace. Failures here and below show in the slot's `writer`. */
void tg_receiver_open(struct tg_receiver *receiver, struct tg_slot *slot);

void tg_receiver_store(struct tg_receiver *receiver);
void tg_receiver_close(struct tg_receiver *receiver);

#endif
