/* The spool: a mapped file in which each thread of one process appends records to a block of its own.
 * The process and the agent pass blocks to each other through two rings. It never leaves the node, and only
 * the build that wrote it reads it. */
#ifndef TG_RUNTIME_CONTROL_SPOOL_FORMAT_H
#define TG_RUNTIME_CONTROL_SPOOL_FORMAT_H

#include <stdatomic.h>
#include <stddef.h>

#include "core/model.h"

enum {
    TG_BLOCK_SIZE = 32768,
    TG_TEXT_LIMIT = 4 << 20, /* longer names and arguments are cut */
};

struct tg_spool_header {
    int64_t process;
    uint32_t block_count;
    _Atomic uint64_t taken_count, freed_count;
    uint32_t rings[]; /* block numbers: the ring of taken ones, then the ring of freed ones */
};

enum tg_block_state {
    TG_BLOCK_OPEN,
    TG_BLOCK_SEALED,
    TG_BLOCK_THREAD_ENDED,
};

struct tg_block {
    _Atomic uint32_t used, state;
    uint64_t writer; /* unlike a thread's id, never reused */
    int64_t thread;
    char records[TG_BLOCK_SIZE - 24];
};

enum tg_record_type {
    TG_RECORD_WINDOW_STEP,  /* edge: an epoch and a position, for the records that follow */
    TG_RECORD_BEGIN,        /* edge, then a label */
    TG_RECORD_END,          /* edge. With flags 1 the span is withdrawn */
    TG_RECORD_EVENT,        /* event, then its operations, then a label */
    TG_RECORD_THREAD_NAME,  /* value: the thread; then a label. With flags 1 it yields to any other name */
    TG_RECORD_DEVICE_NAME,  /* value: the device; then a label */
    TG_RECORD_FRAGMENT,     /* value: offset in a record that is too large for a block; then its bytes */
    TG_RECORD_COMMUNICATOR, /* that of the short calls that follow */

    /* Short forms of the most frequent records: a fresh page of spool costs more than all else in recording.
     * Their times count from the epoch. */
    TG_RECORD_PUSH, /* short edge, then a name */
    TG_RECORD_POP,  /* short edge */
    TG_RECORD_CALL, /* short call */
};

/* A label is a name, then for each argument: a type byte, a key, and 8 bytes or a text. Each text ends in a
 * zero byte. Records are padded to a multiple of 8 bytes. */
struct tg_record {
    uint8_t type, kind, flags, arg_count;
    uint32_t size;
};

struct tg_value_record {
    struct tg_record head;
    uint64_t value;
};

struct tg_edge_record {
    struct tg_record head;
    int64_t time;
    uint64_t range;
};

struct tg_event_record {
    struct tg_record head;
    int64_t start, end, correlation;
    int64_t track; /* a thread or a stream */
    int32_t device;
    uint32_t operation_count;
};

/* Where a communicator's runs are in the control block's members file. */
struct tg_members_ref {
    uint64_t offset;
    uint32_t range_count;
    uint32_t library;
};

static inline bool tg_rank_range_is_within(struct tg_rank_range run, int world_size)
{
    int64_t last = run.first + (int64_t)run.stride * ((int64_t)run.count - 1);
    return run.count >= 1 && run.count <= 1 << 24 && run.first >= TG_NONE && run.first < world_size &&
           last >= TG_NONE && last < world_size;
}

struct tg_spooled_operation {
    struct tg_operation operation;
    uint64_t communicator;
    struct tg_members_ref members;
};

struct tg_communicator_record {
    struct tg_record head;
    uint64_t id;
    struct tg_members_ref members;
};

struct tg_short_edge {
    uint8_t type, size;
    uint16_t range;
    uint32_t time;
};

struct tg_short_operation {
    uint32_t bytes, sequence_plus_one, request;
    int32_t tag;
    uint32_t peer_plus_one : 24, kind : 6, phase : 2;
};

struct tg_short_call {
    uint8_t type, call, flags, operation_count;
    uint32_t start, duration;
    struct tg_short_operation operations[];
};

static inline uint32_t tg_short_call_size(uint32_t operation_count)
{
    return (uint32_t)(sizeof(struct tg_short_call) + operation_count * sizeof(struct tg_short_operation) +
                      7) &
           ~7U;
}

static inline size_t tg_spool_block_offset(uint32_t block_count, uint32_t block)
{
    size_t header = sizeof(struct tg_spool_header) + 2 * sizeof(uint32_t) * block_count;
    return (header + TG_BLOCK_SIZE - 1) / TG_BLOCK_SIZE * TG_BLOCK_SIZE + (size_t)block * TG_BLOCK_SIZE;
}

static inline struct tg_block *tg_spool_block(struct tg_spool_header *spool, uint32_t block_count,
                                              uint32_t block)
{
    return (struct tg_block *)((char *)spool + tg_spool_block_offset(block_count, block));
}

/* The agent is woken, and gives blocks back, once this many are full: about a batch of MPI calls. A spool
 * that stays this small stays in the cache. */
static inline uint32_t tg_spool_drain_blocks(uint32_t block_count)
{
    return block_count >= 160 ? 40 : block_count / 4 + 1;
}

#endif
