#include "analysis/hang/endpoints.h"

#include "analysis/hang/communicators.h"

/* These scores say how certain it is that an operation is still incomplete. */
#define SEEMS_COMPLETE 0
#define MAY_BE_BUFFERED 1 /* A send has no receive yet, but MPI may have buffered it. */
#define INCOMPLETE 2

struct search {
    const struct tg_snapshot *snapshot;
    struct tg_map communicators;
    struct tg_waiting_endpoints found;
    size_t first_of_thread; /* The endpoints of the present thread begin at this index of `found`. */
    int best;               /* This is the highest certainty among them. */
};

/* Returns the messages that a rank has posted to and from a peer. The wrappers count a blocking call only
 * when it returns, so those that are in progress are added here. */
static struct tg_traffic mpi_traffic(const struct tg_rank_state *state, int peer)
{
    const struct tg_peer_state *counted =
        bsearch(&peer, state->peers.items, state->peers.count, sizeof *counted, tg_compare_int);
    struct tg_traffic traffic = counted ? counted->traffic : (struct tg_traffic){0};
    for (size_t t = 0; t < state->threads.count; t++) {
        const struct tg_thread_state *thread = &state->threads.items[t];
        for (uint32_t i = 0; i < thread->wait_count; i++) {
            const struct tg_live_wait *wait = &state->waits.items[thread->first_wait + i];
            if (wait->call != thread->call || wait->peer != peer)
                continue;
            if (wait->kind == TG_SEND)
                traffic.sent++;
            else if (wait->kind == TG_RECEIVE)
                traffic.received++;
        }
    }
    return traffic;
}

/* The counts may have wrapped. */
static bool is_ahead(uint32_t own, uint32_t other)
{
    return (int32_t)(own - other) > 0;
}

/* Scores one of the several operations of a call such as MPI_Waitall. */
static int certainty(const struct tg_snapshot *snapshot, const struct tg_waiting_endpoint *endpoint)
{
    const struct tg_hung_comm *comm = endpoint->communicator;
    if (tg_operation_pattern(endpoint->wait.kind) != TG_PATTERN_MESSAGE) {
        for (size_t i = 0; comm && i < comm->members.count; i++) {
            const struct tg_live_comm *live = tg_live_comm_of_member(comm, comm->members.items[i]);
            if (live ? live->entered <= endpoint->wait.sequence : !snapshot->states[comm->members.items[i]])
                return INCOMPLETE;
        }
        return comm ? SEEMS_COMPLETE : INCOMPLETE;
    }
    int peer = endpoint->wait.peer, score = endpoint->wait.kind == TG_SEND ? MAY_BE_BUFFERED : INCOMPLETE;
    if (peer == TG_NONE || !snapshot->states[peer] || TG_MAX(peer, endpoint->rank) >= TG_LIVE_PEERS)
        return score;
    uint32_t sequence = (uint32_t)endpoint->wait.sequence;
    struct tg_traffic own = endpoint->wait.sequence == TG_NONE
                                ? mpi_traffic(snapshot->states[endpoint->rank], peer)
                                : (struct tg_traffic){sequence, sequence};
    struct tg_traffic other = mpi_traffic(snapshot->states[peer], endpoint->rank);
    bool is_unmatched = endpoint->wait.kind == TG_SEND ? is_ahead(own.sent, other.received)
                                                       : is_ahead(own.received, other.sent);
    return is_unmatched ? score : SEEMS_COMPLETE;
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

/* Adds an endpoint, and keeps only those of the thread that have the highest score. */
static void add_if_as_certain(struct search *search, struct tg_waiting_endpoint endpoint, int score)
{
    if (score > search->best)
        search->found.count = search->first_of_thread;
    if (score == SEEMS_COMPLETE)
        endpoint.is_uncertain = true;
    if (tg_operation_pattern(endpoint.wait.kind) == TG_PATTERN_MESSAGE)
        endpoint.wait.sequence = TG_NONE;
    if (score >= search->best)
        TG_APPEND(search->found, endpoint);
    search->best = TG_MAX(search->best, score);
}

/* A thread that shows TG_LIVE_WAITS operations may wait for more. So every receive of the rank that has no
 * send yet is a candidate too. */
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
    search->best = SEEMS_COMPLETE;
    for (uint32_t i = 0; i < thread->wait_count; i++) {
        endpoint.wait = state->waits.items[thread->first_wait + i];
        endpoint.wait.peer = endpoint.wait.peer >= 0 && endpoint.wait.peer < search->snapshot->world_size
                                 ? endpoint.wait.peer
                                 : TG_NONE;
        endpoint.communicator = communicator_of(search, state, endpoint.wait.communicator);
        add_if_as_certain(search, endpoint,
                          thread->wait_count > 1 ? certainty(search->snapshot, &endpoint) : INCOMPLETE);
    }
    if (thread->wait_count == TG_LIVE_WAITS && search->best < INCOMPLETE)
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
    int64_t fewest_entered = INT64_MAX, most_entered = 0;
    bool lacks_members = comm->unknown_members > 0;
    for (size_t i = 0; i < comm->members.count; i++) {
        const struct tg_live_comm *live = tg_live_comm_of_member(comm, comm->members.items[i]);
        if (search->snapshot->states[comm->members.items[i]])
            fewest_entered = TG_MIN(fewest_entered, live ? live->entered : 0);
        else
            lacks_members = true;
        most_entered = TG_MAX(most_entered, live ? live->entered : 0);
    }
    int64_t sequence = comm->mismatched_sequence != TG_NONE ? comm->mismatched_sequence : fewest_entered;
    /* If the known members are level, one without a state may still be behind. Where it stopped is
     * unknown, so the latest collective is named as a guess. */
    bool is_guess = sequence == most_entered && lacks_members;
    for (size_t i = 0; i < comm->states.count; i++) {
        const struct tg_member_state *member = &comm->states.items[i];
        uint16_t call = tg_collective_at(&member->state->live, is_guess ? sequence - 1 : sequence).call;
        if (member->state->live.entered > sequence || (is_guess && sequence > 0))
            add_nccl_endpoint(
                search, comm, member,
                (struct tg_live_wait){is_guess ? TG_NONE : sequence, TG_NONE, TG_NONE, 0, call, TG_BARRIER});
    }
}

static const struct tg_member_state *member_at(const struct tg_hung_comm *comm, int comm_rank)
{
    for (size_t i = 0; i < comm->states.count; i++) {
        /* Ranks in the communicator mostly rise with ranks in the job, so the search starts at the likely
         * index. */
        const struct tg_member_state *member =
            &comm->states.items[(i + (uint32_t)comm_rank) % comm->states.count];
        if (member->state->live.size > 0 && member->state->live.comm_rank == comm_rank)
            return member;
    }
    return NULL;
}

/* A member waits for a peer if it has issued more receives than the peer has sends, or the reverse. */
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
            if (theirs->channels[k].peer == live->comm_rank)
                other = theirs->channels[k].traffic;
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
