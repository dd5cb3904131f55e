/* The layout of a spool: the mapped file to which one traced process writes its events.
 *
 *     | header | ring of taken blocks | ring of freed blocks | block 0 | block 1 | ...
 *
 * Each thread appends records to a block of its own, so it needs no lock. When the block is full, the thread
 * says so in its state and takes another, whose number it adds to the ring of taken blocks. The agent follows
 * that ring, and also reads blocks that are still open. Once a full block's events are in the outbox, the
 * agent adds its number to the ring of freed blocks.
 *
 * A spool never leaves its node, but `merge` may read one that the last release wrote. So existing records
 * keep their layouts and numbers (agent/recovery/format_1.h). */
#ifndef TG_RUNTIME_CONTROL_SPOOL_FORMAT_H
#define TG_RUNTIME_CONTROL_SPOOL_FORMAT_H

#include <inttypes.h>
#include <stdatomic.h>
#include <stddef.h>

#include "core/files.h"
#include "core/model.h"

enum {
    TG_BLOCK_SIZE = 32768,
    TG_TEXT_LIMIT = 4 << 20, /* Longer names and arguments are truncated. */
};

struct tg_spool_header {
    int64_t process;
    uint32_t block_count;
    _Atomic uint64_t taken_count, freed_count;
    uint32_t rings[]; /* The two rings of block numbers follow, each with block_count entries. */
};

enum tg_block_state {
    TG_BLOCK_OPEN,
    TG_BLOCK_FULL,         /* The thread has gone on to another block. */
    TG_BLOCK_THREAD_ENDED, /* The thread has ended, and with it its open ranges. */
};

struct tg_block {
    _Atomic uint32_t used; /* This many bytes hold whole records. */
    _Atomic uint32_t state;
    uint64_t writer; /* This numbers the thread. Unlike a thread's id, it is never used again. */
    int64_t thread;
    char records[TG_BLOCK_SIZE - 24];
};

/* A process's pending file (runtime/pending.h) ends with the last record of its block. Each record is a
 * window_step record or an event record. */
struct tg_pending_file {
    int64_t lost; /* This many events are to be counted as dropped. */
    struct tg_block block;
};

/* Each type's comment names its struct below, and what follows that struct. */
enum tg_record_type {
    TG_RECORD_WINDOW_STEP, /* A window_step record. */
    TG_RECORD_BEGIN,       /* A boundary record and a label. It begins a range, a span or a step. */
    TG_RECORD_END,         /* A boundary record. See tg_end_flags. */
    TG_RECORD_EVENT,       /* An event record, its operations and a label. */
    TG_RECORD_THREAD_NAME, /* A value record with the thread, and a label. See tg_name_flags. */
    TG_RECORD_DEVICE_NAME, /* A value record with the device, and a label with the keys below. */
    TG_RECORD_FRAGMENT, /* A value record with an offset, and that piece of a record too large for a block. */
    TG_RECORD_COMMUNICATOR, /* A communicator record, for the short calls that follow. */

    /* The most frequent records have short forms, since touching a fresh page is the largest cost of
     * recording. */
    TG_RECORD_PUSH, /* A short boundary and a name. */
    TG_RECORD_POP,  /* A short boundary. */
    TG_RECORD_CALL, /* A short call. */
    TG_RECORD_SITE, /* A short site, for the thread's next event if that is an MPI call. */

    TG_RECORD_OPERATORS, /* An operators record and its steps. */
};

/* The head of every long record. A label is a name and then, for each argument, a type byte, a key, and
 * either 8 bytes or a text. Each text ends in a zero byte. Records are padded to a multiple of 8 bytes. */
struct tg_record {
    uint8_t type, kind, flags, arg_count;
    uint32_t size;
};

enum tg_end_flags {
    TG_END_REACHED,
    TG_END_WITHDRAWN, /* The span is taken back, and becomes no event. */
};

