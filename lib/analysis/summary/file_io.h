/* Adds up MPI-IO by file and by rank. The caller adds one rank's calls after another's, and then finishes.
 * A tg_file_io owns its arrays and names. */
#ifndef TG_ANALYSIS_SUMMARY_FILE_IO_H
#define TG_ANALYSIS_SUMMARY_FILE_IO_H

#include "analysis/summary/wait_states.h"

/* X(enumerator, key in JSON) */
#define TG_ACCESSES(X) \
    X(TG_ACCESS_READ, "read") \
    X(TG_ACCESS_WRITE, "write") \
    X(TG_ACCESS_OTHER, "other")

enum tg_access {
    TG_ACCESSES(TG_ENUMERATOR) TG_ACCESS_COUNT
};

struct tg_access_sums {
    int64_t count, bytes;
    int64_t total;    /* each rank's time with such an operation under way, added up */
    int64_t transfer; /* the time in which any rank had one under way, and was not waiting for others */
};

/* A zeroed struct is empty. */
struct tg_io_sums {
    struct tg_access_sums of[TG_ACCESS_COUNT];
    /* These are private to file_io.c: how far the latest rank's unions reach, and that rank plus one. */
    int64_t until[TG_ACCESS_COUNT];
    int rank_plus_one;
};

struct tg_file_row {
    uint32_t name; /* an id in `names` */
    int ranks;
    struct tg_io_sums sums;
};

struct tg_io_transfer {
    int64_t begin, end;
    uint32_t file;
    enum tg_access access;
};

/* A zeroed struct is empty. */
struct tg_file_io {
    struct tg_names names;
    TG_ARRAY(struct tg_file_row) files; /* At the end they are sorted by total time, the largest first. */
    TG_ARRAY(struct tg_io_transfer) transfers; /* private to file_io.c */
};

/* Takes any MPI call, in the cursor's order, and adds the operations on files that it posts to their files
 * and to its rank's sums. Those get no `transfer`. */
void tg_file_io_add(struct tg_file_io *io, struct tg_io_sums *of_rank, const struct tg_arrivals *arrivals,
                    const struct tg_item *call);

void tg_file_io_finish(struct tg_file_io *io);
void tg_file_io_free(struct tg_file_io *io);

/* Returns the sum of the totals of all kinds of access. */
int64_t tg_io_time(const struct tg_io_sums *sums);

static inline bool tg_has_io(const struct tg_io_sums *sums)
{
    return sums->rank_plus_one != 0;
}

#endif
