/* Rank 0's part: stores the packets that the gather has brought, and says what is committed. */
#ifndef TG_AGENT_RECEIVER_H
#define TG_AGENT_RECEIVER_H

#include "runtime/control/control.h"
#include "store/writer.h"

/* A job has several if its profiles name different paths, and the ranks move from one to the next apart. */
struct tg_received_trace {
    uint64_t id;
    struct tg_writer *writer; /* NULL once closed or discarded */
    int begun_ranks;          /* and so have ended the trace before */
    pid_t judge;              /* of --live; 0 until it is started */
};

struct tg_receiver {
    struct tg_control *control; /* NULL on other ranks, where the calls below do nothing */
    TG_ARRAY(struct tg_received_trace) traces;
    int inbox;
    int early; /* a file of packets whose trace rank 0 has not begun yet */
    uint64_t consumed, early_size;
    struct tg_bytes packet;
};

/* Creates the control block's present trace, with no receiver. `launch` has its id for the job's. */
struct tg_writer *tg_create_ranks_trace(const struct tg_control *control, const struct tg_launch *launch);

/* Failures here and below show in the control block's `writer`. */
void tg_receiver_open(struct tg_receiver *receiver, struct tg_control *control);

/* Creates that trace, and stores in it from now on. */
void tg_receiver_begin_trace(struct tg_receiver *receiver, const struct tg_launch *launch);

void tg_receiver_store(struct tg_receiver *receiver);

enum tg_trace_fate {
    TG_KEEP_TRACE, /* open, if more can come, until every rank has ended it */
    TG_CLOSE_TRACE,
    TG_DISCARD_EMPTY_TRACE,
    TG_DISCARD_TRACE,
};

void tg_receiver_end_trace(struct tg_receiver *receiver, enum tg_trace_fate fate);

void tg_receiver_close(struct tg_receiver *receiver);

/* After that: lets --live print its last lines. */
void tg_receiver_await_verdicts(struct tg_receiver *receiver);

#endif
