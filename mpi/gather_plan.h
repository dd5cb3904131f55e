/* Rank 0's part in a round of the gather: it makes one decision from the reports of all ranks. It calls no
 * MPI.
 *
 * The ranks send in a circle, and only the last sender of a round can be stopped early. The next round begins
 * with that rank. So rank 0 receives one stream of whole packets, and has nothing to reassemble.
 *
 * A watermark is a position in that stream. When it is set, each rank notes how much it has sent. When rank 0
 * has committed the stream up to it, each rank may delete that much of its outbox. */
#ifndef TG_MPI_GATHER_PLAN_H
#define TG_MPI_GATHER_PLAN_H

#include <stdbool.h>
#include <stdint.h>

enum {
    TG_MIN_ROUND = 64 << 10,
    TG_LARGEST_ROUND = 8 << 20,
};

struct tg_report {
    uint64_t pending; /* This many bytes of whole packets have not been sent. */
    int64_t flushed;  /* The packets of this many flushes are pending or sent. */
    bool flushing;    /* The program waits in a flush. */
    bool recording;
    bool may_block; /* The rank's gather can wait without delaying the program. */
    bool ending;    /* The program is over, or in MPI_Finalize. */
    bool sealed;    /* No more packets will come. */
};

enum tg_writer_failure {
    TG_NO_FAILURE,
    TG_WRITER_UNREACHABLE, /* Rank 0's agent is dead or stuck, or its inbox is full. */
    TG_TRACE_UNWRITABLE,
    TG_TRACE_NOT_CREATED,
};

struct tg_decision {
    int32_t first, senders; /* These ranks send. All but the last send all that they reported. */
    uint64_t last_bytes;
    int64_t flush_committed;
    bool watermark_committed; /* What was sent up to the last watermark may be deleted. */
    bool watermark;           /* A new watermark is set after this round's transfer. */
    bool measure_clocks;
    bool seal; /* Every rank is ending, so it measures its clock and then sends its last packet. */
    bool busy; /* The next round follows at once. */
    bool done;
    uint8_t failure; /* enum tg_writer_failure */
};

/* What rank 0 knows of its agent. */
struct tg_writer_view {
    uint64_t received, committed;
    bool closed;
    enum tg_writer_failure failure;
};

/* What rank 0 remembers from one round to the next. */
struct tg_gather_plan {
    int size, next_sender;
    int64_t last_round_at, last_measured_at;
    uint64_t watermark; /* It counts bytes of the stream. */
    bool watermark_open, recorded_since_measured, sealing;
    bool wants_close; /* The agent should close the trace. */
};

struct tg_decision tg_gather_decide(struct tg_gather_plan *plan, const struct tg_report *reports,
                                    struct tg_writer_view writer, int64_t now);

/* Returns how many bytes the decision asks of a rank that reported `pending`. */
uint64_t tg_decision_bytes(const struct tg_decision *decision, int rank, uint64_t pending);

/* Returns the size of a gather group. It is a power of two near the square root of the job's size. So groups
 * are whole nodes, as jobs are usually laid out, and no rank hears from more than a few hundred. */
int tg_gather_group_size(int ranks);

#endif
