/* Reads an export's MPI calls, and finds their operations.
 *
 * One call can have several rows: MPI_Waitall has one for each request, and MPI_Sendrecv one for each
 * direction. They share their thread and their start, and become one event. */
#ifndef TG_IMPORT_NSIGHT_MPI_CALLS_H
#define TG_IMPORT_NSIGHT_MPI_CALLS_H

#include "import/nsight/communicators.h"

/* A zeroed struct is ready for a rank's rows, in the order of time. */
struct tg_nsight_mpi {
    struct tg_nsight_communicators communicators;
    TG_ARRAY(struct tg_mpi_thread) threads;
    struct tg_map thread_index;
    TG_ARRAY(struct tg_file_operation) persistent;
    struct tg_map persistent_index; /* by request */
    struct tg_map posted;         /* By request, the latest operation that awaits its completion, plus one. */
    struct tg_map posted_before;  /* By operation, the same for the one before it with that request. */
    struct tg_map counters;       /* by group or channel */
    struct tg_map blurred_groups; /* A receive in these had no known channel. */
    bool has_seen_init, has_lost_a_receive;
};

void tg_nsight_read_mpi(struct tg_nsight_reader *reader);

void tg_nsight_add_mpi(struct tg_nsight_reader *reader, struct tg_nsight_mpi *mpi,
                       const struct tg_nsight_row *row);

/* Leaves the struct zeroed. */
void tg_nsight_mpi_free(struct tg_nsight_mpi *mpi);

#endif
