#include "analysis/hang/endpoints.h"

#include "analysis/hang/communicators.h"

struct search {
    const struct tg_snapshot *snapshot;
    struct tg_map communicators;
    struct tg_waiting_endpoints found;
    size_t first_of_thread;
    int best; /* the highest certainty among that thread's sides */
};

/* With the sides of a blocking call, which are counted only once it returns. */
static struct tg_traffic mpi_traffic(const struct tg_rank_state *state, int peer)
{
    const struct tg_peer_state *counted =
        bsearch(&peer, state->peers.items, state->peers.count, sizeof *counted, tg_compare_int);
    struct tg_traffic traffic = counted ? counted->traffic : (struct tg_traffic){0};
    for (size_t t = 0; t < state->threads.count; t++) {
        const struct tg_thread_state *thread = &state->threads.items[t];
        for (uint32_t i = 0; i < thread->wait_count; i++) {
            const struct tg_live_wait *wait = &state->waits.items[thread->first_wait + i];
            traffic.sent += wait->call == thread->call && wait->peer == peer && wait->kind == TG_SEND;
            traffic.received += wait->call == thread->call && wait->peer == peer && wait->kind == TG_RECEIVE;
        }
    }
    return traffic;
}

static bool is_ahead(uint32_t own, uint32_t other)
{
    return (int32_t)(own - other) > 0;
}

/* How sure it is that this one, of several, is what the call still waits for. A send that has no receive yet
 * may have been buffered. */
static int certainty(const struct tg_snapshot *snapshot, const struct tg_waiting_endpoint *endpoint)
{
    const struct tg_hung_comm *comm = endpoint->communicator;
    if (tg_operation_pattern(endpoint->wait.kind) != TG_PATTERN_MESSAGE) {
        for (size_t i = 0; comm && i < comm->members.count; i++) {
            const struct tg_live_comm *live = tg_live_comm_of_member(comm, comm->members.items[i]);
            if (live ? live->entered <= endpoint->wait.sequence : !snapshot->states[comm->members.items[i]])
                return 2;
        }
        return comm ? 0 : 2;
    }
    int peer = endpoint->wait.peer, sure = endpoint->wait.kind == TG_SEND ? 1 : 2;
    if (peer == TG_NONE || !snapshot->states[peer] || TG_MAX(peer, endpoint->rank) >= TG_LIVE_PEERS)
        return sure;
    uint32_t sequence = (uint32_t)endpoint->wait.sequence;
    struct tg_traffic own = endpoint->wait.sequence == TG_NONE
                                ? mpi_traffic(snapshot->states[endpoint->rank], peer)
                                : (struct tg_traffic){sequence, sequence};
    struct tg_traffic other = mpi_traffic(snapshot->states[peer], endpoint->rank);
    return (endpoint->wait.kind == TG_SEND ? is_ahead(own.sent, other.received)
                                           : is_ahead(own.received, other.sent))
               ? sure
               : 0;
}

static struct tg_hung_comm *communicator_of(struct search *search, const struct tg_rank_state *state,
                                            uint32_t number)
{
    for (size_t i = 0; i < state->communicators.count; i++) {
        if (state->communicators.items[i].number != number)
            continue;
        struct tg_hung_comm *comm =
            tg_map_pointer(*tg_map_add(&search->communicators, state->communicators.items[i].live.id));
        tg_examine_communicator(search->snapshot, comm);
        return comm;
    }
    return NULL;
}

/* Keeps only the thread's most certain sides. */
static void add_if_as_certain(struct search *search, struct tg_waiting_endpoint endpoint, int sure)
{
    if (sure > search->best)
        search->found.count = search->first_of_thread;
    endpoint.is_uncertain |= sure == 0;
    if (tg_operation_pattern(endpoint.wait.kind) == TG_PATTERN_MESSAGE)
        endpoint.wait.sequence = TG_NONE;
    if (sure >= search->best)
        TG_APPEND(search->found, endpoint);
    search->best = TG_MAX(search->best, sure);
}

/* A full board may have left some out, so every receive that the rank is still owed counts too. */
static void add_owed_receives(struct search *search, const struct tg_rank_state *state,
                              struct tg_waiting_endpoint endpoint)
{
    for (size_t i = 0; i < state->peers.count; i++) {
        int peer = state->peers.items[i].rank;
        endpoint.wait = (struct tg_live_wait){TG_NONE, peer, TG_NONE, 0, TG_CALL_MPI_Irecv, TG_RECEIVE};
        endpoint.communicator = NULL;
        if (peer >= 0 && peer < search->snapshot->world_size)
            add_if_as_certain(search, endpoint, certainty(search->snapshot, &endpoint));
    }
}

