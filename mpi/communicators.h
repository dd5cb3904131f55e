/* What is known of the program's communicators. Callers hold the lock of call.h. */
#ifndef TG_MPI_COMMUNICATORS_H
#define TG_MPI_COMMUNICATORS_H

#include "core/map.h"
#include "record/record.h"
#include "symbols.h"

struct tg_comm {
    uint64_t id;
    int references; /* its handle, and each pending request */
    int rank, size;
    bool is_inter;
    int peer_count;
    int *peers; /* the job's rank for each rank that a call can name */
    int64_t collectives, children;
    struct tg_map channels; /* messages so far, by direction, peer and tag */
    bool channels_full;

    struct tg_member_run *runs;
    uint64_t members_hash;
    struct tg_members_place members;
    bool members_stored;
};

/* Learns one that no wrapper saw created. NULL for MPI_COMM_NULL, or when memory runs out. */
struct tg_comm *tg_comm_of(MPI_Comm handle);

/* Every member derives the same id, with no message. `parent` is the communicator over which the call was
 * collective, or NULL. `like` has the same members and can be queried: MPI_Comm_idup's result cannot yet. */
struct tg_comm *tg_comm_created(MPI_Comm handle, MPI_Comm like, struct tg_comm *parent);

/* Takes the handle's reference, for the caller to release. */
struct tg_comm *tg_comm_detach(MPI_Comm handle);
void tg_comm_attach(MPI_Comm handle, struct tg_comm *comm);
void tg_comm_release(struct tg_comm *comm);

/* The job's rank for a peer or root argument; TG_NONE for a wildcard, MPI_PROC_NULL or another job's rank. */
int tg_comm_peer(const struct tg_comm *comm, int rank);

/* The number of the channel's next message, which is counted if `consume` is set. */
int64_t tg_comm_message_number(struct tg_comm *comm, enum tg_operation_kind direction, int peer, int tag,
                               bool consume);

/* Stores the members at their first use. */
struct tg_members_place tg_comm_members(struct tg_comm *comm);

/* How many ranks a neighbourhood collective sends to. */
int tg_comm_neighbors(MPI_Comm handle);

#endif
