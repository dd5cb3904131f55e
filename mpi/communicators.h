/* What is known of the program's communicators. Callers hold the lock of call.h. */
#ifndef TG_MPI_COMMUNICATORS_H
#define TG_MPI_COMMUNICATORS_H

#include "core/map.h"
#include "runtime/record.h"
#include "runtime/stamp.h"
#include "symbols.h"

enum {
    TG_RECENT_CHANNELS = 32
};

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
    struct tg_recent_channel {
        uint64_t key, *count; /* in that map; NULL for none */
    } recent_channels[TG_RECENT_CHANNELS];

    uint64_t members_hash;
    struct tg_members_ref members;
    uint16_t live_index;
};

/* The last one that was looked up. Most programs use one communicator for long stretches. */
extern struct tg_recent_comm {
    MPI_Comm handle;
    struct tg_comm *comm;
} tg_recent_comm;

struct tg_comm *tg_comm_look_up(MPI_Comm handle);

/* NULL unless it is known already. */
TG_INLINE struct tg_comm *tg_comm_find(MPI_Comm handle)
{
    return handle == tg_recent_comm.handle ? tg_recent_comm.comm : tg_comm_look_up(handle);
}

/* Every member derives the same id, with no message. `parent` is the communicator over which the call was
 * collective, or NULL. `like` has the same members and can be queried: MPI_Comm_idup's result cannot yet. */
struct tg_comm *tg_comm_created(MPI_Comm handle, MPI_Comm like, struct tg_comm *parent);

/* Learns one that no wrapper saw created. NULL for MPI_COMM_NULL, or when memory runs out. */
TG_INLINE struct tg_comm *tg_comm_of(MPI_Comm handle)
{
    struct tg_comm *comm = tg_comm_find(handle);
    return comm ? comm : tg_comm_created(handle, handle, NULL);
}

/* Takes the handle's reference, for the caller to release. */
struct tg_comm *tg_comm_detach(MPI_Comm handle);
void tg_comm_attach(MPI_Comm handle, struct tg_comm *comm);
void tg_comm_destroy(struct tg_comm *comm);

TG_INLINE void tg_comm_release(struct tg_comm *comm)
{
    if (comm && --comm->references == 0)
        tg_comm_destroy(comm);
}

/* The job's rank for a peer or root argument; TG_NONE for a wildcard, MPI_PROC_NULL or another job's rank. */
TG_INLINE int tg_comm_peer(const struct tg_comm *comm, int rank)
{
    if ((unsigned)rank < (unsigned)comm->peer_count)
        return comm->peers[rank];
    return rank == MPI_ROOT ? tg_session->launch.rank : TG_NONE;
}

/* NULL if the channel cannot be counted. */
uint64_t *tg_comm_channel(struct tg_comm *comm, uint64_t key);

/* The number of the channel's next message, which is counted if `consume` is set. */
TG_INLINE int64_t tg_comm_message_number(struct tg_comm *comm, enum tg_operation_kind direction, int peer,
                                         int tag, bool consume)
{
    uint64_t key = (uint64_t)(uint32_t)peer << 32 | (uint64_t)(uint32_t)tag << 1 | (direction == TG_SEND);
    struct tg_recent_channel *recent =
        &comm->recent_channels[(key * 0x9e3779b97f4a7c15U >> 56) % TG_RECENT_CHANNELS];
    if (recent->key != key || !recent->count)
        *recent = (struct tg_recent_channel){key, tg_comm_channel(comm, key)};
    if (!recent->count)
        return TG_NONE;
    *recent->count += consume;
    return (int64_t)*recent->count - consume;
}

/* How many ranks a neighbourhood collective sends to. */
int tg_comm_neighbors(MPI_Comm handle);

#endif
