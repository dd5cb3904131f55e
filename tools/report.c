/* `tracegather report`: computes the verdict and writes it as an HTML page. */
#include "report/report.h"
#include "agent/recovery/completeness.h"
#include "command.h"

static const struct tg_syntax syntax = {
    .introduction =
        "usage: tracegather report TRACE -o FILE.html [--ranks LIST] [--windows LIST] [--steps A:B]\n"
        "           [--time A:B] [--memory SIZE] [--threads N] [--comm-kernels PATTERNS]\n"
        "\n"
        "Writes the verdict and its evidence as one page that needs no network.\n",
    .options = {TG_OUTPUT_OPTION, TG_SELECTION_OPTIONS, TG_MEMORY_OPTION, TG_THREADS_OPTION,
                TG_COMM_KERNELS_OPTION},
    .examples = "For example:\n"
                "\n"
                "  tracegather report trace.h5 -o report.html\n",
};

int tg_command_report(int argc, char **argv)
{
    struct tg_arguments arguments = tg_read_arguments(argc, argv, &syntax);
    if (!tg_check_output_name(&arguments))
        return TG_BAD_USAGE;
    struct tg_trace *trace = tg_open_selection(&arguments, TG_SUMMARIES_TOO);
    if (!trace)
        return TG_FAILED;
    struct tg_stragglers result = {0};
    struct tg_output *output = tg_find_stragglers(&result, trace, &arguments.selection,
                                                  (struct tg_resources){arguments.memory, arguments.threads})
                                   ? tg_output_open(arguments.output)
                                   : NULL;
    if (output)
        tg_write_page(output, &result, tg_check_completeness(result.trace).is_complete);
    tg_stragglers_free(&result);
    tg_trace_close(trace);
    return output && tg_output_close(output, true) ? TG_OK : TG_FAILED;
}
