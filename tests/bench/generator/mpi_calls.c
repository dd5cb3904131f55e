#include "mpi_calls.h"

#define CALL_TIME (4 * US)

enum {
    MESSAGE_BYTES = 4096
};

static struct tg_operation message(enum tg_operation_kind kind, enum tg_phase phase, int peer, int tag)
{
    return (struct tg_operation){.bytes = MESSAGE_BYTES,
                                 .communicator = WORLD,
                                 .peer = peer,
                                 .tag = tag,
                                 .kind = kind,
                                 .phase = phase};
}

/* The call returns a little after `ready`, or after its own start if that is later. */
static void call(struct simulation *simulation, int rank, const char *name, int64_t ready)
{
    int64_t end = TG_MAX(simulation->now[rank], ready) + overhead(simulation, rank, CALL_TIME);
    record_until(simulation, rank, (struct event){name, TG_MPI_CALL}, end);
}

int64_t mpi_send(struct simulation *simulation, int rank, int to, int tag)
{
    int64_t arrival = arrival_time(simulation, rank, to);
    post(simulation, rank, message(TG_SEND, TG_BLOCKING, to, tag));
    call(simulation, rank, "MPI_Send", 0);
    return arrival;
}

void mpi_recv(struct simulation *simulation, int rank, int from, int tag, int64_t arrival)
{
    post(simulation, rank, message(TG_RECEIVE, TG_BLOCKING, from, tag));
    call(simulation, rank, "MPI_Recv", arrival);
}

int64_t mpi_isend(struct simulation *simulation, int rank, int to, int tag, struct tg_operation *request)
{
    int64_t arrival = arrival_time(simulation, rank, to);
    *request = post(simulation, rank, message(TG_SEND, TG_POSTS, to, tag));
    call(simulation, rank, "MPI_Isend", 0);
    return arrival;
}

void mpi_irecv(struct simulation *simulation, int rank, int from, int tag, struct tg_operation *request)
{
    *request = post(simulation, rank, message(TG_RECEIVE, TG_POSTS, from, tag));
    call(simulation, rank, "MPI_Irecv", 0);
}

void mpi_waitall(struct simulation *simulation, int rank, const struct tg_operation *requests, int count,
                 int64_t last_arrival)
{
    for (int i = 0; i < count; i++)
        complete(simulation, rank, requests[i]);
    call(simulation, rank, "MPI_Waitall", last_arrival);
}

bool is_member(const struct job *job, uint32_t communicator, int rank)
{
    return communicator < PEERS || role_of(job, rank) == (int)communicator - PEERS;
}

void mpi_allreduce(struct simulation *simulation, uint32_t communicator, int64_t transfer)
{
    const struct job *job = simulation->job;
    int64_t last_arrival = 0;
    for (int rank = 0; rank < job->ranks; rank++)
        if (is_member(job, communicator, rank))
            last_arrival = TG_MAX(last_arrival, simulation->now[rank]);
    for (int rank = 0; rank < job->ranks; rank++) {
        if (!is_member(job, communicator, rank))
            continue;
        /* The size is what a link of 1 GB/s moves in the transfer's time. */
        post(simulation, rank,
             (struct tg_operation){transfer, .communicator = communicator, .peer = TG_NONE, .tag = TG_NONE,
                                   .kind = TG_ALL_REDUCE, .phase = TG_BLOCKING});
        call(simulation, rank, "MPI_Allreduce", last_arrival + jitter(simulation, rank, transfer));
    }
}
