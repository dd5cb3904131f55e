#include "communicators.h"

#include <string.h>

/* This limit bounds the memory of a program that never reuses a tag. The messages of further channels get
 * no sequence number. */
enum {
    MAX_CHANNELS = 1 << 18
};

struct tg_recent_comm tg_recent_comm;
static struct tg_map by_handle;
/* For each set of members, it counts the communicators that had no parent. */
static struct tg_map unparented;
/* For each set of members, it holds the offset in the members file, plus one. */
static struct tg_map stored_members;
static size_t channel_count;

const MPI_Session *tg_comm_session;

/* Appends the group's members, as ranks of the job. */
static bool translate(MPI_Group group, int **members, int *count)
{
    int size = 0;
    MPI_Group world;
    tg_mpi.Group_size(group, &size);
    if (tg_comm_session)
        tg_mpi.Group_from_session_pset(*tg_comm_session, "mpi://WORLD", &world);
    else
        tg_mpi.Comm_group(tg_mpi.comm_world, &world);
    int *ranks = calloc((size_t)size + 1, sizeof *ranks);
    int *larger = ranks ? reallocarray(*members, (size_t)*count + (size_t)size + 1, sizeof *larger) : NULL;
    if (larger) {
        for (int i = 0; i < size; i++)
            ranks[i] = i;
        tg_mpi.Group_translate_ranks(group, size, ranks, world, larger + *count);
        for (int i = *count; i < *count + size; i++)
            larger[i] = larger[i] == MPI_UNDEFINED ? TG_NONE : larger[i];
        *members = larger;
        *count += size;
    }
    free(ranks);
    tg_mpi.Group_free(&world);
    return larger != NULL;
}

bool tg_ranks_of_group(MPI_Group group, struct tg_rank_list *list)
{
    list->count = 0;
    return translate(group, &list->ranks, &list->count);
}

/* Appends the group's members, and frees the group. */
static bool append_members(MPI_Group group, int **members, int *count)
{
    bool appended = translate(group, members, count);
    tg_mpi.Group_free(&group);
    return appended;
}

/* Communicators with the same members share one entry of the members file. */
static void store_members(struct tg_comm *comm, const struct tg_rank_range *rank_ranges)
{
    uint64_t *offset_plus_one = tg_map_try_add(&stored_members, comm->members_hash);
    if (offset_plus_one && *offset_plus_one)
        comm->members.offset = *offset_plus_one - 1;
    else if (!tg_record_members(rank_ranges, &comm->members))
        comm->members.rank_range_count = 0;
    else if (offset_plus_one)
        *offset_plus_one = comm->members.offset + 1;
}

static bool set_members(struct tg_comm *comm, const int *members, int count)
{
    struct tg_rank_range *rank_ranges = calloc((size_t)count + 1, sizeof *rank_ranges);
    if (!rank_ranges)
        return false;
    comm->members =
        (struct tg_members_ref){.rank_range_count = tg_members_to_rank_ranges(members, count, rank_ranges),
                                .library = TG_LIBRARY_MPI};
    comm->members_hash = tg_hash_bytes(0, rank_ranges, comm->members.rank_range_count * sizeof *rank_ranges);
    store_members(comm, rank_ranges);
    free(rank_ranges);
    return true;
}

static bool describe(struct tg_comm *comm, MPI_Comm handle)
{
    int is_inter = 0;
    MPI_Group group;
    tg_mpi.Comm_test_inter(handle, &is_inter);
    tg_mpi.Comm_rank(handle, &comm->rank);
    tg_mpi.Comm_size(handle, &comm->size);
    comm->is_inter = is_inter;
    if (is_inter)
        tg_mpi.Comm_remote_group(handle, &group);
    else
        tg_mpi.Comm_group(handle, &group);
    if (!append_members(group, &comm->peers, &comm->peer_count))
        return false;
    if (!is_inter)
        return set_members(comm, comm->peers, comm->peer_count);

    /* The two groups of an intercommunicator must arrive at the same id, so both list all members, sorted. */
    int *both = NULL, count = 0;
    tg_mpi.Comm_group(handle, &group);
    bool described = append_members(group, &both, &count) &&
                     tg_mpi.Comm_remote_group(handle, &group) == MPI_SUCCESS &&
                     append_members(group, &both, &count);
    if (described)
        qsort(both, (size_t)count, sizeof *both, tg_compare_int);
    described = described && set_members(comm, both, count);
    free(both);
    return described;
}

void tg_comm_destroy(struct tg_comm *comm)
{
    while (comm) {
        struct tg_comm *base = comm->base;
        if (!base || comm->live_index != base->live_index)
            tg_session->live_state.comm_owners[comm->live_index] = 0;
        channel_count -= comm->channels.count;
        tg_map_free(&comm->channels);
        tg_map_free(&comm->rma.exclusive_locks);
        free(comm->rma.origins.ranks);
        free(comm->rma.targets.ranks);
        free(comm->file.name);
        if (!base)
            free(comm->peers);
        free(comm);
        comm = base && --base->references == 0 ? base : NULL;
    }
}

