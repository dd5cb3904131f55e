/* `tracegather import`: runs the stages of lib/import, and then reports on the trace that they wrote. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/recovery/completeness.h"
#include "command.h"
#include "import/import.h"

static const struct tg_syntax syntax = {
    .introduction =
        "usage: tracegather import FILE_OR_FOLDER... -o TRACE [--step-range NAME] [--threads N]\n"
        "\n"
        "Makes one trace, with aligned clocks, of the files of a job's ranks: PyTorch's profiler traces and\n"
        "execution traces, torch_npu's trace_view.json, or any Chrome trace, plain or gzipped; or the\n"
        "SQLite exports of Nsight Systems. Started by mpirun, its processes share the files.\n",
    .operands = TG_ANY_INPUTS,
    .options = {TG_OUTPUT_OPTION,
                TG_OPTION(
                    "step-range", "NAME", tg_type_word, step_range,
                    "for Nsight Systems: each NVTX range of this name, perhaps with a number, is a step"),
                TG_THREADS_OPTION},
    .examples = "For example:\n"
                "\n"
                "  tracegather import profile_traces/ -o trace.h5\n",
};

enum {
    LONGEST_COMMAND = 16 << 10
};

/* Working files go beside the output, since /tmp is often small or held in memory. */
static struct tg_path nearest_folder(const char *output)
{
    struct tg_path folder = tg_path_folder(output);
    while (access(folder.text, F_OK) != 0 && strcmp(folder.text, ".") != 0 && strcmp(folder.text, "/") != 0)
        folder = tg_path_folder(folder.text);
    return folder;
}

static void describe_command(char *const *inputs, size_t count, char *command)
{
    size_t length = (size_t)snprintf(command, LONGEST_COMMAND, "tracegather import");
    for (size_t i = 0; i < count && length < LONGEST_COMMAND; i++)
        length += (size_t)snprintf(command + length, LONGEST_COMMAND - length, " %s", inputs[i]);
}

static bool report(const char *path)
{
    struct tg_trace *trace = tg_trace_open(path);
    if (!trace)
        return false;
    TG_ARRAY(int) ranks = {0};
    TG_ARRAY(int) unbounded = {0};
    int64_t offset = 0, error = 0;
    for (int rank = 0; rank < trace->world_size; rank++) {
        if (!tg_trace_recorded(trace, rank))
            continue;
        TG_APPEND(ranks, rank);
        if (trace->ranks[rank].clock_error == TG_NONE)
            TG_APPEND(unbounded, rank);
        offset = TG_MAX(offset, llabs(trace->ranks[rank].clock_offset));
        error = TG_MAX(error, trace->ranks[rank].clock_error);
    }
    char list[80];
    if (ranks.count < (size_t)trace->world_size)
        tg_log("only %zu of %d ranks have a file: %s", ranks.count, trace->world_size,
               tg_list_format(list, sizeof list, ranks.items, ranks.count));
    if (offset > 0)
        tg_log("clocks were moved by up to %s", tg_duration(offset).text);
    if (unbounded.count > 0)
        tg_log("no collective bounds the clock of rank%s %s", unbounded.count == 1 ? "" : "s",
               tg_list_format(list, sizeof list, unbounded.items, unbounded.count));
    else if (error > 0)
        tg_log("the clocks agree to within %s", tg_duration(error).text);
    tg_log("wrote %s: %" PRId64 " events of %zu rank%s in %zu window%s%s", path, trace->events, ranks.count,
           ranks.count == 1 ? "" : "s", trace->window_count, trace->window_count == 1 ? "" : "s",
           tg_check_completeness(trace).is_complete ? "" : ", incomplete");
    free(ranks.items);
    free(unbounded.items);
    tg_trace_close(trace);
    return true;
}

static bool import(const struct tg_arguments *arguments, const struct tg_team *team)
{
    char command[LONGEST_COMMAND];
    describe_command(arguments->inputs, arguments->input_count, command);
    struct tg_path folder = nearest_folder(arguments->output);
    struct tg_import_files files = {0};
    struct tg_job job = {.scratch.folder = folder.text, .step_range = arguments->step_range};
    bool leads = tg_team_leads(team);
    bool found =
        !leads || tg_find_import_files(&files, arguments->inputs, arguments->input_count, arguments->output);
    bool done = tg_team_agree(team, found) && tg_import_read(&job, &files, team) &&
                (!leads || tg_import_write(&job, arguments->output, command));
    tg_import_free(&job);
    tg_import_files_free(&files);
    return done && (!leads || report(arguments->output));
}

int tg_command_import(int argc, char **argv)
{
    uint64_t command_hash = tg_team_hash_command(argc, argv);
    struct tg_arguments arguments = tg_read_arguments(argc, argv, &syntax);
    if (arguments.input_count == 0 || !arguments.output || !*arguments.output) {
        tg_log("%s", arguments.input_count == 0 ? "no file or folder was named"
                                                : "-o must name the trace to write");
        tg_exit_with_usage(&syntax);
    }
    struct tg_team team;
    return tg_team_open(&team, arguments.threads, command_hash) &&
                   tg_team_close(&team, import(&arguments, &team))
               ? TG_OK
               : TG_FAILED;
}
