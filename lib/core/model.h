/* The event model. The numbers of the enums are stored in traces (docs/format.md): add, never renumber. */
#ifndef TG_CORE_MODEL_H
#define TG_CORE_MODEL_H

#include <stdbool.h>
#include <stdint.h>

#define TG_NONE (-1) /* no step, window, peer, tag, sequence number or device */

/* X(enumerator, category in exports) */
#define TG_EVENT_KINDS(X) \
    X(TG_RANGE, "user_annotation") \
    X(TG_SPAN, "user_annotation") \
    X(TG_MARK, "user_annotation") \
    X(TG_COUNTER, "counter") \
    X(TG_STEP, "step") \
    X(TG_MPI_CALL, "mpi") \
    X(TG_RUNTIME_CALL, "cuda_runtime") \
    X(TG_DRIVER_CALL, "cuda_driver") \
    X(TG_KERNEL, "kernel") \
    X(TG_MEMCPY, "gpu_memcpy") \
    X(TG_MEMSET, "gpu_memset") \
    X(TG_OVERHEAD, "overhead") \
    X(TG_OPERATOR, "cpu_op") \
    X(TG_PYTHON_CALL, "python_function") \
    X(TG_GPU_SYNC, "cuda_sync") \
    X(TG_GPU_RANGE, "gpu_user_annotation")

/* Whose arrival releases a rank that waits in an operation. */
enum tg_pattern {
    TG_PATTERN_MESSAGE,   /* the peer's */
    TG_PATTERN_ALL,       /* every member's */
    TG_PATTERN_FROM_ROOT, /* the root's */
    TG_PATTERN_TO_ROOT,   /* every member's, but only the root waits */
    TG_PATTERN_PREFIX,    /* that of the members before it */
    TG_PATTERN_UNKNOWN,
};

/* What an operation is for. Code asks for this trait, and never compares kinds by their order. */
enum tg_operation_class {
    TG_CLASS_MESSAGE,    /* It is one end of a message, numbered by communicator, peer and tag. */
    TG_CLASS_PROBE,      /* It looks for a message and leaves it there. */
    TG_CLASS_COLLECTIVE, /* All members call it, and it is numbered by communicator. */
    TG_CLASS_MANAGEMENT, /* It makes or frees a communicator, and moves none of the program's data. */
};

/* When an operation guarantees that no member leaves it before every member has entered it. */
enum tg_synchrony {
    TG_SYNC_NEVER,
    TG_SYNC_ALWAYS,
    TG_SYNC_WITH_DATA,   /* MPI may return at once where there is nothing to move. */
    TG_SYNC_OUTSIDE_MPI, /* In MPI's uneven form, a rank that gives nothing is not waited for. */
};

/* The traits of each kind of operation: X(enumerator, name, class, pattern, synchrony). */
#define TG_OPERATION_KINDS(X) \
    X(TG_SEND, "send", TG_CLASS_MESSAGE, TG_PATTERN_MESSAGE, TG_SYNC_NEVER) \
    X(TG_RECEIVE, "receive", TG_CLASS_MESSAGE, TG_PATTERN_MESSAGE, TG_SYNC_NEVER) \
    X(TG_PROBE, "probe", TG_CLASS_PROBE, TG_PATTERN_MESSAGE, TG_SYNC_NEVER) \
    X(TG_BARRIER, "barrier", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_ALWAYS) \
    X(TG_BROADCAST, "broadcast", TG_CLASS_COLLECTIVE, TG_PATTERN_FROM_ROOT, TG_SYNC_NEVER) \
    X(TG_SCATTER, "scatter", TG_CLASS_COLLECTIVE, TG_PATTERN_FROM_ROOT, TG_SYNC_NEVER) \
    X(TG_GATHER, "gather", TG_CLASS_COLLECTIVE, TG_PATTERN_TO_ROOT, TG_SYNC_NEVER) \
    X(TG_REDUCE, "reduce", TG_CLASS_COLLECTIVE, TG_PATTERN_TO_ROOT, TG_SYNC_NEVER) \
    X(TG_ALL_GATHER, "all_gather", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_OUTSIDE_MPI) \
    X(TG_ALL_REDUCE, "all_reduce", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_WITH_DATA) \
    X(TG_ALL_TO_ALL, "all_to_all", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_NEVER) \
    X(TG_REDUCE_SCATTER, "reduce_scatter", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_WITH_DATA) \
    X(TG_SCAN, "scan", TG_CLASS_COLLECTIVE, TG_PATTERN_PREFIX, TG_SYNC_NEVER) \
    X(TG_NEIGHBOR_EXCHANGE, "neighbor_exchange", TG_CLASS_COLLECTIVE, TG_PATTERN_UNKNOWN, TG_SYNC_NEVER) \
    X(TG_COMM_CREATE, "comm_create", TG_CLASS_MANAGEMENT, TG_PATTERN_ALL, TG_SYNC_NEVER) \
    X(TG_COMM_FREE, "comm_free", TG_CLASS_MANAGEMENT, TG_PATTERN_UNKNOWN, TG_SYNC_NEVER)

#define TG_ENUMERATOR(enumerator, ...) enumerator,

