#include "gather.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "clock_sync.h"
#include "core/array.h"
#include "core/clock.h"
#include "core/log.h"
#include "gather_plan.h"
#include "runtime/control/helpers.h"
#include "runtime/control/rendezvous.h"

#define IDLE_PAUSE (50 * TG_MILLISECOND)
#define MONITORED_PAUSE (250 * TG_MILLISECOND)
#define POLL_PAUSE (250 * TG_MICROSECOND)
#define SHORTEST_START_TIMEOUT (5 * TG_SECOND)

enum stage {
    RESTING,
    REPORTING,
    DECIDING,
    TRANSFERRING,
    OVER,
};

/* One step of the climb: from a gather group to its head, or from the heads to rank 0. */
struct level {
    MPI_Comm comm;
    int first, ranks_each, size; /* Each member stands for `ranks_each` ranks, from `first` on. */
    int *counts, *offsets;       /* The head passes these to MPI_Igatherv. */
    bool is_head;
};

struct tg_gather {
    struct tg_control *control;
    MPI_Comm comm;
    MPI_Comm arrivals; /* Ranks enter its barrier at any point of a round, so it cannot be `comm`. */
    int rank, size;
    struct tg_clock_sync clocks;
    struct tg_helper_watch watch;
    bool may_block, ending, deferred;

    struct level levels[2];
    int level_count;           /* This rank is a member of this many levels. */
    struct tg_report *reports; /* A head holds its own report, and then those of the ranks below it. */

    enum stage stage;
    int level;
    MPI_Request request;
    int64_t rest_until;
    struct tg_report report;
    struct tg_decision decision;
    char *buffer;
    int held; /* This many bytes are in the buffer. */
    /* These are offsets in the outbox. The last two lie at the ends of packets. */
    uint64_t sent, sent_whole, watermark;

    /* Only rank 0 uses these. */
    struct tg_gather_plan plan;
    bool inbox_failed;
};

static void release(struct tg_gather *gather)
{
    free(gather->clocks.peers);
    free(gather->buffer);
    free(gather->reports);
    for (size_t i = 0; i < TG_COUNT(gather->levels); i++)
        free(gather->levels[i].counts);
    free(gather);
}

static bool plan_levels(struct tg_gather *gather)
{
    int size = tg_gather_group_size(gather->size), groups = (gather->size + size - 1) / size;
    int first = gather->rank / size * size;
    struct level *levels = gather->levels;
    levels[0] = (struct level){.first = first, .ranks_each = 1, .size = TG_MIN(size, gather->size - first)};
    levels[1] = (struct level){.first = 0, .ranks_each = size, .size = groups};
    gather->level_count = groups > 1 && gather->rank == first ? 2 : 1;
    gather->reports =
        calloc((size_t)size * (size_t)(gather->rank == 0 ? groups : 1), sizeof *gather->reports);
    for (int i = 0; i < gather->level_count; i++) {
        levels[i].is_head = gather->rank == levels[i].first;
        if (!(levels[i].counts = calloc(2 * (size_t)levels[i].size, sizeof(int))))
            return false;
        levels[i].offsets = levels[i].counts + levels[i].size;
    }
    return gather->reports != NULL;
}

static bool connect_levels(struct tg_gather *gather)
{
    struct level *levels = gather->levels;
    levels[0].comm = gather->comm;
    return levels[1].size == 1 ||
           (tg_mpi.Comm_split(gather->comm, levels[0].first, 0, &levels[0].comm) == MPI_SUCCESS &&
            tg_mpi.Comm_split(gather->comm, levels[0].is_head ? 0 : MPI_UNDEFINED, 0, &levels[1].comm) ==
                MPI_SUCCESS);
}

