#include "analysis/hang/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "analysis/hang/state_file.h"
#include "core/clock.h"
#include "store/lock.h"
#include "store/trace.h"

/* The asker waits this long for the next answer, beyond the interval at which ranks look for requests. */
#define TIMEOUT_IF_RUNNING (5 * TG_SECOND)
#define TIMEOUT_OTHERWISE TG_SECOND
/* An agent may have to read the symbols of large libraries from a slow file system. */
#define TIMEOUT_OF_STACKS (20 * TG_SECOND)

bool tg_snapshot_open(struct tg_snapshot *snapshot, const char *trace)
{
    struct tg_trace *opened = tg_trace_open_latest(trace, 0);
    if (!opened)
        return false;
    uint64_t job = opened->header.job;
    int world_size = opened->world_size;
    bool seems_to_run = tg_job_is_writing(trace);
    bool may_run = seems_to_run || !(opened->all_ranks_ended || opened->imported);
    tg_trace_close(opened);
    *snapshot = (struct tg_snapshot){.path = tg_exchange_path(trace, job),
                                     .world_size = world_size,
                                     .may_run = may_run,
                                     .seems_to_run = seems_to_run,
                                     .states = tg_allocate((size_t)world_size, sizeof *snapshot->states),
                                     .answered = tg_allocate((size_t)world_size, sizeof *snapshot->answered)};
    /* A later job may have renamed the trace to TRACE.N. The exchange folder then still has the old name. */
    const char *dot = strrchr(trace, '.');
    int64_t number;
    if (dot && tg_parse_number(dot + 1, INT_MAX, &number) && access(snapshot->path.text, F_OK) != 0) {
        struct tg_path earlier =
            tg_exchange_path(tg_path_format("%.*s", (int)(dot - trace), trace).text, job);
        if (access(earlier.text, F_OK) == 0)
            snapshot->path = earlier;
    }
    return true;
}

void tg_snapshot_put(struct tg_snapshot *snapshot, int rank, struct tg_rank_state *state)
{
    if (snapshot->states[rank])
        tg_state_free(snapshot->states[rank]);
    free(snapshot->states[rank]);
    snapshot->states[rank] = state;
}

void tg_snapshot_close(struct tg_snapshot *snapshot)
{
    for (int rank = 0; rank < snapshot->world_size; rank++)
        tg_snapshot_put(snapshot, rank, NULL);
    free(snapshot->states);
    free(snapshot->answered);
    tg_dumps_free(snapshot->dumps);
}

static bool owes_stacks(const struct tg_snapshot *snapshot, int rank)
{
    const struct tg_rank_state *state = snapshot->states[rank];
    return state && snapshot->answered[rank] && state->stacks_head.status == TG_STACKS_PENDING;
}

static int count_owed_stacks(const struct tg_snapshot *snapshot)
{
    int count = 0;
    for (int rank = 0; rank < snapshot->world_size; rank++)
        if (owes_stacks(snapshot, rank))
            count++;
    return count;
}

void tg_snapshot_read(struct tg_snapshot *snapshot)
{
    int folder = tg_exchange_open(snapshot->path.text, false);
    struct tg_bytes bytes = {0};
    snapshot->damaged_count = 0;
    for (int rank = 0; folder >= 0 && rank < snapshot->world_size; rank++) {
        if (snapshot->answered[rank] && !owes_stacks(snapshot, rank))
            continue;
        errno = 0;
        if (!tg_exchange_read(folder, tg_state_file(rank).text, TG_LARGEST_STATE, &bytes)) {
            /* A rank that ends well removes its state. The one that we hold would make it seem frozen. */
            if (errno == ENOENT && !snapshot->answered[rank])
                tg_snapshot_put(snapshot, rank, NULL);
            continue;
        }
        struct tg_rank_state state;
        bool is_whole = tg_state_decode(&bytes, snapshot->world_size, &state) && state.head.rank == rank;
        if (is_whole || !snapshot->answered[rank])
            tg_snapshot_put(snapshot, rank, NULL);
        if (is_whole) {
            snapshot->states[rank] = memcpy(tg_allocate(1, sizeof state), &state, sizeof state);
        } else {
            tg_state_free(&state);
            snapshot->damaged_count++;
        }
    }
    free(bytes.items);
    if (folder >= 0)
        close(folder);
}

/* Writes the request unless it is there. The asker repeats this, because a rank that ends normally removes
 * the requests and the folder. */
static bool post(const struct tg_snapshot *snapshot, const char *name, const struct tg_watch_request *request)
{
    int folder = tg_exchange_open(snapshot->path.text, true);
    if (folder < 0)
        return errno == ENOENT && access(tg_path_folder(snapshot->path.text).text, F_OK) == 0;
    bool posted = tg_exchange_request(folder, name).id >= request->id ||
                  tg_exchange_write(folder, name, request, sizeof *request) || errno == ENOENT;
    int cause = errno;
    close(folder);
    errno = cause;
    return posted;
}

static bool take_answers(struct tg_snapshot *snapshot, bool wants_window, int64_t id)
{
    int before = snapshot->answer_count;
    tg_snapshot_read(snapshot);
    for (int rank = 0; rank < snapshot->world_size; rank++) {
        const struct tg_rank_state *state = snapshot->states[rank];
        if (state && !snapshot->answered[rank] &&
            (wants_window ? state->head.window_request == id : state->head.question >= id)) {
            snapshot->answered[rank] = true;
            snapshot->answer_count++;
        }
    }
    return snapshot->answer_count > before;
}

static void await_stacks(struct tg_snapshot *snapshot, int64_t interval)
{
    int owed = count_owed_stacks(snapshot);
    for (int64_t heard_at = tg_now(); owed > 0 && tg_now() - heard_at < TIMEOUT_OF_STACKS;) {
        int before = owed;
        tg_sleep(interval / 5);
        tg_snapshot_read(snapshot);
        owed = count_owed_stacks(snapshot);
        if (owed < before)
            heard_at = tg_now();
    }
}

bool tg_snapshot_ask(struct tg_snapshot *snapshot, const char *name, struct tg_watch_request request)
{
    memset(snapshot->answered, 0, (size_t)snapshot->world_size * sizeof *snapshot->answered);
    snapshot->answer_count = 0;
    /* The id must exceed all that the ranks have answered, even if this node's clock is behind. */
    tg_snapshot_read(snapshot);
    request.id = tg_now() + tg_clock_to_wall();
    for (int rank = 0; rank < snapshot->world_size; rank++)
        if (snapshot->states[rank] && snapshot->states[rank]->head.question < INT64_MAX / 2)
            request.id = TG_MAX(request.id, snapshot->states[rank]->head.question + 1);

    int64_t interval = tg_exchange_interval(snapshot->world_size), start = tg_now();
    for (int64_t heard_at = start; snapshot->answer_count < snapshot->world_size; tg_sleep(interval / 5)) {
        if (!post(snapshot, name, &request))
            return false;
        if (take_answers(snapshot, strcmp(name, TG_WINDOW_REQUEST) == 0, request.id))
            heard_at = tg_now();
        bool runs = snapshot->seems_to_run || snapshot->answer_count > 0;
        if (tg_now() - heard_at > 2 * interval + (runs ? TIMEOUT_IF_RUNNING : TIMEOUT_OTHERWISE))
            break;
    }
    snapshot->asked_for = tg_now() - start;
    tg_exchange_remove(snapshot->path.text, name);
    await_stacks(snapshot, interval);
    return true;
}
