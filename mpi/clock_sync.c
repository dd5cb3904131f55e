#include "clock_sync.h"

#include "core/clock.h"
#include "core/model.h"

enum {
    FAN_OUT = 64, /* Errors add up along the tree, so it is shallow. */
    PINGS_IN_A_BURST = 25,
    MAX_BURSTS = 6,
    TAG = 1,
};

/* Once a round trip is this short, another burst is not worth its time. */
#define GOOD_ROUND_TRIP (2 * TG_MICROSECOND)

static int by_clock(const void *left, const void *right)
{
    const struct tg_clock_peer *a = left, *b = right;
    return a->clock != b->clock ? TG_COMPARE(a->clock, b->clock) : TG_COMPARE(a->rank, b->rank);
}

static int by_rank(const void *left, const void *right)
{
    return TG_COMPARE(((const struct tg_clock_peer *)left)->rank,
                      ((const struct tg_clock_peer *)right)->rank);
}

/* Keeps each clock's leader and every rank on our own clock, sorted by rank. Returns their count. */
static size_t keep_leaders_and_own(struct tg_clock_peer *peers, size_t count, uint64_t own_clock)
{
    qsort(peers, count, sizeof *peers, by_clock);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (peers[i].clock == own_clock || peers[i].clock != peers[kept - 1].clock)
            peers[kept++] = peers[i];
    qsort(peers, kept, sizeof *peers, by_rank);
    return kept;
}

static void find_relatives(struct tg_clock_sync *sync, size_t count, struct tg_clock_peer self)
{
    struct tg_clock_peer *peers = sync->peers;
    size_t index = 0; /* It is the index of this clock's leader among the leaders. */
    while (peers[index].clock != self.clock)
        index++;
    sync->shares_parents_clock = peers[index].rank != self.rank;
    sync->parent = sync->shares_parents_clock ? (int)peers[index].rank
                   : index > 0                ? (int)peers[(index - 1) / FAN_OUT].rank
                                              : TG_NONE;
    size_t leaders = index + 1;
    for (size_t i = index + 1; i < count; i++) {
        bool follows = peers[i].clock == self.clock;
        if (!sync->shares_parents_clock && (follows || (leaders - 1) / FAN_OUT == index))
            peers[sync->child_count++] = peers[i];
        if (!follows)
            leaders++;
    }
    sync->all_share_a_clock = leaders == 1;
}

bool tg_clock_sync_plan(struct tg_clock_sync *sync)
{
    struct tg_clock_peer self = {tg_clock_identity(), sync->control->launch.rank};
    /* This call blocks, because Open MPI's non-blocking form makes every rank talk to every other. */
    if (tg_mpi.Allgather(&self, sizeof self, tg_mpi.byte, sync->peers, sizeof self, tg_mpi.byte,
                         sync->comm) != MPI_SUCCESS)
        return false;
    find_relatives(
        sync, keep_leaders_and_own(sync->peers, (size_t)sync->control->launch.world_size, self.clock), self);
    /* From here on a child's `clock` says only whether it is this rank's. */
    for (size_t i = 0; i < sync->child_count; i++)
        sync->peers[i].clock = sync->peers[i].clock == self.clock;
    return true;
}

static bool send_number(const struct tg_clock_sync *sync, int rank, int64_t number)
{
    return tg_mpi.Send(&number, sizeof number, tg_mpi.byte, rank, TAG, sync->comm) == MPI_SUCCESS;
}

