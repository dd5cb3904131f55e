/* The MPI calls of the simulated programs. Messages are eager: a send never waits for its receiver. */
#ifndef TG_BENCH_MPI_CALLS_H
#define TG_BENCH_MPI_CALLS_H

#include "simulation.h"

/* Each send returns when its message will arrive, which the receiver's call then takes. */
int64_t mpi_send(struct simulation *simulation, int rank, int to, int tag);
void mpi_recv(struct simulation *simulation, int rank, int from, int tag, int64_t arrival);

int64_t mpi_isend(struct simulation *simulation, int rank, int to, int tag, struct tg_operation *request);
void mpi_irecv(struct simulation *simulation, int rank, int from, int tag, struct tg_operation *request);
void mpi_waitall(struct simulation *simulation, int rank, const struct tg_operation *requests, int count,
                 int64_t last_arrival);

/* Makes the call on every member of the communicator. */
void mpi_allreduce(struct simulation *simulation, uint32_t communicator, int64_t transfer);

bool is_member(const struct job *job, uint32_t communicator, int rank);

#endif
