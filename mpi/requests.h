/* Operations between their post and their completion. Callers hold the lock of call.h. */
#ifndef TG_MPI_REQUESTS_H
#define TG_MPI_REQUESTS_H

#include "call.h"

struct tg_request {
    struct tg_request *next; /* with the same handle: MPI may give one to all that completed at once */
    struct tg_comm *comm;
    struct tg_operation operation;
    bool persistent, active;
    bool cancelled; /* the program has asked for that; only a status shows whether it happened */
};

/* NULL when memory runs out. */
struct tg_request *tg_request_create(struct tg_comm *comm, struct tg_operation operation);
void tg_request_destroy(struct tg_request *request);

/* A request is taken out before the call that may complete it, since its handle can be reused the moment it
 * has. The handle is an MPI_Request or an MPI_Message. */
struct tg_request *tg_request_take(const void *handle);
void tg_request_put(const void *handle, struct tg_request *request);

/* A side of a message, from the arguments of its call. */
struct tg_operation tg_message(const struct tg_comm *comm, enum tg_operation_kind direction, int rank,
                               int tag, int64_t bytes);

/* Numbers the operation and adds it to the call as posted. */
void tg_request_start(struct tg_call *call, struct tg_request *request);

/* Adds it as completed, with what the status resolves. */
void tg_request_complete(struct tg_call *call, struct tg_request *request, const MPI_Status *status);

/* The two together, for a blocking call. `status` is needed for a receive. */
void tg_operation_run(struct tg_call *call, struct tg_comm *comm, struct tg_operation operation,
                      const MPI_Status *status);

/* The first of them, for a call that returned a request. */
void tg_operation_post(struct tg_call *call, struct tg_comm *comm, struct tg_operation operation,
                       MPI_Request handle);

/* Adds a probe that found a message. With a handle, the message is set aside for MPI_Mrecv. */
void tg_operation_probe(struct tg_call *call, struct tg_comm *comm, const MPI_Status *status,
                        MPI_Message message);

#endif