/* The flags of a record that names a thread. */
enum tg_name_flags {
    TG_NAMED_BY_PROGRAM,
    TG_NAMED_BY_SYSTEM,  /* Any name that the program gives replaces this one. */
    TG_NAMED_BY_ADDRESS, /* Up to revision 4, a device's PCI address had such a record of its own. */
};

/* The keys of the texts in a device's label. */
#define TG_KEY_UUID "uuid"
#define TG_KEY_BUS_ID "bus_id"

/* It applies to the thread's records that follow. */
struct tg_window_step_record {
    struct tg_record head;
    int64_t epoch; /* The times of short records count from this time. */
    uint64_t window_step;
};

struct tg_value_record {
    struct tg_record head;
    uint64_t value;
};

/* A boundary is the beginning or the end of a range. The two have the same id in `range`. */
struct tg_boundary_record {
    struct tg_record head;
    int64_t time;
    uint64_t range;
};

struct tg_event_record {
    struct tg_record head;
    int64_t start, end, correlation;
    int64_t track; /* It is a thread or a stream. */
    int32_t device;
    uint32_t operation_count;
};

/* Says where a communicator's rank ranges lie in the spool folder's members file. */
struct tg_members_ref {
    uint64_t offset;
    uint32_t rank_range_count;
    uint32_t library;
};

static inline bool tg_rank_range_is_within(struct tg_rank_range range, int world_size)
{
    int64_t last = range.first + (int64_t)range.stride * ((int64_t)range.count - 1);
    return range.count >= 1 && range.count <= 1 << 24 && range.first >= TG_NONE && range.first < world_size &&
           last >= TG_NONE && last < world_size;
}

_Static_assert(
    sizeof(struct tg_operation) == 40 && sizeof(struct tg_rank_range) == 12,
    "released spools hold these as they are: give the spool a copy of the old struct, and convert it "
    "in agent/records.c or agent/members.c");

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

/* Unix time, which PyTorch's profiler uses, and our clock at the same instant. */
struct tg_clock_reading {
    int64_t wall, ours;
};

/* One run of PyTorch's profiler. tracegather/_library.py declares this struct too. */
struct tg_profiler_run {
    int64_t id; /* It is in the names of the run's files. */
    struct tg_clock_reading before, after;
    int64_t start, end;  /* These times on our clock leave out the profiler's own start and stop. */
    uint32_t with_stack; /* Without it, only the calls of modules are kept of the Python calls. */
    uint32_t has_execution_trace;
};

/* It stands for the events in a run's files. The record has its own copy of the steps, since the history in
 * the control block may have been overwritten by the time that it is read. */
struct tg_operators_record {
    struct tg_record head;
    struct tg_profiler_run run;
    int64_t window;
    struct tg_step_start {
        int64_t time;
        uint64_t window_step; /* It is 0 where nothing is recorded. */
    } steps[];
};

static inline size_t tg_operators_step_count(const struct tg_operators_record *record)
{
    return (record->head.size - sizeof *record) / sizeof *record->steps;
}

/* The files of a run lie in the spool folder, and their names begin with this. */
#define TG_FILE_OPERATORS "operators."

enum tg_operators_file {
    TG_PROFILERS_FILE,
    TG_EXECUTION_TRACE_FILE,
};

static inline struct tg_path tg_operators_path(const char *folder, int64_t id, enum tg_operators_file file)
{
    return tg_path_format("%s/" TG_FILE_OPERATORS "%" PRId64 ".%s.json", folder, id,
                          file == TG_PROFILERS_FILE ? "kineto" : "execution-trace");
}

struct tg_short_boundary {
    uint8_t type, size;
    uint16_t range;
    uint32_t time;
};

/* The call returns to this address in the program. */
struct tg_short_site {
    uint64_t type : 8, address : 56;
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

/* The agent is woken whenever this many blocks have been filled, which is about one batch of MPI calls. It
 * then frees them, so the spool stays small enough for the cache. */
static inline uint32_t tg_spool_drain_blocks(uint32_t block_count)
{
    return block_count >= 160 ? 40 : block_count / 4 + 1;
}

#endif
