/* The receiver is the part of rank 0's agent that writes the trace. It appends the packets that the gather
 * has put into the inbox, or that the relay has brought, commits them, and publishes how far it has come.
 *
 * A job has several traces if its profiles name different paths. Each rank moves from one to the next in its
 * own time, so several can be open, and packets may arrive for one that rank 0 has not begun. */
#ifndef TG_AGENT_RECEIVER_H
#define TG_AGENT_RECEIVER_H

#include "agent/monitor/monitor.h"
#include "agent/relay/clocks.h"
#include "agent/relay/intake.h"
#include "runtime/control/control.h"
#include "store/writer.h"

struct tg_received_trace {
    uint64_t id;
    struct tg_writer *writer; /* It is NULL once the trace is closed or discarded. */
    struct tg_intake *intake; /* It is NULL unless the relay serves the trace. */
    struct tg_clock_keeper clock_keeper;
    struct tg_monitor *monitor; /* It is NULL unless the job is monitored. */
    const char *path;
    pid_t analysis; /* The process of --live, or 0 until that is started. */
};

struct tg_receiver {
    struct tg_control *control; /* It is NULL on other ranks, where the functions below do nothing. */
    TG_ARRAY(struct tg_received_trace) traces;
    int inbox;
    int outbox; /* Under the relay, rank 0's own packets are read from here. */
    int early;  /* This file holds packets whose trace rank 0 has not begun. */
    uint64_t consumed, early_size;
    struct tg_bytes packet;
};

/* Creates a trace with the control block's settings, without a receiver. `launch->job` is the trace's id. */
struct tg_writer *tg_create_ranks_trace(const struct tg_control *control, const char *path,
                                        const struct tg_launch *launch);

/* A failure of this or any function below shows as TG_WRITER_FAILED in the control block. */
void tg_receiver_open(struct tg_receiver *receiver, struct tg_control *control, int outbox);

/* Creates the present trace, and stores its packets from then on. `path` must outlive the receiver. */
void tg_receiver_begin_trace(struct tg_receiver *receiver, const char *path, const struct tg_launch *launch,
                             const struct tg_keeper *keeper);

/* Appends and commits the packets that have arrived. */
void tg_receiver_store(struct tg_receiver *receiver);

enum tg_trace_fate {
    TG_KEEP_TRACE, /* It stays open until every rank has ended it. */
    TG_CLOSE_TRACE,
    TG_DISCARD_EMPTY_TRACE,
    TG_DISCARD_TRACE,
};

void tg_receiver_end_trace(struct tg_receiver *receiver, enum tg_trace_fate fate);

void tg_receiver_close(struct tg_receiver *receiver);

/* Lets --live print its last lines, once the receiver is closed. */
void tg_receiver_await_verdicts(struct tg_receiver *receiver);

#endif
