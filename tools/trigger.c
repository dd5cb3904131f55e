/* `tracegather trigger` asks every rank's watchdog for its step, chooses steps that no rank will have begun,
 * and then requests a window of those. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "command.h"
#include "core/clock.h"
#include "report/hang/words.h"
#include "runtime/control/control.h"

static const struct tg_syntax syntax = {
    .introduction = "usage: tracegather trigger TRACE [--steps N | --seconds S]\n"
                    "\n"
                    "Opens one window in the running job, with the same steps on every rank. The job must "
                    "have been started with\n"
                    "--capture trigger or monitor, or with a schedule. Without an option, its --active or "
                    "--window-seconds applies.\n",
    .options = {TG_OPTION("steps", "N", tg_type_positive, step_count, "a window of N steps"),
                TG_OPTION("seconds", "S", tg_type_seconds, length,
                          "a window of about S seconds: in a program with steps, as many as take that long")},
    .examples = "For example:\n"
                "\n"
                "  tracegather trigger trace.h5 --steps 5\n",
};

/* A request may take this long to reach every rank, beyond the interval at which they look for one. */
#define DELIVERY_TIME (300 * TG_MILLISECOND)

/* What the ranks' answers say of the whole job. */
struct progress {
    struct tg_state_head any;
    bool has_steps;
    int64_t first_free_step; /* No rank will have begun it when the request arrives. */
    int64_t step_length;     /* It is 0 if it is unknown. */
};

static struct progress progress_of(const struct tg_snapshot *snapshot)
{
    struct progress progress = {0};
    int64_t delay = DELIVERY_TIME + 2 * tg_exchange_interval(snapshot->world_size) + snapshot->asked_for;
    for (int rank = 0; rank < snapshot->world_size; rank++) {
        if (!snapshot->answered[rank])
            continue;
        const struct tg_state_head *head = &snapshot->states[rank]->head;
        int64_t pace = head->step_length ? TG_MAX(head->step_length, head->silent_for) : INT64_MAX;
        /* One step is added for the GPU's warm-up. */
        int64_t first = (head->step == TG_NONE ? head->first_step : head->step + 1) + delay / pace + 1;
        progress.first_free_step = TG_MAX(progress.first_free_step, TG_MAX(first, head->end_of_requests + 1));
        progress.step_length = TG_MAX(progress.step_length, head->step_length);
        progress.has_steps |= head->has_step_range || head->step != TG_NONE;
        progress.any = *head;
    }
    return progress;
}

static struct tg_capture_plan capture_of(const struct progress *progress)
{
    return tg_capture_decide((struct tg_capture_facts){.capture = (enum tg_capture)progress->any.capture});
}

static struct tg_watch_request plan(const struct progress *progress, const struct tg_arguments *arguments)
{
    bool times_windows = capture_of(progress).follows_trigger || progress->any.capture == TG_CAPTURE_MONITOR;
    if (!arguments->step_count && !progress->has_steps && times_windows)
        return (struct tg_watch_request){.length = arguments->length ? arguments->length
                                                                     : progress->any.window_length};
    int64_t count = arguments->step_count ? arguments->step_count : progress->any.active;
    if (arguments->length && progress->step_length)
        count = (arguments->length + progress->step_length - 1) / progress->step_length;
    else if (arguments->length)
        tg_log("the length of a step is not known yet, so the window has that of --active");
    if (!progress->has_steps)
        tg_log("the program has begun no step yet; the window opens only if it does");
    count = TG_MIN(count, TG_STEP_LIMIT);
    return (struct tg_watch_request){.steps = {progress->first_free_step, progress->first_free_step + count}};
}

static bool ask(struct tg_snapshot *snapshot, const char *name, struct tg_watch_request request,
                const char *trace)
{
    if (snapshot->may_run && !tg_snapshot_ask(snapshot, name, request))
        return tg_fail("cannot ask the job, for lack of access to %s: %s", snapshot->path.text,
                       strerror(errno));
    return snapshot->answer_count > 0 ||
           tg_fail("the job of %s %s", trace,
                   snapshot->may_run ? "does not answer; is it running?" : "has ended");
}

static bool opens_window(const struct tg_state_head *head)
{
    return head->job == TG_JOB_RUNNING && !head->has_failed && head->granted.end != 0;
}

static bool report(const struct tg_snapshot *snapshot, struct tg_watch_request request)
{
    struct tg_rank_list late = {0}, absent = {0};
    for (int rank = 0; rank < snapshot->world_size; rank++) {
        const struct tg_state_head *head = snapshot->answered[rank] ? &snapshot->states[rank]->head : NULL;
        if (!head || !opens_window(head))
            TG_APPEND(absent, rank);
        else if (head->granted.first != request.steps.first)
            TG_APPEND(late, rank);
    }
    bool any = absent.count < (size_t)snapshot->world_size;
    if (any && request.length)
        printf("recording %s\n", tg_duration(request.length).text);
    else if (any)
        printf("recording steps %" PRId64 "-%" PRId64 "\n", request.steps.first, request.steps.end - 1);
    if (late.count > 0)
        tg_log("the first of those steps had begun on %s, where the window opens late",
               tg_ranks_text(&late).text);
    if (absent.count > 0)
        tg_log("no window opens on %s: not answering, no longer traced, or busy with earlier triggers",
               tg_ranks_text(&absent).text);
    free(late.items);
    free(absent.items);
    return any;
}

static bool trigger(struct tg_snapshot *snapshot, const struct tg_arguments *arguments)
{
    if (!ask(snapshot, TG_QUESTION, (struct tg_watch_request){0}, arguments->trace))
        return false;
    struct progress progress = progress_of(snapshot);
    if (progress.any.capture == TG_CAPTURE_WHOLE_RUN)
        return tg_fail(
            "the job records its whole run already; --capture trigger would make it wait for this");
    if (capture_of(&progress).api_opens_windows)
        return tg_fail(
            "the program opens its own windows; --capture trigger would leave that to this command");
    struct tg_watch_request request = plan(&progress, arguments);
    return ask(snapshot, TG_WINDOW_REQUEST, request, arguments->trace) && report(snapshot, request);
}

int tg_command_trigger(int argc, char **argv)
{
    struct tg_arguments arguments = tg_read_arguments(argc, argv, &syntax);
    if (arguments.step_count && arguments.length) {
        tg_log("--steps cannot be combined with --seconds");
        tg_exit_with_usage(&syntax);
    }
    struct tg_snapshot snapshot;
    if (!tg_snapshot_open(&snapshot, arguments.trace))
        return TG_FAILED;
    bool triggered = trigger(&snapshot, &arguments);
    tg_snapshot_close(&snapshot);
    return triggered ? tg_finish_output() : TG_FAILED;
}
