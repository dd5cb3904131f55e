/* What the wrappers know of the program's communicators: their ids, their members and their counters.
 *
 * An id is the same on all members, and no message is sent to agree on it. It is a hash of the members, of
 * the parent's id, and of how many communicators that parent has made before.
 *
 * An RMA window, a file, a persistent collective and a partitioned request each number their operations apart
 * from all others. So each is treated as a communicator, which is derived from the one that it was made on.
 *
 * A table maps each handle to a struct tg_comm, which is reference-counted because requests may outlive the
 * handle. Callers hold tg_calls_lock (call.h). */
#ifndef TG_MPI_COMMUNICATORS_H
#define TG_MPI_COMMUNICATORS_H

#include "core/array.h"
#include "core/map.h"
#include "runtime/record.h"
#include "runtime/stamp.h"
#include "symbols.h"

enum {
    TG_RECENT_CHANNELS = 32
};

/* Ranks of the job. */
struct tg_rank_list {
    int *ranks, count;
};

struct tg_comm {
    uint64_t id;
    int references; /* The handle holds one, and so does each request. */
    int rank, size;
    bool is_inter;
    int peer_count;
    int *peers;                    /* It maps each rank that a call can name to a rank of the job. */
    int64_t collectives, children; /* They count its collectives, and the communicators made from it. */
    /* A channel is a direction, a peer and a tag. This counts the messages of each. */
    struct tg_map channels;
    bool channels_full;
    struct tg_recent_channel {
        uint64_t key, *count; /* The count lies in `channels`. It is NULL in an empty slot. */
    } recent_channels[TG_RECENT_CHANNELS];

    uint64_t members_hash;
    struct tg_members_ref members;
    uint16_t live_index; /* This is its entry in the live state. */

    /* A derived communicator borrows `peers` from this one, and holds a reference to it. */
    struct tg_comm *base;
    struct {
        struct tg_rank_list origins, targets; /* They are those of the open active-target epochs. */
        struct tg_map exclusive_locks;        /* This is the set of targets that are locked so. */
    } rma;
    struct {
        char *name;
        bool has_empty_view;
    } file;
};

/* A key is a handle of any type. Only the top bits tell an RMA window or a file from a communicator. */
#define TG_KEY(handle) ((uintptr_t)(handle))
#define TG_WIN_KEY(handle) (TG_KEY(handle) ^ (uintptr_t)1 << 61)
#define TG_FILE_KEY(handle) (TG_KEY(handle) ^ (uintptr_t)1 << 62)

/* This caches the last lookup, since most programs use one communicator for many calls in a row. */
extern struct tg_recent_comm {
    uintptr_t key;
    struct tg_comm *comm;
} tg_recent_comm;

struct tg_comm *tg_comm_look_up(uintptr_t key);

/* Returns NULL for a communicator that is not known yet. It never calls MPI. */
TG_INLINE struct tg_comm *tg_comm_find(uintptr_t key)
{
    return key == tg_recent_comm.key ? tg_recent_comm.comm : tg_comm_look_up(key);
}

/* Learns a new communicator. `parent` is the one whose members all made the call, or NULL. MPI is asked
 * about `like`, which has the same members, because the result of MPI_Comm_idup cannot be queried yet. */
struct tg_comm *tg_comm_created(MPI_Comm handle, MPI_Comm like, struct tg_comm *parent);

/* Derives a communicator in a call that all members of `base` make. The caller gets the one reference, or
 * NULL when memory runs out. */
struct tg_comm *tg_comm_derive(struct tg_comm *base);

/* Does the same in a call that only some members make, who all give the same `distinction`. */
struct tg_comm *tg_comm_derive_as(struct tg_comm *base, uint64_t distinction);

/* Returns the communicator of all ranks on which the end of MPI is recorded. It has no handle. */
struct tg_comm *tg_comm_of_job(void);

/* Members are translated to the ranks of MPI_COMM_WORLD. A program that lacks that sets this to one of its
 * sessions. */
extern const MPI_Session *tg_comm_session;

/* Gives the group's members, in a list that the caller frees. Returns false when memory runs out. */
bool tg_ranks_of_group(MPI_Group group, struct tg_rank_list *list);

/* Finds a communicator, or learns it if no wrapper saw its creation. Returns NULL for MPI_COMM_NULL, and
 * when memory runs out. */
TG_INLINE struct tg_comm *tg_comm_of(MPI_Comm handle)
{
    struct tg_comm *comm = tg_comm_find(TG_KEY(handle));
    return comm ? comm : tg_comm_created(handle, handle, NULL);
}

/* Detaching takes a communicator out of the table and gives the handle's reference to the caller.
 * Attaching does the reverse. */
struct tg_comm *tg_comm_detach(uintptr_t key);
void tg_comm_attach(uintptr_t key, struct tg_comm *comm);
void tg_comm_destroy(struct tg_comm *comm);

TG_INLINE void tg_comm_release(struct tg_comm *comm)
{
    if (comm && --comm->references == 0)
        tg_comm_destroy(comm);
}

/* Translates a peer or root argument to a rank of the job. Returns TG_NONE for a wildcard, for
 * MPI_PROC_NULL, and for a process of another job. */
TG_INLINE int tg_comm_peer(const struct tg_comm *comm, int rank)
{
    if ((unsigned)rank < (unsigned)comm->peer_count)
        return comm->peers[rank];
    return rank == MPI_ROOT ? tg_session->launch.rank : TG_NONE;
}

/* Returns the channel's counter, or NULL if there is no room for it. */
uint64_t *tg_comm_channel(struct tg_comm *comm, uint64_t key);

/* Returns the sequence number of the channel's next message, or TG_NONE. A probe that leaves the message
 * where it is does not `consume` the number. */
TG_INLINE int64_t tg_comm_message_number(struct tg_comm *comm, enum tg_operation_kind direction, int peer,
                                         int tag, bool consume)
{
    uint64_t key =
        (uint64_t)(uint32_t)peer << 32 | (uint64_t)(uint32_t)tag << 1 | (direction == TG_SEND ? 1 : 0);
    struct tg_recent_channel *recent =
        &comm->recent_channels[(key * 0x9e3779b97f4a7c15U >> 56) % TG_RECENT_CHANNELS];
    if (recent->key != key || !recent->count)
        *recent = (struct tg_recent_channel){key, tg_comm_channel(comm, key)};
    if (!recent->count)
        return TG_NONE;
    int64_t number = (int64_t)*recent->count;
    if (consume)
        ++*recent->count;
    return number;
}

/* Returns the number of ranks to which a neighbourhood collective sends. */
int tg_comm_neighbors(MPI_Comm handle);

#endif
