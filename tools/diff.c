/* `tracegather diff`: opens two traces and prints their comparison, which analysis/verdict computes. */
#include "command.h"
#include "report/report.h"
#include "work/progress.h"

static const struct tg_syntax syntax = {
    .introduction =
        "usage: tracegather diff BEFORE AFTER [--json] [--ranks LIST] [--windows LIST] [--steps A:B]\n"
        "           [--time A:B] [--memory SIZE] [--threads N] [--comm-kernels PATTERNS]\n"
        "\n"
        "Shows what changed between two traces: step time, waiting, ranges, operators, kernels, calls and\n"
        "sampled functions.\n",
    .operands = TG_TWO_TRACES,
    .options = {TG_JSON_OPTION, TG_SELECTION_OPTIONS, TG_MEMORY_OPTION, TG_THREADS_OPTION,
                TG_COMM_KERNELS_OPTION},
    .examples = "For example:\n"
                "\n"
                "  tracegather diff trace.h5.1 trace.h5\n",
};

static int print(const struct tg_diff *diff, bool as_json)
{
    tg_progress_end();
    if (!as_json) {
        tg_print_diff(stdout, diff);
        return tg_finish_output();
    }
    struct tg_json json = {tg_output_open("-")};
    if (!json.output)
        return TG_FAILED;
    tg_write_diff(&json, diff);
    tg_output_text(json.output, "\n");
    return tg_output_close(json.output, true) ? TG_OK : TG_FAILED;
}

int tg_command_diff(int argc, char **argv)
{
    struct tg_arguments arguments = tg_read_arguments(argc, argv, &syntax);
    struct tg_trace *before = tg_open_selection(&arguments, TG_SUMMARIES_TOO);
    arguments.trace = arguments.second_trace;
    struct tg_trace *after = before ? tg_open_selection(&arguments, TG_SUMMARIES_TOO) : NULL;
    struct tg_diff diff = {0};
    int status =
        after && tg_diff_traces(&diff, (const struct tg_trace *[]){before, after}, &arguments.selection,
                                (struct tg_resources){arguments.memory, arguments.threads})
            ? print(&diff, arguments.json)
            : TG_FAILED;
    tg_diff_free(&diff);
    if (before)
        tg_trace_close(before);
    if (after)
        tg_trace_close(after);
    return status;
}
