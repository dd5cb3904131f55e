/* Rank 0's decisions in the gather: from every rank's report to one order for all. It makes no MPI call.
 *
 * Ranks take turns, and only the last one of a round can be cut short. The next round begins with that rank,
 * so what rank 0 receives is one stream of whole packets, with nothing to reassemble. */
#ifndef TG_MPI_GATHER_PLAN_H
#define TG_MPI_GATHER_PLAN_H

#include <stdbool.h>
#include <stdint.h>

enum {
    TG_MIN_ROUND = 64 << 10,
    TG_LARGEST_ROUND = 8 << 20,
};

struct tg_report {
    uint64_t pending; /* bytes of whole packets not yet sent */
    int64_t flushed;  /* flushes whose packets are among them or sent */
    bool flushing;    /* the program waits in a flush */
    bool recording;
    bool may_block; /* a proxy: its waiting delays no program */
    bool ending;    /* its program is over, or in MPI_Finalize */
    bool sealed;    /* no more packets will come */
};

enum tg_writer_failure {
    TG_NO_FAILURE,
    TG_WRITER_UNREACHABLE, /* it is dead or stuck, or its inbox is full */
    TG_TRACE_UNWRITABLE,
    TG_TRACE_NOT_CREATED,
};

struct tg_order {
    int32_t first, senders; /* these ranks send; all but the last send all they reported */
    uint64_t last_bytes;
    int64_t flush_committed;
    bool checkpoint_committed; /* what was sent up to the last checkpoint may be deleted */
    bool checkpoint;           /* after this round's transfer */
    bool measure_clocks;
    bool seal; /* every rank is ending: measure clocks once more, then send the last packet */
    bool busy; /* the next round follows at once */
    bool done;
    uint8_t failure; /* enum tg_writer_failure */
};

/* What rank 0 knows of its agent. */
struct tg_writer_view {
    uint64_t received, committed;
    bool closed;
    enum tg_writer_failure failure;
};

struct tg_gather_plan {
    int size, next_sender;
    int64_t last_round_at, last_measured_at;
    uint64_t checkpoint; /* a place in the stream */
    bool checkpoint_open, recorded_since_measured, sealing;
    bool wants_close; /* the agent should close the trace */
};

struct tg_order tg_gather_decide(struct tg_gather_plan *plan, const struct tg_report *reports,
                                 struct tg_writer_view writer, int64_t now);

/* The bytes that the order asks of a rank that reported `pending`. */
uint64_t tg_order_bytes(const struct tg_order *order, int rank, uint64_t pending);

/* Ranks report and send through the first of each so many. A power of two near the square root, so that
 * groups are whole nodes as jobs are usually placed, and no rank hears from more than a few hundred. */
int tg_group_size(int ranks);

#endif