static void add_thread(struct search *search, const struct tg_rank_state *state,
                       const struct tg_thread_state *thread)
{
    bool wants_any = thread->call == TG_CALL_MPI_Waitany || thread->call == TG_CALL_MPI_Waitsome ||
                     thread->call == TG_CALL_MPI_Testany || thread->call == TG_CALL_MPI_Testsome;
    struct tg_waiting_endpoint endpoint = {.rank = state->head.rank,
                                           .silent_for = thread->silent_for,
                                           .is_still = thread->silent_for >= tg_hang_threshold(state),
                                           .is_uncertain = wants_any && thread->wait_count > 1};
    search->first_of_thread = search->found.count;
    search->best = 0;
    for (uint32_t i = 0; i < thread->wait_count; i++) {
        endpoint.wait = state->waits.items[thread->first_wait + i];
        endpoint.wait.peer = endpoint.wait.peer >= 0 && endpoint.wait.peer < search->snapshot->world_size
                                 ? endpoint.wait.peer
                                 : TG_NONE;
        endpoint.communicator = communicator_of(search, state, endpoint.wait.communicator);
        add_if_as_certain(search, endpoint,
                          thread->wait_count > 1 ? certainty(search->snapshot, &endpoint) : 2);
    }
    if (thread->wait_count == TG_LIVE_WAITS && search->best < 2)
        add_owed_receives(search, state, endpoint);
}

static void add_nccl_endpoint(struct search *search, struct tg_hung_comm *comm,
                              const struct tg_member_state *member, struct tg_live_wait wait)
{
    int64_t silent_for = member->state->silent_for;
    TG_APPEND(search->found, (struct tg_waiting_endpoint){
                                 member->rank, wait, comm, silent_for,
                                 silent_for >= tg_hang_threshold(search->snapshot->states[member->rank])});
}

/* NCCL's calls return at once, so a rank waits in the first collective that some member has not issued. */
static void add_nccl_collective(struct search *search, struct tg_hung_comm *comm)
{
    int64_t least = INT64_MAX, most = 0;
    bool lacks_members = comm->unknown_members > 0;
    for (size_t i = 0; i < comm->members.count; i++) {
        const struct tg_live_comm *live = tg_live_comm_of_member(comm, comm->members.items[i]);
        lacks_members |= !search->snapshot->states[comm->members.items[i]];
        if (search->snapshot->states[comm->members.items[i]])
            least = TG_MIN(least, live ? live->entered : 0);
        most = TG_MAX(most, live ? live->entered : 0);
    }
    int64_t sequence = comm->mismatched_sequence != TG_NONE ? comm->mismatched_sequence : least;
    /* How far a member without a state came is unknown, so the latest collective stands for them all. */
    bool is_guess = sequence == most && lacks_members;
    for (size_t i = 0; i < comm->states.count; i++) {
        const struct tg_member_state *member = &comm->states.items[i];
        uint16_t call = tg_collective_at(&member->state->live, sequence - is_guess).call;
        if (member->state->live.entered > sequence || (is_guess && sequence > 0))
            add_nccl_endpoint(
                search, comm, member,
                (struct tg_live_wait){is_guess ? TG_NONE : sequence, TG_NONE, TG_NONE, 0, call, TG_BARRIER});
    }
}

static const struct tg_member_state *member_at(const struct tg_hung_comm *comm, int place)
{
    for (size_t i = 0; i < comm->states.count; i++) {
        /* Places mostly rise with ranks. */
        const struct tg_member_state *member =
            &comm->states.items[(i + (uint32_t)place) % comm->states.count];
        if (member->state->live.size > 0 && member->state->live.comm_rank == place)
            return member;
    }
    return NULL;
}

static void add_nccl_messages(struct search *search, struct tg_hung_comm *comm,
                              const struct tg_member_state *member)
{
    const struct tg_live_comm *live = &member->state->live;
    for (uint32_t i = 0; live->size > 0 && i < TG_MIN(live->channel_count, TG_LIVE_CHANNELS); i++) {
        const struct tg_member_state *peer = member_at(comm, live->channels[i].peer);
        const struct tg_live_comm *theirs = peer ? &peer->state->live : NULL;
        if (!theirs || theirs->channel_count > TG_LIVE_CHANNELS)
            continue;
        struct tg_traffic own = live->channels[i].traffic, other = {0};
        for (uint32_t k = 0; k < theirs->channel_count; k++)
            other = theirs->channels[k].peer == live->comm_rank ? theirs->channels[k].traffic : other;
        if (is_ahead(own.received, other.sent))
            add_nccl_endpoint(
                search, comm, member,
                (struct tg_live_wait){TG_NONE, peer->rank, TG_NONE, 0, TG_CALL_ncclRecv, TG_RECEIVE});
        else if (is_ahead(own.sent, other.received))
            add_nccl_endpoint(
                search, comm, member,
                (struct tg_live_wait){TG_NONE, peer->rank, TG_NONE, 0, TG_CALL_ncclSend, TG_SEND});
    }
}

struct tg_waiting_endpoints tg_find_waiting_endpoints(struct tg_diagnosis *diagnosis)
{
    struct search search = {diagnosis->snapshot};
    tg_collect_communicators(diagnosis, &search.communicators);
    for (int rank = 0; rank < search.snapshot->world_size; rank++) {
        const struct tg_rank_state *state = search.snapshot->states[rank];
        for (size_t i = 0; state && i < state->threads.count; i++)
            add_thread(&search, state, &state->threads.items[i]);
    }
    for (size_t i = 0; i < diagnosis->communicators.count; i++) {
        struct tg_hung_comm *comm = diagnosis->communicators.items[i];
        if (!comm->is_nccl)
            continue;
        tg_examine_communicator(search.snapshot, comm);
        add_nccl_collective(&search, comm);
        for (size_t k = 0; k < comm->states.count; k++)
            add_nccl_messages(&search, comm, &comm->states.items[k]);
    }
    tg_map_free(&search.communicators);
    return search.found;
}
