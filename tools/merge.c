/* `tracegather merge` turns the spool folders on this node into parts, and then adds all parts to the
 * trace. */
#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/recovery/clocks.h"
#include "agent/recovery/completeness.h"
#include "agent/recovery/manifest.h"
#include "agent/recovery/merge.h"
#include "agent/recovery/orphans.h"
#include "command.h"
#include "core/clock.h"
#include "runtime/control/helpers.h"
#include "work/progress.h"

static const struct tg_syntax syntax = {
    .introduction =
        "usage: [mpirun | srun] tracegather merge TRACE\n"
        "\n"
        "Adds what never reached rank 0, after a failure or with --defer: the packets that ranks left beside "
        "the\ntrace, and the spools that they left on this node. Launch it on every node of a job that was "
        "killed\noutright. It looks for spools where rank 0 had its own, in $TRACEGATHER_SPOOL_DIR and in "
        "$TMPDIR.\n"
        "It is safe to repeat or interrupt. ",
    .examples = "For example:\n"
                "\n"
                "  tracegather merge trace.h5\n"
                "  srun --ntasks-per-node=1 tracegather merge trace.h5\n",
};

/* This is how long to wait for agents that are still saving what their dead ranks left. */
#define TIMEOUT (30 * TG_SECOND)

/* A successor reads each folder in a process of its own, since a dying program may have damaged it in any
 * way. */
static bool recover(const struct tg_leftover *leftover, const char *trace)
{
    if (leftover->is_served)
        return tg_fail("an agent is still at work in %s", leftover->folder.text);
    struct tg_path agent = tg_path_installed(TG_HELPER_PREFIX TG_FILE_AGENT);
    struct tg_path id = tg_path_format("%" PRIx64, leftover->job);
    char *arguments[] = {agent.text, (char *)leftover->folder.text, TG_MODE_RECOVER, (char *)trace, id.text,
                         NULL};
    pid_t child;
    int status = 0, cause = posix_spawn(&child, agent.text, NULL, NULL, arguments, environ);
    if (cause)
        return tg_fail("cannot start %s: %s", agent.text, strerror(cause));
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (WIFSIGNALED(status))
        tg_log("the reading of %s ended by a signal: %s", leftover->folder.text, strsignal(WTERMSIG(status)));
    return status == 0;
}

/* The trace need not exist: if rank 0's agent died before it made one, its successor makes it. */
static struct tg_leftovers find_leftovers(const char *path)
{
    bool was_muted = tg_log_mute(true), exists = access(path, F_OK) == 0;
    struct tg_trace *trace = exists ? tg_trace_open(path) : NULL;
    tg_log_mute(was_muted);
    struct tg_leftovers found = trace || !exists ? tg_find_leftovers(path, trace) : (struct tg_leftovers){0};
    if (trace)
        tg_trace_close(trace);
    return found;
}

static bool is_any_served(const struct tg_leftovers *found)
{
    for (size_t i = 0; i < found->count; i++)
        if (found->items[i].is_served)
            return true;
    return false;
}

static bool recover_this_node(const char *path)
{
    struct tg_leftovers found = find_leftovers(path);
    for (int64_t deadline = tg_now() + TIMEOUT; is_any_served(&found) && tg_now() < deadline;) {
        tg_sleep(20 * TG_MILLISECOND);
        free(found.items);
        found = find_leftovers(path);
    }
    bool recovered = true;
    for (const struct tg_leftover *next = found.items; next < found.items + found.count; next++)
        if (!recover(next, path))
            recovered = false;
    free(found.items);
    return recovered;
}

/* Under a launcher, what is missing may be about to come from another node. */
static void print_outcome(const struct tg_trace *trace, int64_t added, bool is_launched)
{
    TG_ARRAY(int) missing = {0};
    for (int rank = 0; rank < trace->world_size && !trace->all_ranks_ended; rank++)
        if (!trace->ranks[rank].ended)
            TG_APPEND(missing, rank);
    char list[80];
    printf("added %" PRId64 " events", added);
    struct tg_completeness completeness = tg_check_completeness(trace);
    if (completeness.is_complete)
        fputs("; the trace is complete", stdout);
    else if (completeness.has_spools && !is_launched)
        fputs("; this node still holds spools", stdout);
    else if (missing.count && !is_launched)
        printf("; the trace still lacks the end of ranks %s. If they ran on other nodes, merge there too",
               tg_list_format(list, sizeof list, missing.items, missing.count));
    putchar('\n');
    free(missing.items);
}

static bool merge_parts(const char *path, bool is_launched)
{
    _Atomic uint64_t heartbeat = 0;
    struct tg_merge merge = {.is_one_of_many = is_launched,
                             .timeout = is_launched ? TIMEOUT : 0,
                             .bound_clocks = tg_bound_clocks,
                             .heartbeat = &heartbeat};
    struct tg_trace *trace = NULL;
    merge.opened = &trace;
    if (!tg_merge_parts(path, &merge) || !trace)
        return false;
    tg_progress_end();
    print_outcome(trace, merge.added_events, is_launched);
    tg_trace_close(trace);
    return true;
}

int tg_command_merge(int argc, char **argv)
{
    struct tg_arguments arguments = tg_read_arguments(argc, argv, &syntax);
    bool is_launched = tg_launch_detect().world_size > 1, succeeded = recover_this_node(arguments.trace);
    for (struct tg_path made; tg_orphans_adopt(arguments.trace, &made);) {
        if (strcmp(made.text, arguments.trace) == 0)
            continue;
        tg_log("ranks of another run named %s too; their events go to %s", arguments.trace, made.text);
        if (!merge_parts(made.text, is_launched))
            succeeded = false;
    }
    return merge_parts(arguments.trace, is_launched) && succeeded ? tg_finish_output() : TG_FAILED;
}