static struct tg_gather *allocate(struct tg_control *control)
{
    struct tg_gather *gather = calloc(1, sizeof *gather);
    if (!gather)
        return NULL;
    gather->control = gather->clocks.control = control;
    gather->rank = control->launch.rank;
    gather->size = gather->plan.size = control->launch.world_size;
    gather->clocks.peers = calloc((size_t)gather->size, sizeof *gather->clocks.peers);
    gather->buffer = malloc(TG_LARGEST_ROUND);
    if (gather->clocks.peers && gather->buffer && plan_levels(gather))
        return gather;
    release(gather);
    return NULL;
}

struct agreement {
    int cannot_start, defers, is_proxy, is_program;
};

/* Returns each field set if any rank has it set. The ranks must agree, since one that gave up alone would
 * leave the others waiting. */
static struct agreement agree(MPI_Comm comm, struct agreement own)
{
    struct agreement any;
    MPI_Request request;
    bool agreed = tg_mpi.Iallreduce(&own, &any, sizeof own / sizeof(int), tg_mpi.integer, tg_mpi.maximum,
                                    comm, &request) == MPI_SUCCESS &&
                  tg_mpi_await(&request);
    return agreed ? any : (struct agreement){.cannot_start = true};
}

/* Ranks that are not traced never come. The barrier is left pending then, since MPI cannot cancel one. */
static bool all_ranks_come(const struct tg_control *control, bool may_give_up)
{
    MPI_Request request;
    if (tg_mpi.Ibarrier(tg_mpi.comm_world, &request) != MPI_SUCCESS)
        return false;
    if (!may_give_up || control->states.rendezvous != TG_RENDEZVOUS_ASSUMED)
        return tg_mpi_await(&request);
    struct tg_stall stall = {0};
    for (int done = 0; tg_mpi.Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;
         tg_sleep(POLL_PAUSE))
        if (tg_stalled_for(&stall, 0) > TG_MAX(control->settings.timeout, SHORTEST_START_TIMEOUT))
            return tg_fail(
                "the ranks of other nodes did not join the gather within --timeout; start every rank "
                "with 'tracegather run', and choose with --ranks");
    return true;
}

/* The relay has delivered the start of the outbox. The state is set first, because the agent discards what it
 * relays only while no gather runs. */
static void begin_sending(struct tg_gather *gather)
{
    tg_states_start_gather(&gather->control->states);
    gather->sent = gather->sent_whole = gather->watermark = gather->control->agent.outbox_relayed;
    tg_control_wake_agent(gather->control);
}

struct tg_gather *tg_gather_start(struct tg_control *control, bool may_block, bool follows_init)
{
    MPI_Comm comm;
    int rank;
    if (!all_ranks_come(control, follows_init) || tg_mpi.Comm_dup(tg_mpi.comm_world, &comm) != MPI_SUCCESS)
        return NULL;
    tg_mpi.Comm_set_errhandler(comm, tg_mpi.errors_return);
    tg_mpi.Comm_rank(comm, &rank);

    struct tg_gather *gather = allocate(control);
    struct agreement own = {.cannot_start = !gather || rank != control->launch.rank,
                            .defers = control->settings.defer != 0,
                            .is_proxy = may_block,
                            .is_program = !may_block};
    struct agreement any = agree(comm, own);
    /* Elsewhere the agent does this, and keeps the rank away from a slow file system. */
    if (!tg_has_folder(control))
        tg_rendezvous_leave(control);
    if (any.is_proxy && any.is_program && may_block) {
        tg_log("the program did not call MPI_Init on this rank, though it did on others");
        control->gather.proxy_left = true;
        _exit(TG_FAILED); /* Without MPI_Finalize, the launcher ends the job as it would untraced. */
    }
    if (gather && !any.cannot_start && !(any.is_proxy && any.is_program)) {
        gather->comm = gather->clocks.comm = comm;
        gather->may_block = may_block;
        gather->deferred = any.defers;
        gather->stage = gather->deferred ? OVER : RESTING;
        if (tg_mpi.Comm_dup(comm, &gather->arrivals) == MPI_SUCCESS && connect_levels(gather) &&
            tg_clock_sync_plan(&gather->clocks) && tg_clock_sync_measure(&gather->clocks, false)) {
            gather->plan.last_measured_at = tg_now();
            if (!gather->deferred)
                begin_sending(gather);
            return gather;
        }
    }
    if (rank == 0)
        tg_log("the gather could not start, so each rank leaves its packets beside the trace");
    if (gather)
        release(gather);
    return NULL;
}

