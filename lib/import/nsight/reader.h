/* The state of reading one export, and the steps that all its tables share. There are two passes:
 *
 *   each table -> tg_nsight_take_row, tg_nsight_sort_row -> rows, sorted by process and time
 *   each row   -> tg_nsight_begin_event, its arguments, tg_nsight_end_event -> builder.h
 *
 * A row is a tg_nsight_row, followed by what its source adds. */
#ifndef TG_IMPORT_NSIGHT_READER_H
#define TG_IMPORT_NSIGHT_READER_H

#include "core/text.h"
#include "import/covering.h"
#include "import/nsight/names.h"
#include "import/nsight/processes.h"
#include "import/nsight/session.h"
#include "import/nsight/step_ranges.h"
#include "import/sorter.h"
#include "import/steps.h"

/* This says who turns a row into an event. */
enum tg_nsight_source {
    TG_FROM_CUDA,
    TG_FROM_SYNCHRONISATION,
    TG_FROM_NVTX,
    TG_FROM_MPI,
    TG_FROM_COMMUNICATORS,
};

struct tg_nsight_row {
    int64_t start, duration, correlation;
    int64_t name;     /* It is an id in StringIds, or whatever else the source needs to find the name. */
    uint32_t process; /* an index into the processes */
    uint32_t track;   /* a thread or a stream */
    int32_t device;   /* or TG_NONE */
    uint8_t source, kind, flags;
};

/* X(enumerator, key). The arguments have the names that our own recorder gives them. */
#define TG_NSIGHT_KEYS(X) \
    X(TG_ARG_CONTEXT, "context") \
    X(TG_ARG_GRAPH, "graph id") \
    X(TG_ARG_GRID, "grid") \
    X(TG_ARG_BLOCK, "block") \
    X(TG_ARG_REGISTERS, "registers per thread") \
    X(TG_ARG_SHARED_MEMORY, "shared memory") \
    X(TG_ARG_BYTES, "bytes") \
    X(TG_ARG_FROM_DEVICE, "fromDevice") \
    X(TG_ARG_TO_DEVICE, "toDevice") \
    X(TG_ARG_WAIT_STREAM, TG_KEY_WAIT_STREAM) \
    X(TG_ARG_WAIT_RECORD, TG_KEY_WAIT_RECORD) \
    X(TG_ARG_WAIT_EVENT, TG_KEY_WAIT_EVENT) \
    X(TG_ARG_WAIT_DEVICE, TG_KEY_WAIT_DEVICE) \
    X(TG_ARG_DOMAIN, TG_KEY_DOMAIN) \
    X(TG_ARG_CATEGORY, "category") \
    X(TG_ARG_COLOR, "color") \
    X(TG_ARG_PAYLOAD, "payload") \
    X(TG_ARG_COMMUNICATOR, "communicator") \
    X(TG_ARG_PEER, "peer") \
    X(TG_ARG_ROOT, "root") \
    X(TG_ARG_SEQUENCE_NUMBER, "Sequence number") \
    X(TG_ARG_OP_ID, "op_id") \
    X(TG_ARG_SIZES, "sizes")

enum tg_nsight_key {
    TG_NSIGHT_KEYS(TG_ENUMERATOR) TG_NSIGHT_KEY_COUNT
};

/* These are the things that a process can give a name. */
enum tg_nsight_label {
    TG_LABEL_THREAD,
    TG_LABEL_DOMAIN,
    TG_LABEL_CATEGORY,
};

struct tg_nsight_reader {
    struct tg_database database;
    struct tg_nsight_session session;
    struct tg_nsight_names names;
    struct tg_nsight_processes processes;
    struct tg_sorter rows;
    struct tg_names labels;
    struct tg_map label_index;
    struct tg_step_ranges step_ranges;

    struct tg_builder builder;
    struct tg_steps steps; /* of one process */
    struct tg_covering covering;
    struct tg_map devices;      /* The rank trace has these described. */
    struct tg_open_batch *open; /* It takes the event that has been begun. */
    size_t earlier_args;
    struct tg_bytes text; /* Any function may use it for a moment. */
};

/* Begins a row from the query's first three columns: the start, the end, and the global id of a thread or a
 * process. Returns false, after counting the loss, if its times are of no use. */
bool tg_nsight_take_row(struct tg_nsight_reader *reader, sqlite3_stmt *query, struct tg_nsight_row *row);

/* This is the same for times that do not come straight from a query. They count from the session's start. */
bool tg_nsight_make_row(struct tg_nsight_reader *reader, int64_t global_id, struct tg_interval times,
                        struct tg_nsight_row *row);

/* Returns a column's time from the session's start, or TG_NO_TIME. */
#define TG_NO_TIME INT64_MIN
int64_t tg_nsight_time(const struct tg_nsight_reader *reader, sqlite3_stmt *query, int column);

/* The row is the first member of a struct of this size. */
void tg_nsight_sort_row(struct tg_nsight_reader *reader, const struct tg_nsight_row *row, size_t size);

void tg_nsight_set_label(struct tg_nsight_reader *reader, int64_t global_id, enum tg_nsight_label label,
                         uint64_t number, const char *text);
/* Returns NULL if the process has not named it. */
const char *tg_nsight_label(const struct tg_nsight_reader *reader, const struct tg_nsight_row *row,
                            enum tg_nsight_label label, uint64_t number);

/* Returns the row's event with no name yet, and sets `open`. */
struct tg_event tg_nsight_begin_event(struct tg_nsight_reader *reader, const struct tg_nsight_row *row,
                                      bool communicates);
void tg_nsight_add_arg(struct tg_nsight_reader *reader, enum tg_nsight_key key, enum tg_arg_type type,
                       int64_t value);
void tg_nsight_add_text(struct tg_nsight_reader *reader, enum tg_nsight_key key, const char *text);
/* Returns the event's number. */
int64_t tg_nsight_end_event(struct tg_nsight_reader *reader, struct tg_event event);

#endif