/* Spins for up to `timeout`, and then sleeps between tests. */
static bool receive_number(const struct tg_clock_sync *sync, int rank, int64_t *number, int64_t timeout)
{
    MPI_Request request;
    if (tg_mpi.Irecv(number, sizeof *number, tg_mpi.byte, rank, TAG, sync->comm, &request) != MPI_SUCCESS)
        return false;
    int64_t deadline = 0;
    for (int spins = 1, done = 0;; spins++) {
        if (tg_mpi.Test(&request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS)
            return false;
        if (done)
            return true;
        if (spins % 16 != 0)
            continue;
        /* The peer may be waiting for this very core. */
        sched_yield();
        deadline = deadline ? deadline : tg_now() + timeout;
        if (tg_now() >= deadline)
            return tg_mpi_await(&request);
    }
}

/* Two unbound ranks that woke each other often share a core, and a round trip is then two context
 * switches. */
static void move_to_another_core(void)
{
    cpu_set_t allowed, others;
    int current = sched_getcpu();
    if (current < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    others = allowed;
    CPU_CLR(current, &others);
    if (CPU_COUNT(&others) > 0 && sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

/* The parent read its clock between our send and our receive, so half the round trip bounds the error. */
static bool ping_parent(const struct tg_clock_sync *sync, struct tg_clock_note *best)
{
    best->error = INT64_MAX;
    int64_t began = tg_now();
    for (int burst = 0; burst < MAX_BURSTS && best->error > GOOD_ROUND_TRIP / 2 + 2 * TG_STAMP_ERROR;
         burst++) {
        if (burst > 0)
            move_to_another_core();
        for (int ping = 0; ping < PINGS_IN_A_BURST; ping++) {
            int64_t sent = tg_now(), parents_time;
            if (!send_number(sync, sync->parent, true) ||
                !receive_number(sync, sync->parent, &parents_time, 2 * TG_MILLISECOND))
                return false;
            int64_t received = tg_now(), half = (received - sent) / 2;
            int64_t error = half + 2 + 2 * TG_STAMP_ERROR;
            if (error < best->error)
                *best = (struct tg_clock_note){best->rank, best->reference, sent + half,
                                               sent + half - parents_time, error};
            /* On a crowded node, every ping costs a time slice. */
            if (ping >= 3 && received - began > 50 * TG_MILLISECOND)
                return send_number(sync, sync->parent, false);
        }
    }
    return send_number(sync, sync->parent, false);
}

static bool answer_child(const struct tg_clock_sync *sync, int child)
{
    for (;;) {
        int64_t wants_time;
        if (!receive_number(sync, child, &wants_time, 3 * TG_MILLISECOND))
            return false;
        if (!wants_time)
            return true;
        if (!send_number(sync, child, tg_now()))
            return false;
    }
}

static bool follow_parent(struct tg_clock_sync *sync)
{
    struct tg_control *control = sync->control;
    struct tg_clock_note sample = {sync->control->launch.rank, sync->parent, tg_now(), 0, 0};
    int64_t parent_ahead = 0;
    if (!sync->all_share_a_clock && !receive_number(sync, sync->parent, &parent_ahead, 0))
        return false;
    if (!sync->shares_parents_clock && !ping_parent(sync, &sample))
        return false;
    control->gather.ahead_of_root = parent_ahead + sample.offset;
    if (!sync->shares_parents_clock || control->gather.clock_count == 0) {
        control->gather.clocks[control->gather.clock_count % TG_CLOCK_HISTORY] = sample;
        control->gather.clock_count++;
    }
    return true;
}

/* Events before the first sample are aligned by the drift between samples, so those must be far enough
 * apart. */
static void await_enough_time(const struct tg_clock_sync *sync)
{
    int64_t until = sync->first_at + TG_MIN((sync->first_at - sync->control->setup.started) / 2, TG_SECOND);
    for (int64_t now; (now = tg_now()) < until;)
        tg_sleep(until - now);
}

bool tg_clock_sync_measure(struct tg_clock_sync *sync, bool is_last)
{
    if (sync->parent != TG_NONE && !follow_parent(sync))
        return false;
    if (sync->all_share_a_clock)
        return true;
    if (sync->parent == TG_NONE && is_last)
        await_enough_time(sync);
    for (size_t i = 0; i < sync->child_count; i++) {
        int child = (int)sync->peers[i].rank;
        if (!send_number(sync, child, sync->control->gather.ahead_of_root) ||
            (!sync->peers[i].clock && !answer_child(sync, child)))
            return false;
    }
    sync->first_at = sync->first_at ? sync->first_at : tg_now();
    /* A rank that went back to work would take the core from those still being measured. */
    MPI_Request request;
    return tg_mpi.Ibarrier(sync->comm, &request) == MPI_SUCCESS && tg_mpi_await(&request);
}