void tg_gather_allow_blocking(struct tg_gather *gather)
{
    gather->may_block = true;
}

static void stop(struct tg_gather *gather, enum tg_gather_state state)
{
    gather->stage = OVER;
    tg_states_end_gather(&gather->control->states, state);
}

static void check(struct tg_gather *gather, bool succeeded)
{
    if (succeeded)
        return;
    tg_log("an MPI call of the gather failed; this rank keeps its events until the job ends");
    stop(gather, TG_GATHER_ABANDONED);
}

static void pass_reports_up(struct tg_gather *gather, int index)
{
    const struct level *level = &gather->levels[index];
    int size = level->ranks_each * (int)sizeof *gather->reports;
    gather->stage = REPORTING;
    gather->level = index;
    check(gather,
          tg_mpi.Igather(level->is_head ? MPI_IN_PLACE : gather->reports, size, tg_mpi.byte, gather->reports,
                         size, tg_mpi.byte, 0, level->comm, &gather->request) == MPI_SUCCESS);
}

static void send_report(struct tg_gather *gather)
{
    struct tg_control *control = gather->control;
    bool flushing = tg_is_flushing(control);
    if (!flushing && !gather->ending)
        gather->watch.stall.length = 0; /* A slow agent holds nobody up yet. */
    bool has_agent = tg_agent_is_working(control, &gather->watch);
    if (!has_agent)
        tg_agent_report_loss(control);
    bool was_sealed = gather->report.sealed;
    uint64_t sealed_size = gather->report.pending;
    /* The flags are read before the size, so that the size covers what they promise. */
    gather->report = (struct tg_report){
        .flushed = has_agent ? control->agent.flush_packed : control->program.flush_requested,
        .flushing = flushing,
        .recording = control->windows.window_step != 0,
        .may_block = gather->may_block,
        .ending = gather->ending,
        .sealed = control->agent.sealed || (!has_agent && gather->ending),
    };
    /* Packets that come after the seal are not gathered. The agent leaves them as a part. */
    gather->report.pending = was_sealed ? sealed_size : control->agent.outbox_size - gather->sent;
    gather->reports[0] = gather->report;
    pass_reports_up(gather, 0);
}

static enum tg_writer_failure failure_of_writer(const struct tg_gather *gather)
{
    if (gather->control->states.writer == TG_WRITER_FAILED)
        return gather->control->shared.failed ? TG_TRACE_NOT_CREATED : TG_TRACE_UNWRITABLE;
    return gather->inbox_failed || gather->watch.gone ? TG_WRITER_UNREACHABLE : TG_NO_FAILURE;
}

static void decide(struct tg_gather *gather)
{
    struct tg_control *control = gather->control;
    struct tg_writer_view writer = {
        .received = control->gather.inbox_size,
        .committed = control->agent.inbox_committed,
        .closed = control->states.writer == TG_WRITER_CLOSED && gather->plan.wants_close,
        .failure = failure_of_writer(gather),
    };
    gather->decision = tg_gather_decide(&gather->plan, gather->reports, writer, tg_now());
    if (gather->plan.wants_close && !atomic_exchange(&control->gather.close_requested, true))
        tg_control_wake_agent(gather->control);
}

static void send_decision(struct tg_gather *gather)
{
    if (gather->rank == 0)
        decide(gather);
    gather->stage = DECIDING;
    check(gather, tg_mpi.Ibcast(&gather->decision, sizeof gather->decision, tg_mpi.byte, 0, gather->comm,
                                &gather->request) == MPI_SUCCESS);
}

