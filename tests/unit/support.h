/* What the unit tests share: repeatable random numbers, temporary files, and a builder of small traces. A
 * test fills a `struct test_job` with events, and finish_job turns it into an open trace. */
#ifndef TG_TESTS_SUPPORT_H
#define TG_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "store/cursor.h"
#include "store/writer.h"

/* Returns a number from `lowest` to `highest`, both included. The sequence is the same on every run. */
int64_t random_between(int64_t lowest, int64_t highest);

enum {
    MAX_TEST_RANKS = 8
};

/* A job of one window. A communicator's id is its set of members: rank r is a member if bit r is set. New
 * events get the current `step`. */
struct test_job {
    int size;
    int64_t step;
    struct tg_batch batches[MAX_TEST_RANKS];
    const char *host;    /* of all ranks, or NULL */
    int64_t clock_error; /* if not 0, ranks above 0 have a clock of their own, with this bound */
};

void add_slice(struct test_job *job, int rank, enum tg_event_kind kind, const char *name, int64_t start,
               int64_t end);

/* Adds an MPI call with one operation, whose `communicator` is such a set of bits. The operation is blocking
 * unless its `phase` is set. */
void add_call(struct test_job *job, int rank, int64_t start, int64_t end, struct tg_operation operation);

/* Adds another operation to the rank's last call, on the same communicator. */
void add_to_last_call(struct test_job *job, int rank, struct tg_operation operation);

/* Adds an MPI_Test that finds nothing complete. */
void add_empty_poll(struct test_job *job, int rank, int64_t start, int64_t end);

/* Writes the job to a file, frees its batches, and opens the file. The caller closes the trace. */
struct tg_trace *finish_job(struct test_job *job);

/* Returns a new path in a folder that is removed at exit. */
struct tg_path temporary_path(void);

#endif
