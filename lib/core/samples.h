/* What the agent learns of a rank from outside: its threads' stacks, their time on and off the CPU, and the
 * counters of the system. Each struct is a row of a batch table (store/schema.h).
 *
 *     sample --> frame --> frame --> ... --> the outermost frame        an MPI call's `site` is a frame too
 *                  |         |
 *                place     place
 *
 * These rows lie in batches of their own, which have no events. Stacks repeat, so a frame or a place is
 * stored only in the first batch of its rank that needs it, and is known by an id from then on. Ids count
 * from 1, and 0 is none. */
#ifndef TG_CORE_SAMPLES_H
#define TG_CORE_SAMPLES_H

#include <stdint.h>

/* Whose code a place is in. The numbers are stored in traces. */
enum tg_owner {
    TG_OWN_CODE,
    TG_LIBRARY_CODE,     /* It is libc, a language's run-time library, or a well-known package. */
    TG_MPI_CODE,         /* It is an MPI library, its bindings or its transports. */
    TG_OPENMP_CODE,      /* It is OpenMP's run-time library, in which a thread waits for its team. */
    TG_INTERPRETER_CODE, /* It is the native code of Python itself. */
    TG_TRACER_CODE,
    TG_OWNER_COUNT,
};

/* A point in the program's code. The four texts are indices of strings, which are empty where unknown. */
struct tg_place {
    int64_t id;
    int64_t offset; /* It is the address in the module, as addr2line takes it. */
    uint32_t function, file, line;
    uint32_t module, build_id; /* The module is a path. Python code has none. */
    uint8_t owner;
};

/* A node of the rank's tree of calls. Its caller has a lower id. */
struct tg_frame {
    int64_t id;
    uint32_t caller, place;
};

/* The numbers are stored in traces. */
enum tg_sample_state {
    TG_RUNNING,
    TG_BLOCKED,
    TG_BLOCKED_IN_IO,
    TG_SAMPLE_STATE_COUNT,
};

/* At `time` the thread was in this state, with this innermost frame, or 0 if its stack is unknown. The
 * sample stands for `weight` nanoseconds in that state. A running thread's weight is CPU time. */
struct tg_sample {
    int64_t time, weight;
    int64_t step;
    uint32_t frame, track;
    uint8_t state;
};

/* How a thread spent an interval, by the scheduler's accounts. A runnable thread waits for a core. The three
 * add up to less than the duration if a hypervisor took the core away. */
struct tg_thread_time {
    int64_t start, duration;
    int64_t running, runnable, blocked;
    uint32_t track;
};

/* What a counter of the system said about an interval. docs/format.md lists the names. */
struct tg_reading {
    int64_t start, duration;
    int64_t value;
    int64_t process;       /* The process that it is about, or 0. */
    int32_t unit;          /* The core or the GPU that it is about, or TG_NONE. */
    uint32_t name, detail; /* These are indices of strings. */
};

/* This reading says in its `detail` why running threads have no native stacks. */
#define TG_READING_NO_STACKS "no_stacks"

#endif
