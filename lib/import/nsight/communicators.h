/* Follows one rank's MPI communicators through an export. A call names its communicator by a handle, which
 * means nothing on another rank and is used again once it is freed. */
#ifndef TG_IMPORT_NSIGHT_COMMUNICATORS_H
#define TG_IMPORT_NSIGHT_COMMUNICATORS_H

#include "import/nsight/reader.h"

struct tg_nsight_communicator {
    uint64_t id; /* It is equal on all members. */
    int64_t size, place, duplicates;
    int64_t group; /* This is its index in the rank trace, or TG_NONE until a call uses it. */
    bool is_whole_job;
};

/* A zeroed struct has none. */
struct tg_nsight_communicators {
    TG_ARRAY(struct tg_nsight_communicator) each;
    struct tg_map by_handle;
    int64_t world_handle, world_size; /* Both are 0 while they are unknown. */
};

/* Reads the processes' ranks, and sorts a row in where each communicator is made. */
void tg_nsight_read_communicators(struct tg_nsight_reader *reader);

void tg_nsight_add_communicator(struct tg_nsight_communicators *communicators,
                                const struct tg_nsight_row *row);

/* Returns the handle's communicator, with its group added to the rank trace; or NULL if it is unknown. */
const struct tg_nsight_communicator *tg_nsight_use_communicator(struct tg_nsight_communicators *communicators,
                                                                int64_t handle,
                                                                struct tg_rank_trace *rank_trace);

void tg_nsight_communicators_free(struct tg_nsight_communicators *communicators);

#endif
