/* The event model, which the recorder, the store and every reader share.
 *
 * An event is something that took time on a track, which is a thread or a GPU stream. It may own arguments,
 * and operations: its shares in collectives and messages.
 *
 * The numbers of the enums are stored in traces (docs/format.md). So a new kind goes at the end of its list
 * and raises TG_REVISION, and none is ever renumbered. */
#ifndef TG_CORE_MODEL_H
#define TG_CORE_MODEL_H

#include <stdbool.h>
#include <stdint.h>

/* The revision of the schema (store/schema.h) that new jobs write. Revision 1 is format 1. */
#define TG_REVISION 6

#define TG_NONE (-1) /* This stands for no step, window, peer, tag, sequence number or device. */

/* The work of a GPU whose number the driver could not tell has this one, which is no card's. */
#define TG_UNKNOWN_DEVICE 255

/* A test that follows an unsuccessful one within this many nanoseconds leaves no time for work, so the thread
 * is spinning. */
#define TG_POLLING_GAP INT64_C(5000)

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
    X(TG_GPU_RANGE, "gpu_user_annotation") \
    X(TG_GARBAGE_COLLECTION, "gc")

/* Says for whom a rank waits in an operation. */
enum tg_pattern {
    TG_PATTERN_MESSAGE,   /* It waits for its peer. */
    TG_PATTERN_ALL,       /* It waits for every member. */
    TG_PATTERN_FROM_ROOT, /* It waits for the root. */
    TG_PATTERN_TO_ROOT,   /* The root waits for every member, and the others for nobody. */
    TG_PATTERN_PREFIX,    /* It waits for the members before it. */
    TG_PATTERN_UNKNOWN,
};

/* What an operation is for. Code asks for this trait, and never compares kinds by their order. */
enum tg_operation_class {
    TG_CLASS_MESSAGE,    /* It is one end of a message, numbered by communicator, peer and tag. */
    TG_CLASS_PROBE,      /* It looks for a message and leaves it there. */
    TG_CLASS_COLLECTIVE, /* All members call it, and it is numbered by communicator. */
    TG_CLASS_MANAGEMENT, /* It makes or frees a communicator or ends MPI, and moves no data. */
    TG_CLASS_ONE_SIDED,  /* It acts on the peer's RMA window, and the peer has no operation for it. */
    TG_CLASS_OWN_IO,     /* It reads or writes a file, and no other rank takes part. */
};

