/* `tracegather stragglers`: prints the verdict on a trace or, with --follow, on each window as it arrives. */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "command.h"
#include "core/clock.h"
#include "report/report.h"
#include "store/lock.h"
#include "store/summaries.h"
#include "work/progress.h"

static const struct tg_syntax syntax = {
    .introduction =
        "usage: tracegather stragglers TRACE [--json] [--follow] [--ranks LIST] [--windows LIST] [--steps "
        "A:B]\n"
        "           [--time A:B] [--memory SIZE] [--threads N] [--comm-kernels PATTERNS]\n"
        "\n"
        "Names the ranks that others wait for, where they lose their time, and what a cure would gain.\n",
    .options = {TG_JSON_OPTION,
                TG_OPTION("follow", NULL, tg_type_switch, follow,
                          "a line for each window and alert of a running job, as it arrives"),
                TG_SELECTION_OPTIONS, TG_MEMORY_OPTION, TG_THREADS_OPTION, TG_COMM_KERNELS_OPTION},
    .examples = "For example:\n"
                "\n"
                "  tracegather stragglers trace.h5\n",
};

#define FOLLOW_INTERVAL (100 * TG_MILLISECOND)
/* Rank 0 bounds the clocks at low priority, which may take seconds on a busy node. */
#define CLOCKS_TIMEOUT (5 * TG_SECOND)

static bool wants_colour(void)
{
    const char *refused = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && (!refused || !*refused) && terminal && strcmp(terminal, "dumb") != 0;
}

static int print(const struct tg_stragglers *result, bool as_json)
{
    tg_progress_end();
    if (!as_json) {
        tg_print_verdict(stdout, result, wants_colour());
        return tg_finish_output();
    }
    struct tg_json json = {tg_output_open("-")};
    if (!json.output)
        return TG_FAILED;
    tg_write_verdict(&json, result);
    tg_output_text(json.output, "\n");
    return tg_output_close(json.output, true) ? TG_OK : TG_FAILED;
}

static bool judge_window(const struct tg_trace *trace, struct tg_selection selection, size_t number,
                         struct tg_resources resources)
{
    const struct tg_trace_window *window = &trace->windows[number];
    if (selection.windows && !tg_list_contains(selection.windows, (int64_t)number))
        return true;
    char list[24];
    snprintf(list, sizeof list, "%zu", number);
    selection.windows = list;
    struct tg_stragglers result = {0};
    bool judged = tg_find_stragglers(&result, trace, &selection, resources);
    if (judged) {
        printf("tracegather: window %zu", number);
        if (window->first_step != TG_NONE)
            printf(", steps %" PRId64 "-%" PRId64, window->first_step, window->last_step);
        fputs(": ", stdout);
        tg_print_brief_verdict(stdout, &result);
        putchar('\n');
    }
    tg_stragglers_free(&result);
    return judged && tg_finish_output() == TG_OK;
}

static bool judge_run(const struct tg_trace *trace, const struct tg_selection *selection,
                      struct tg_resources resources)
{
    struct tg_stragglers result = {0};
    bool judged = tg_judge_summaries(&result, trace, selection, resources);
    if (judged && result.table.sums) {
        fputs("tracegather: the whole run: ", stdout);
        tg_print_brief_verdict(stdout, &result);
        putchar('\n');
    }
    tg_stragglers_free(&result);
    return judged;
}

static bool is_complete(const struct tg_trace *trace, size_t window)
{
    return window < trace->window_count && trace->windows[window].complete;
}

/* Where no gather runs, rank 0 bounds a window's clocks just after it has committed the window. */
static bool clocks_may_follow(const struct tg_trace *trace, size_t window)
{
    for (const struct tg_trace_rank *rank = trace->ranks; rank < trace->ranks + trace->world_size; rank++) {
        const struct tg_clock_model *clock = &rank->clock;
        if (window >= rank->window_count)
            continue;
        if (rank->clock_error == TG_NONE)
            return true;
        if (trace->clocks_from_collectives && clock->count > 0 && clock->samples->error != 0 &&
            clock->samples[clock->count - 1].time < rank->windows[window].begin)
            return true;
    }
    return false;
}

/* Returns when the job has closed the trace. A window that some rank never closed gets no line. */
static int follow(const struct tg_arguments *arguments)
{
    tg_progress_end();
    struct tg_resources resources = {arguments->memory, arguments->threads};
    struct timespec seen = {0};
    int64_t waited_since = 0; /* It is 0 unless the next window is complete, and waits for its clocks. */
    for (size_t next = 0, alerts = 0;; tg_sleep(FOLLOW_INTERVAL)) {
        bool growing = tg_job_is_writing(arguments->trace);
        struct stat status = {0};
        if (stat(arguments->trace, &status) == 0 && growing && !waited_since &&
            tg_nanoseconds(status.st_mtim) == tg_nanoseconds(seen))
            continue;
        /* A recent modification time is not remembered: another write in the same tick of the file system's
         * clock would leave it unchanged, and be missed. */
        seen = tg_now() + tg_clock_to_wall() - tg_nanoseconds(status.st_mtim) > 2 * TG_SECOND ? status.st_mtim
                                                                                              : seen;
        struct tg_trace *trace = tg_trace_open(arguments->trace);
        if (!trace)
            return TG_FAILED;
        trace->comm_kernels = arguments->comm_kernels;
        bool judged = true;
        bool may_wait = growing && (!waited_since || tg_now() - waited_since < CLOCKS_TIMEOUT);
        size_t first = next;
        for (; judged && is_complete(trace, next) && !(may_wait && clocks_may_follow(trace, next)); next++)
            judged = judge_window(trace, arguments->selection, next, resources);
        alerts = tg_print_new_alerts(stdout, trace, alerts);
        if (judged && !growing && !arguments->selection.windows && tg_has_summaries(trace))
            judged = judge_run(trace, &arguments->selection, resources);
        judged = judged && tg_finish_output() == TG_OK;
        if (!is_complete(trace, next))
            waited_since = 0;
        else if (!waited_since || next != first)
            waited_since = tg_now();
        tg_trace_close(trace);
        if (!judged || !growing)
            return judged ? TG_OK : TG_FAILED;
    }
}

int tg_command_stragglers(int argc, char **argv)
{
    struct tg_arguments arguments = tg_read_arguments(argc, argv, &syntax);
    if (arguments.follow && arguments.json) {
        tg_log("--follow cannot be combined with --json");
        return TG_BAD_USAGE;
    }
    if (arguments.follow)
        return follow(&arguments);
    struct tg_trace *trace = tg_open_selection(&arguments, TG_SUMMARIES_TOO);
    if (!trace)
        return TG_FAILED;
    struct tg_stragglers result = {0};
    int status = tg_find_stragglers(&result, trace, &arguments.selection,
                                    (struct tg_resources){arguments.memory, arguments.threads})
                     ? print(&result, arguments.json)
                     : TG_FAILED;
    tg_stragglers_free(&result);
    tg_trace_close(trace);
    return status;
}
