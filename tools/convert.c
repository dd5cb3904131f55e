/* `tracegather convert`: matches the operations of a trace, and calls the export that its table names. */
#include <string.h>

#include "command.h"
#include "export/export.h"
#include "work/progress.h"

static const struct tg_syntax syntax = {
    .introduction = "usage: tracegather convert TRACE --to FORMAT -o PATH [--ranks LIST] [--windows LIST] "
                    "[--steps A:B] [--time A:B] [--threads N]\n",
    .options = {TG_OPTION("to", "chrome", tg_type_word, format,
                          "one JSON file for ui.perfetto.dev, gzipped if PATH ends in .gz"),
                TG_OPTION("to", "perfetto", tg_type_word, format,
                          "the same timeline as Perfetto's own protobuf, which is smaller and loads faster"),
                TG_OPTION("to", "kineto", tg_type_word, format,
                          "a folder with a torch.profiler trace for each rank, for HolisticTraceAnalysis"),
                TG_OPTION("to", "chakra", tg_type_word, format,
                          "a folder of execution traces, ready for ASTRA-sim"),
                TG_OPTION("to", "otf2", tg_type_word, format,
                          "a folder with the archive traces.otf2, for Vampir and Scalasca"),
                TG_OUTPUT_OPTION,
                TG_OPTION("faithful", NULL, tg_type_switch, faithful,
                          "in Chakra, keep the operations and durations that the simulator cannot use"),
                TG_SELECTION_OPTIONS, TG_THREADS_OPTION},
    .examples = "The ranks of a folder are shared among threads and, except in otf2, among the processes of "
                "an mpirun.\n"
                "For example:\n"
                "\n"
                "  tracegather convert trace.h5 --to chrome -o trace.json.gz --steps 3:6\n",
};

static const struct format {
    const char *name;
    bool (*write)(const struct tg_export *export); /* It is NULL if the build lacks the format's library. */
    bool is_folder;
    bool is_shared; /* Several processes can write it. Any other is written by the leader alone. */
} formats[] = {
    {"chrome", tg_export_chrome},
    {"perfetto", tg_export_perfetto},
    {"kineto", tg_export_kineto, true, true},
    {"chakra", tg_export_chakra, true, true},
#ifdef TG_HAVE_OTF2
    {"otf2", tg_export_otf2, true},
#else
    {"otf2", NULL, true},
#endif
};

static void report_unknown_format(const char *given)
{
    struct tg_bytes names = {0};
    for (size_t i = 0; i < TG_COUNT(formats); i++) {
        const char *separator = i + 1 < TG_COUNT(formats) ? ", " : " or ";
        if (i > 0)
            tg_bytes_append(&names, separator, strlen(separator));
        tg_bytes_append(&names, formats[i].name, strlen(formats[i].name));
    }
    tg_log("--to must be %.*s%s%s", (int)names.count, names.items, given ? ", not " : "", given ? given : "");
    free(names.items);
}

static const struct format *check_usage(const struct tg_arguments *arguments)
{
    const struct format *format = NULL;
    for (size_t i = 0; arguments->format && i < TG_COUNT(formats); i++)
        format = strcmp(arguments->format, formats[i].name) == 0 ? &formats[i] : format;
    if (!format)
        report_unknown_format(arguments->format);
    else if (!tg_check_output_name(arguments))
        return NULL;
    else if (format->is_folder && strcmp(arguments->output, "-") == 0)
        tg_log("--to %s writes a folder, which cannot go to standard output", format->name);
    else if (arguments->faithful && format->write != tg_export_chakra)
        tg_log("--faithful is only for --to chakra");
    else
        return format;
    return NULL;
}

/* All processes must see the same events, which they may not if the trace is still growing. */
static bool all_have_opened(const struct tg_team *team, const struct tg_trace *trace)
{
    return tg_team_agree(team, trace != NULL) && trace &&
           (tg_team_all_have(team, tg_hash_mix(trace->header.job, (uint64_t)trace->events)) ||
            tg_fail("%s is not the same for all processes; is its job still running?", trace->path));
}

static bool convert(const struct tg_arguments *arguments, const struct format *format,
                    const struct tg_team *team)
{
    struct tg_trace *trace = tg_open_selection(arguments, TG_ONLY_EVENTS);
    struct tg_matching matching = {0};
    bool written = all_have_opened(team, trace) &&
                   tg_team_agree(team, tg_match_trace(&matching, trace, &arguments->selection));
    tg_progress_stage("exporting", 0);
    written = written && format->write(&(struct tg_export){trace, &arguments->selection, &matching,
                                                           arguments->output, arguments->faithful, team});
    tg_matching_free(&matching);
    if (trace)
        tg_trace_close(trace);
    return written;
}

int tg_command_convert(int argc, char **argv)
{
    uint64_t command_hash = tg_team_hash_command(argc, argv);
    struct tg_arguments arguments = tg_read_arguments(argc, argv, &syntax);
    const struct format *format = check_usage(&arguments);
    if (!format)
        return TG_BAD_USAGE;
    if (!format->write) {
        tg_log("this tracegather was built without the OTF2 library; install version 3 of it (on Debian or "
               "Ubuntu: "
               "libotf2-trace-dev) and build again");
        return TG_FAILED;
    }
    struct tg_team team;
    if (!tg_team_open(&team, arguments.threads, command_hash))
        return TG_FAILED;
    bool written = format->is_shared ? convert(&arguments, format, &team)
                                     : !tg_team_leads(&team) ||
                                           convert(&arguments, format, &(struct tg_team){team.threads});
    return tg_team_close(&team, written) ? TG_OK : TG_FAILED;
}