enum tg_event_kind {
    TG_EVENT_KINDS(TG_ENUMERATOR) TG_EVENT_KIND_COUNT
};
enum tg_operation_kind {
    TG_OPERATION_KINDS(TG_ENUMERATOR) TG_OPERATION_KIND_COUNT
};

enum tg_event_flag {
    TG_EVENT_UNFINISHED = 1, /* still open when recording stopped, and cut there */
    TG_EVENT_EMPTY_POLL = 2, /* a test or probe that found nothing */
    TG_EVENT_SETUP = 4,      /* MPI_Init: no part of the job's work */
    TG_EVENT_SYNC = 8,       /* a CUDA call that waits for the GPU */
};

/* A blocking call both posts and completes its operation. */
enum tg_phase {
    TG_POSTS = 1,
    TG_COMPLETES = 2,
    TG_BLOCKING = TG_POSTS | TG_COMPLETES,
};

enum tg_arg_type {
    TG_ARG_INTEGER,
    TG_ARG_UNSIGNED,
    TG_ARG_REAL,
    TG_ARG_TEXT,
    TG_ARG_JSON,     /* a string that holds one JSON value: a list, an object, a boolean or null */
    TG_ARG_FLOW_OUT, /* an arrow leaves this event: the key is its name, the value its id in the trace */
    TG_ARG_FLOW_IN,  /* that arrow ends here */
    TG_ARG_TYPE_COUNT,
};

enum tg_library {
    TG_LIBRARY_MPI,
    TG_LIBRARY_NCCL,          /* a rank knows only its own place among the members, and peers by theirs */
    TG_LIBRARY_UNKNOWN,       /* so is the communicator: its operations can be matched only by their times */
    TG_LIBRARY_PROCESS_GROUP, /* a framework's, over NCCL, RCCL, HCCL or gloo */
    TG_LIBRARY_COUNT,
};

/* One slice, mark or counter sample. Strings and tracks are indices into its batch's tables. */
struct tg_event {
    int64_t start, duration;
    int64_t step;
    int64_t correlation; /* ties GPU work to its launch; 0 for none */
    uint32_t name, track;
    uint32_t arg_count, operation_count;
    uint32_t first_arg, first_operation; /* not stored: rows follow in the order of their events */
    uint8_t kind, flags;
    bool communicates; /* not stored: it has an operation, or is a communication kernel that has none */
};

struct tg_arg {
    int64_t value; /* an integer, the bits of a double, or a string */
    uint32_t key;
    uint8_t type;
};

/* One rank's side of a collective or a message. */
struct tg_operation {
    int64_t bytes;
    int64_t sequence; /* from process start: per communicator, or per communicator, peer and tag */
    int64_t request;  /* rises in posting order, and ties a completion to its post */
    uint32_t communicator;
    int32_t peer; /* or root; a rank of the whole job, but see TG_LIBRARY_NCCL */
    int32_t tag;
    uint8_t kind, phase;
};

/* A host thread, or a stream of a device. */
struct tg_track {
    int64_t process, id;
    int32_t device;
    uint32_t name;
};

struct tg_communicator {
    uint64_t id; /* equal on all members */
    uint32_t range_count;
    uint32_t first_range; /* not stored */
    uint8_t library;
};

/* Members first, first + stride, ...: most communicators are one run, however large. */
struct tg_rank_range {
    int32_t first, stride, count;
};

const char *tg_event_category(enum tg_event_kind kind);
const char *tg_operation_name(enum tg_operation_kind kind);
enum tg_pattern tg_operation_pattern(enum tg_operation_kind kind);

/* This is inline because the MPI wrappers ask it on their hot path, mostly of a constant kind. */
static inline enum tg_operation_class tg_operation_class(enum tg_operation_kind kind)
{
#define TG_CLASS_OF(enumerator, name, class, ...) class,
    static const uint8_t classes[] = {TG_OPERATION_KINDS(TG_CLASS_OF)};
    return classes[kind];
}

/* Whether no member can leave this operation before every member has entered it. */
bool tg_operation_synchronises(enum tg_operation_kind kind, enum tg_library library, int64_t bytes);

static inline bool tg_is_gpu_work(enum tg_event_kind kind)
{
    return kind == TG_KERNEL || kind == TG_MEMCPY || kind == TG_MEMSET;
}

static inline bool tg_is_on_gpu(enum tg_event_kind kind)
{
    return tg_is_gpu_work(kind) || kind == TG_GPU_SYNC || kind == TG_GPU_RANGE;
}

static inline bool tg_arg_is_string(enum tg_arg_type type)
{
    return type == TG_ARG_TEXT || type == TG_ARG_JSON;
}

static inline bool tg_is_cuda_call(enum tg_event_kind kind)
{
    return kind == TG_RUNTIME_CALL || kind == TG_DRIVER_CALL;
}

static inline int64_t tg_event_end(const struct tg_event *event)
{
    return event->start + event->duration;
}

/* By the name of a CUDA or HIP call. */
bool tg_call_waits_for_gpu(const char *name);

/* Writes at most `count` runs and returns how many. */
uint32_t tg_members_to_ranges(const int *members, int count, struct tg_rank_range *runs);

int64_t tg_real_to_bits(double real);
double tg_bits_to_real(int64_t bits);

#endif