/* When an operation guarantees that no member leaves it before every member has entered it. */
enum tg_synchrony {
    TG_SYNC_NEVER,
    TG_SYNC_ALWAYS,
    TG_SYNC_WITH_DATA,   /* MPI may return at once where there is nothing to move. */
    TG_SYNC_OUTSIDE_MPI, /* In MPI's uneven forms, a rank with an empty share takes no part. */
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
    X(TG_REDUCE_SCATTER, "reduce_scatter", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_OUTSIDE_MPI) \
    X(TG_SCAN, "scan", TG_CLASS_COLLECTIVE, TG_PATTERN_PREFIX, TG_SYNC_NEVER) \
    X(TG_NEIGHBOR_EXCHANGE, "neighbor_exchange", TG_CLASS_COLLECTIVE, TG_PATTERN_UNKNOWN, TG_SYNC_NEVER) \
    X(TG_COMM_CREATE, "comm_create", TG_CLASS_MANAGEMENT, TG_PATTERN_ALL, TG_SYNC_NEVER) \
    X(TG_COMM_FREE, "comm_free", TG_CLASS_MANAGEMENT, TG_PATTERN_UNKNOWN, TG_SYNC_NEVER) \
    X(TG_FINALIZE, "finalize", TG_CLASS_MANAGEMENT, TG_PATTERN_ALL, TG_SYNC_NEVER) \
    X(TG_WIN_CREATE, "win_create", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_NEVER) \
    X(TG_WIN_FREE, "win_free", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_NEVER) \
    X(TG_FENCE, "fence", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_NEVER) \
    X(TG_PUT, "put", TG_CLASS_ONE_SIDED, TG_PATTERN_UNKNOWN, TG_SYNC_NEVER) \
    X(TG_GET, "get", TG_CLASS_ONE_SIDED, TG_PATTERN_UNKNOWN, TG_SYNC_NEVER) \
    X(TG_ACCUMULATE, "accumulate", TG_CLASS_ONE_SIDED, TG_PATTERN_UNKNOWN, TG_SYNC_NEVER) \
    X(TG_LOCK, "lock", TG_CLASS_ONE_SIDED, TG_PATTERN_UNKNOWN, TG_SYNC_NEVER) \
    X(TG_UNLOCK, "unlock", TG_CLASS_ONE_SIDED, TG_PATTERN_UNKNOWN, TG_SYNC_NEVER) \
    X(TG_WIN_FLUSH, "flush", TG_CLASS_ONE_SIDED, TG_PATTERN_UNKNOWN, TG_SYNC_NEVER) \
    X(TG_IO_OPEN, "file_open", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_NEVER) \
    X(TG_IO_CLOSE, "file_close", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_NEVER) \
    X(TG_IO_CONTROL, "file_control", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_NEVER) \
    X(TG_IO_READ_ALL, "file_read_all", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_NEVER) \
    X(TG_IO_WRITE_ALL, "file_write_all", TG_CLASS_COLLECTIVE, TG_PATTERN_ALL, TG_SYNC_NEVER) \
    X(TG_IO_READ, "file_read", TG_CLASS_OWN_IO, TG_PATTERN_UNKNOWN, TG_SYNC_NEVER) \
    X(TG_IO_WRITE, "file_write", TG_CLASS_OWN_IO, TG_PATTERN_UNKNOWN, TG_SYNC_NEVER)

/* The calls of an active-target epoch signal to each other with empty messages on the RMA window. These are
 * their tags, which no message of the program can have. */
enum {
    TG_TAG_EXPOSED = -2,  /* It goes from MPI_Win_post to MPI_Win_start and MPI_Win_complete. */
    TG_TAG_ACCESSED = -3, /* It goes from MPI_Win_complete to MPI_Win_wait. */
};

/* A lock and an unlock have this as their tag if the lock is exclusive, and TG_NONE if it is shared. */
#define TG_TAG_EXCLUSIVE 1

/* The keys of arguments that the recorder gives to MPI calls. */
#define TG_KEY_FILE "file"           /* The name under which the program opened the file. */
#define TG_KEY_OFFSET "offset"       /* The position in the file of the first byte that is read or written. */
#define TG_KEY_COUNT "count"         /* How many empty polls, or short collections, the event merges. */
#define TG_KEY_AMID_WORK "amid_work" /* The thread worked between those polls, and so was not spinning. */

/* The name of a call that an import makes from the start of an arrow, where the file has no calls at all. */
#define TG_ARROW_LAUNCH_NAME "(launch)"

/* The names of the TG_GPU_SYNC events that say what they wait for. */
#define TG_STREAM_WAIT_NAME "Stream Wait Event"
#define TG_EVENT_SYNC_NAME "Event Sync"
#define TG_STREAM_SYNC_NAME "Stream Sync"

/* A TG_GPU_SYNC that waits for a CUDA event says where the event was recorded, under the keys of PyTorch's
 * traces. The stream and the record are TG_NONE if that is unknown. */
#define TG_KEY_WAIT_STREAM "wait_on_stream"
#define TG_KEY_WAIT_RECORD "wait_on_cuda_event_record_corr_id" /* The correlation of the recording call. */
#define TG_KEY_WAIT_EVENT "wait_on_cuda_event_id"
#define TG_KEY_WAIT_DEVICE "wait_on_device" /* Only we write this, for an event of another context. */

#define TG_KEY_DOMAIN "domain" /* The NVTX domain of a range or a mark. */

/* The source torch gives this domain to its steps, to their phases, and to the marks for routed tokens. */
#define TG_TORCH_DOMAIN "torch"
#define TG_KEY_MODULE "module"   /* The class of the module that a forward phase calls. */
#define TG_KEY_TOKENS "tokens"   /* How many tokens that module was given. */
#define TG_KEY_MESH "mesh"       /* The rank's place in its device mesh, such as "dp=1/2,tp=0/4". */
#define TG_KEY_WORKERS "workers" /* How many processes load data ahead of a data_load phase. */
#define TG_LOAD_PHASE_NAME "data_load"

/* A thread waits for gloo in a span of this name. A thread that has such spans waits in nothing else. */
#define TG_GLOO_WAIT_NAME "c10d::wait"

#define TG_COLLECTION_NAME "garbage collection" /* Every TG_GARBAGE_COLLECTION has this name. */

/* A kernel of this name stands for a whole CUDA graph, whose own kernels another profiler did not record. */
#define TG_WHOLE_GRAPH_NAME "CUDA graph (kernels not recorded)"

/* The source nccl-events begins its kernels' names with this. No real kernel's name does. */
#define TG_NCCL_EVENT_PREFIX "nccl "

#define TG_ENUMERATOR(enumerator, ...) enumerator,

enum tg_event_kind {
    TG_EVENT_KINDS(TG_ENUMERATOR) TG_EVENT_KIND_COUNT
};
enum tg_operation_kind {
    TG_OPERATION_KINDS(TG_ENUMERATOR) TG_OPERATION_KIND_COUNT
};

enum tg_event_flag {
    TG_EVENT_UNFINISHED = 1, /* It was still open when recording stopped, and ends there. */
    TG_EVENT_EMPTY_POLL = 2, /* It is a test or a probe that found nothing. */
    TG_EVENT_SETUP = 4,      /* It is MPI_Init, which is no part of the job's work. */
    TG_EVENT_SYNC = 8,       /* It is a CUDA call that waits for the GPU. */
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
    TG_ARG_JSON,     /* The string holds a JSON list, object, boolean or null. */
    TG_ARG_FLOW_OUT, /* An arrow leaves the event. The key is its name, and the value its id. */
    TG_ARG_FLOW_IN,  /* The arrow with that id ends at the event. */
    TG_ARG_TYPE_COUNT,
};

enum tg_library {
    TG_LIBRARY_MPI,
    TG_LIBRARY_NCCL,          /* A process knows only its own rank in it, and peers by their ranks in it. */
    TG_LIBRARY_UNKNOWN,       /* The communicator is unknown too, so only times can match its operations. */
    TG_LIBRARY_PROCESS_GROUP, /* It is a framework's group, over NCCL, RCCL, HCCL or gloo. */
    TG_LIBRARY_COUNT,
};

/* One slice, mark or counter sample. Strings and tracks are indices into its batch's tables. */
struct tg_event {
    int64_t start, duration;
    int64_t step;
    int64_t correlation; /* It ties GPU work to its launch, or is 0. */
    uint32_t name, track;
    uint32_t arg_count, operation_count;
    uint32_t site; /* This frame (samples.h) made the MPI call. It is 0 if that is unknown. */
    uint32_t first_arg, first_operation; /* These follow from the counts, and are not stored. */
    uint8_t kind, flags;
    bool communicates; /* It has an operation or is a communication kernel. This is not stored. */
};

struct tg_arg {
    int64_t value; /* It is an integer, the bits of a double, or the index of a string. */
    uint32_t key;
    uint8_t type;
};

/* One rank's share in a collective or a message. */
struct tg_operation {
    int64_t bytes;
    int64_t sequence; /* It counts from the start of the process (see tg_operation_class). */
    int64_t request;  /* It rises in posting order, and ties a completion to its post. */
    uint32_t communicator;
    int32_t peer; /* The peer or the root is a rank of the whole job, but see TG_LIBRARY_NCCL. */
    int32_t tag;
    uint8_t kind, phase;
};

/* The tracks that short-lived threads share have this id, and those below it. */
#define TG_FIRST_SHARED_TRACK (-1001)

/* A host thread, or a stream of a device. */
struct tg_track {
    int64_t process, id;
    int32_t device;
    uint32_t name;
};

struct tg_communicator {
    uint64_t id; /* It is equal on all members. */
    uint32_t rank_range_count;
    uint32_t first_rank_range; /* It follows from the counts, and is not stored. */
    uint8_t library;
};

/* The members first, first + stride, and so on. Most communicators are one rank range, however large they
 * are. */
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

/* Whether the operation takes part in a match. One that does not is neither matched nor unmatched. */
static inline bool tg_has_counterpart(enum tg_operation_kind kind)
{
    return tg_operation_class(kind) != TG_CLASS_ONE_SIDED && tg_operation_class(kind) != TG_CLASS_OWN_IO;
}

static inline bool tg_is_io(enum tg_operation_kind kind)
{
    return tg_operation_class(kind) == TG_CLASS_OWN_IO || kind == TG_IO_OPEN || kind == TG_IO_CLOSE ||
           kind == TG_IO_CONTROL || kind == TG_IO_READ_ALL || kind == TG_IO_WRITE_ALL;
}

static inline bool tg_is_epoch_signal(enum tg_operation_kind kind, int32_t tag)
{
    return tg_operation_pattern(kind) == TG_PATTERN_MESSAGE &&
           (tag == TG_TAG_EXPOSED || tag == TG_TAG_ACCESSED);
}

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

/* Tells from the name of a CUDA or HIP call whether it waits for the GPU. */
bool tg_call_waits_for_gpu(const char *name);

/* These name a copy and a TG_GPU_SYNC, given CUPTI's number for its kind. */
#define TG_COPY_KIND_COUNT 11
const char *tg_copy_name(uint64_t kind);
const char *tg_sync_name(uint64_t type);

/* Writes at most `count` rank ranges, and returns how many it wrote. */
uint32_t tg_members_to_rank_ranges(const int *members, int count, struct tg_rank_range *rank_ranges);

int64_t tg_real_to_bits(double real);
double tg_bits_to_real(int64_t bits);

#endif
