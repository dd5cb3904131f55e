/* `tracegather summary`: computes the summary of a trace, and prints it as text or JSON. */
#include <inttypes.h>

#include "command.h"
#include "report/summary/output.h"
#include "work/progress.h"

static const struct tg_syntax syntax = {
    .introduction =
        "usage: tracegather summary TRACE [--json] [--ranks LIST] [--windows LIST] [--steps A:B]\n"
        "           [--time A:B] [--comm-kernels PATTERNS]\n"
        "\n"
        "Shows where the time goes: GPU compute, communication and idleness, step times, the top kernels,\n"
        "ranges and calls, collectives with their bandwidth, launch delay and peak memory. For MPI it adds\n"
        "each rank's time in MPI and its waits, messages by size and by pair of ranks and hosts, and I/O.\n"
        "Where stacks were sampled, it lists the top functions.\n",
    .options = {TG_JSON_OPTION, TG_SELECTION_OPTIONS, TG_COMM_KERNELS_OPTION},
    .examples = "For example:\n"
                "\n"
                "  tracegather summary trace.h5 --ranks 2\n",
};

static int print(const struct tg_summary *summary, bool as_json)
{
    tg_progress_end();
    if (!as_json) {
        tg_print_summary(summary);
        return tg_finish_output();
    }
    struct tg_json json = {tg_output_open("-")};
    if (!json.output)
        return TG_FAILED;
    tg_write_summary(&json, summary);
    tg_output_text(json.output, "\n");
    return tg_output_close(json.output, true) ? TG_OK : TG_FAILED;
}

int tg_command_summary(int argc, char **argv)
{
    struct tg_arguments arguments = tg_read_arguments(argc, argv, &syntax);
    struct tg_trace *trace = tg_open_selection(&arguments, TG_ONLY_EVENTS);
    if (!trace)
        return TG_FAILED;
    struct tg_summary summary = {0};
    int status =
        tg_summarise(&summary, trace, &arguments.selection) ? print(&summary, arguments.json) : TG_FAILED;
    if (status == TG_OK && summary.unfinished_gpu_work > 0)
        tg_log("the job ended amid unfinished GPU work (kernels and copies: %" PRId64
               "), whose time counts up to that end",
               summary.unfinished_gpu_work);
    tg_summary_free(&summary);
    tg_trace_close(trace);
    return status;
}