static void read_outbox(struct tg_gather *gather, char *data, uint64_t size)
{
    int file = tg_control_open_file(gather->control, TG_FILE_OUTBOX, O_RDONLY);
    /* If the outbox cannot be read, zeros are sent. Rank 0 sees the damage and ends the gather. */
    if (file < 0 || !tg_read_at(file, data, size, gather->sent))
        memset(data, 0, size);
    if (file >= 0)
        close(file);
}

/* Fills the level's counts and offsets. Returns how many bytes its head will hold. */
static int lay_out_bytes(const struct tg_gather *gather, const struct level *level)
{
    const struct tg_decision *decision = &gather->decision;
    int end = TG_MIN(decision->first + decision->senders, level->first + level->ranks_each * level->size),
        total = 0;
    memset(level->counts, 0, (size_t)level->size * sizeof *level->counts);
    for (int rank = TG_MAX(decision->first, level->first); rank < end; rank++)
        level->counts[(rank - level->first) / level->ranks_each] +=
            (int)tg_decision_bytes(decision, rank, gather->reports[rank - level->first].pending);
    for (int i = 0; i < level->size; total += level->counts[i++])
        level->offsets[i] = total;
    return total;
}

static void pass_bytes_up(struct tg_gather *gather, int index)
{
    const struct level *level = &gather->levels[index];
    gather->stage = TRANSFERRING;
    gather->level = index;
    gather->held = level->is_head ? lay_out_bytes(gather, level) : gather->held;
    /* A gather group with no sender makes no call. Its null request is complete at once. */
    gather->request = tg_mpi.request_null;
    if (gather->decision.first >= level->first + level->ranks_each * level->size ||
        gather->decision.first + gather->decision.senders <= level->first)
        return;
    check(gather, tg_mpi.Igatherv(level->is_head ? MPI_IN_PLACE : gather->buffer, gather->held, tg_mpi.byte,
                                  gather->buffer, level->counts, level->offsets, tg_mpi.byte, 0, level->comm,
                                  &gather->request) == MPI_SUCCESS);
}

static void send_bytes(struct tg_gather *gather)
{
    uint64_t size = tg_decision_bytes(&gather->decision, gather->rank, gather->report.pending);
    if (size > 0)
        read_outbox(gather, gather->buffer, size);
    gather->held = (int)size;
    gather->sent += size;
    gather->report.pending -= size;
    if (gather->report.pending == 0)
        gather->sent_whole = gather->sent;
    pass_bytes_up(gather, 0);
}

static void write_inbox(struct tg_gather *gather)
{
    struct tg_control *control = gather->control;
    uint64_t size = control->gather.inbox_size, arriving = (uint64_t)gather->held;
    int file = tg_control_open_file(control, TG_FILE_INBOX, O_WRONLY | O_CREAT);
    if (file >= 0 && tg_file_size_allowed(size + arriving) &&
        tg_write_at(file, gather->buffer, arriving, size)) {
        control->gather.inbox_size = size + arriving;
        tg_control_wake_agent(control);
    } else {
        gather->inbox_failed = true;
        tg_log("cannot write in %s: %s; the ranks keep their events until the job ends",
               control->setup.folder.text, strerror(errno));
    }
    if (file >= 0)
        close(file);
}

