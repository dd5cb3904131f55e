/* Seeded randomness, and traces built by hand. */
#ifndef TG_TESTS_SUPPORT_H
#define TG_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "store/cursor.h"
#include "store/writer.h"

/* From `lowest` to `highest`, the same on every run. */
int64_t random_between(int64_t lowest, int64_t highest);

enum {
    MAX_TEST_RANKS = 8
};

/* One window. Communicator n holds the ranks whose bits are set in n. */
struct test_job {
    int size;
    int64_t step;
    struct tg_batch batches[MAX_TEST_RANKS];
    int64_t clock_error; /* if not 0, ranks above 0 have a clock of their own, with this bound */
};

void add_slice(struct test_job *job, int rank, enum tg_event_kind kind, const char *name, int64_t start,
               int64_t end);

/* An MPI call with one operation, whose `communicator` is such a set of bits. */
void add_call(struct test_job *job, int rank, int64_t start, int64_t end, struct tg_operation operation);

/* One more operation for the rank's last call, on the same communicator. */
void add_to_last_call(struct test_job *job, int rank, struct tg_operation operation);

/* A test that finds nothing. */
void add_empty_poll(struct test_job *job, int rank, int64_t start, int64_t end);

/* Writes the job to a file and opens that. */
struct tg_trace *finish_job(struct test_job *job);

/* A name in a folder that is removed at exit. */
struct tg_path temporary_path(void);

#endif