struct tg_comm *tg_comm_look_up(uintptr_t key)
{
    const uint64_t *entry = tg_map_find(&by_handle, key);
    if (entry)
        tg_recent_comm = (struct tg_recent_comm){key, tg_map_pointer(*entry)};
    return entry ? tg_recent_comm.comm : NULL;
}

struct tg_comm *tg_comm_detach(uintptr_t key)
{
    struct tg_comm *comm = tg_comm_look_up(key);
    tg_recent_comm = (struct tg_recent_comm){0};
    tg_map_remove(&by_handle, key);
    return comm;
}

void tg_comm_attach(uintptr_t key, struct tg_comm *comm)
{
    /* The table may still hold this handle, if its last communicator was freed without passing a wrapper. */
    tg_comm_release(tg_comm_detach(key));
    uint64_t *entry = tg_map_try_add(&by_handle, key);
    if (entry)
        *entry = (uintptr_t)comm;
    else
        tg_comm_release(comm);
}

static void show_live(struct tg_comm *comm)
{
    comm->live_index = tg_live_claim_comm(&tg_session->live_state, comm->id);
    struct tg_live_comm *live = &tg_session->live_state.communicators[comm->live_index];
    live->members = comm->members;
    live->group_hash = comm->is_inter
                           ? tg_hash_bytes(0, comm->peers, (size_t)comm->peer_count * sizeof *comm->peers) | 1
                           : 0;
}

struct tg_comm *tg_comm_derive_as(struct tg_comm *base, uint64_t distinction)
{
    struct tg_comm *comm = malloc(sizeof *comm);
    if (!comm)
        return NULL;
    *comm = (struct tg_comm){.id = tg_hash_mix(base->members_hash, tg_hash_mix(base->id, distinction)),
                             .references = 1,
                             .rank = base->rank,
                             .size = base->size,
                             .is_inter = base->is_inter,
                             .peer_count = base->peer_count,
                             .peers = base->peers,
                             .members_hash = base->members_hash,
                             .members = base->members,
                             .live_index = base->live_index,
                             .base = base};
    base->references++;
    return comm;
}

struct tg_comm *tg_comm_derive(struct tg_comm *base)
{
    struct tg_comm *comm = tg_comm_derive_as(base, (uint64_t)base->children++);
    if (comm)
        show_live(comm);
    return comm;
}

struct tg_comm *tg_comm_of_job(void)
{
    static struct tg_comm job = {.references = 1};
    struct tg_rank_range all = {0, 1, tg_session->launch.world_size};
    if (!job.id) {
        job.members = (struct tg_members_ref){.rank_range_count = 1, .library = TG_LIBRARY_MPI};
        job.id = job.members_hash = tg_hash_bytes(0, &all, sizeof all);
        store_members(&job, &all);
    }
    return &job;
}

struct tg_comm *tg_comm_created(MPI_Comm handle, MPI_Comm like, struct tg_comm *parent)
{
    /* The parent counts the call even on a rank that got MPI_COMM_NULL, so that all members keep the same
     * count. */
    uint64_t origin = parent ? tg_hash_mix(parent->id, (uint64_t)parent->children++) : 0;
    struct tg_comm *comm = handle == tg_mpi.comm_null ? NULL : calloc(1, sizeof *comm);
    if (!comm)
        return NULL;
    comm->references = 1;
    if (!describe(comm, like)) {
        tg_comm_release(comm);
        return NULL;
    }
    uint64_t *earlier = parent ? NULL : tg_map_try_add(&unparented, comm->members_hash);
    comm->id = tg_hash_mix(comm->members_hash, earlier ? (*earlier)++ : origin);
    show_live(comm);
    tg_comm_attach(TG_KEY(handle), comm);
    return tg_comm_look_up(TG_KEY(handle));
}

uint64_t *tg_comm_channel(struct tg_comm *comm, uint64_t key)
{
    uint64_t *count = tg_map_find(&comm->channels, key);
    /* After refusing one channel, a communicator accepts no more. It might otherwise accept that channel
     * later, and start its count too low. */
    if (count || comm->channels_full)
        return count;
    size_t capacity = comm->channels.capacity;
    count = channel_count < MAX_CHANNELS ? tg_map_try_add(&comm->channels, key) : NULL;
    if (count)
        channel_count++;
    comm->channels_full = !count;
    /* A map that grows moves its counters. */
    if (comm->channels.capacity != capacity)
        memset(comm->recent_channels, 0, sizeof comm->recent_channels);
    return count;
}

int tg_comm_neighbors(MPI_Comm handle)
{
    int topology = MPI_UNDEFINED, count = 0, rank, unused;
    tg_mpi.Topo_test(handle, &topology);
    tg_mpi.Comm_rank(handle, &rank);
    if (topology == MPI_CART)
        tg_mpi.Cartdim_get(handle, &count);
    else if (topology == MPI_GRAPH)
        tg_mpi.Graph_neighbors_count(handle, rank, &count);
    else if (topology == MPI_DIST_GRAPH)
        tg_mpi.Dist_graph_neighbors_count(handle, &unused, &count, &unused);
    return topology == MPI_CART ? 2 * count : count;
}