static void end_round(struct tg_gather *gather)
{
    const struct tg_decision *decision = &gather->decision;
    struct tg_control *control = gather->control;
    if (gather->rank == 0 && decision->senders > 0)
        write_inbox(gather);
    control->gather.bytes_moved += decision->senders > 0 ? decision->last_bytes : 0;
    if (decision->watermark_committed || decision->done)
        control->gather.outbox_committed = decision->done ? gather->sent : gather->watermark;
    if (decision->watermark)
        gather->watermark = gather->sent_whole;
    control->gather.flush_committed =
        TG_MAX(control->gather.flush_committed, TG_MIN(decision->flush_committed, gather->report.flushed));

    gather->stage = RESTING;
    gather->rest_until =
        decision->busy ? 0 : tg_now() + (tg_is_monitored(control) ? MONITORED_PAUSE : IDLE_PAUSE);
    if (decision->measure_clocks || decision->seal)
        check(gather, tg_clock_sync_measure(&gather->clocks, decision->seal));
    if (decision->seal) {
        control->gather.seal_requested = true;
        tg_control_wake_agent(gather->control);
    }
    if (decision->failure == TG_TRACE_NOT_CREATED)
        tg_control_fail(gather->control);
    if (decision->failure)
        stop(gather, decision->failure == TG_WRITER_UNREACHABLE ? TG_GATHER_ABANDONED : TG_GATHER_FAILED);
    else if (decision->done)
        stop(gather, TG_GATHER_DONE);
}

int64_t tg_gather_poll(struct tg_gather *gather)
{
    if (gather->stage == RESTING) {
        bool urgent = gather->ending || tg_is_flushing(gather->control);
        if (!urgent && tg_now() < gather->rest_until)
            return gather->rest_until;
        send_report(gather);
    }
    while (gather->stage != RESTING && gather->stage != OVER) {
        int done = 0;
        check(gather, tg_mpi.Test(&gather->request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS);
        if (!done || gather->stage == OVER)
            break;
        bool climbs = gather->level + 1 < gather->level_count;
        if (gather->stage == REPORTING && climbs)
            pass_reports_up(gather, gather->level + 1);
        else if (gather->stage == REPORTING)
            send_decision(gather);
        else if (gather->stage == TRANSFERRING && climbs)
            pass_bytes_up(gather, gather->level + 1);
        else if (gather->stage == DECIDING && gather->decision.senders > 0)
            send_bytes(gather);
        else
            end_round(gather);
    }
    return gather->stage == OVER ? INT64_MAX : tg_now() + POLL_PAUSE;
}

void tg_gather_await_all_ranks(struct tg_gather *gather)
{
    MPI_Request request;
    if (tg_mpi.Ibarrier(gather->arrivals, &request) != MPI_SUCCESS)
        return;
    for (int done = 0; tg_mpi.Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;) {
        tg_gather_poll(gather);
        tg_sleep(gather->stage == TRANSFERRING ? 10 * TG_MICROSECOND : POLL_PAUSE);
    }
}

/* MPICH 4.0 hangs in MPI_Finalize over UCX if one rank still makes progress when another begins to
 * disconnect. So all ranks stop together, and then stay out of MPI for a moment. */
static void let_mpi_come_to_rest(const struct tg_gather *gather)
{
    MPI_Request request;
    if (TG_ABI == TG_ABI_MPICH && tg_mpi.Ibarrier(gather->arrivals, &request) == MPI_SUCCESS &&
        tg_mpi_await(&request))
        tg_sleep(IDLE_PAUSE);
}

void tg_gather_finish(struct tg_gather *gather)
{
    gather->ending = true;
    if (gather->deferred)
        tg_clock_sync_measure(&gather->clocks, true);
    while (tg_gather_poll(gather) != INT64_MAX) {
        /* Large messages move only while both ends keep testing. */
        bool moving =
            gather->stage == TRANSFERRING || (gather->stage == RESTING && gather->decision.senders > 0);
        tg_sleep(moving ? 10 * TG_MICROSECOND : POLL_PAUSE);
    }
    for (int i = 0; gather->levels[1].size > 1 && i < gather->level_count; i++)
        tg_mpi.Comm_free(&gather->levels[i].comm);
    let_mpi_come_to_rest(gather);
    tg_mpi.Comm_free(&gather->arrivals);
    tg_mpi.Comm_free(&gather->comm);
    release(gather);
}
