/* The entry point of `tracegather`: finds the subcommand in its table and calls it. */
#include <stdio.h>
#include <string.h>

#include "command.h"
#include "core/spelling.h"
#include "heap.h"
#include "watcher.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *purpose;
    const char *first_stage; /* for a subcommand that can take long, what its progress line says first */
} commands[] = {
    {"run", tg_command_run, "trace a program; launch every rank through it"},
    {"stragglers", tg_command_stragglers, "find the rank that slows the job, and where it loses its time",
     "reading the trace"},
    {"report", tg_command_report, "show that verdict and its evidence as one HTML page", "reading the trace"},
    {"diff", tg_command_diff, "show what changed between two traces", "reading the traces"},
    {"summary", tg_command_summary, "show where the time of each rank and GPU goes", "reading the trace"},
    {"info", tg_command_info, "show what a trace holds"},
    {"convert", tg_command_convert, "export a trace for Perfetto, HolisticTraceAnalysis or ASTRA-sim",
     "matching operations"},
    {"import", tg_command_import, "turn PyTorch, Ascend or Chrome traces of all ranks into one trace",
     "looking for traces"},
    {"merge", tg_command_merge, "add to a trace what never reached rank 0", "merging"},
    {"hang", tg_command_hang, "say where a job is stuck, and which rank the others wait for"},
    {"trigger", tg_command_trigger, "open a window in a running job"},
    {"doctor", tg_command_doctor, "say what this machine can trace, and how to fix what it cannot"},
};

static void print_help(FILE *out)
{
    fputs("usage: tracegather COMMAND [ARGUMENTS]\n\n", out);
    for (size_t i = 0; i < TG_COUNT(commands); i++)
        fprintf(out, "  %-12s%s\n", commands[i].name, commands[i].purpose);
    fputs("\nEach command has --help. For example:\n"
          "  mpirun -n 4 tracegather run -- ./app\n"
          "  tracegather stragglers trace.h5\n",
          out);
}

static int refuse(const char *word)
{
    const char *name = word + strspn(word, "-");
    struct tg_spelling spelling = tg_spelling_of(name, strlen(name));
    for (size_t i = 0; i < TG_COUNT(commands); i++)
        tg_spelling_offer(&spelling, "", commands[i].name);
    tg_spelling_offer(&spelling, "--", "help");
    tg_spelling_offer(&spelling, "--", "version");
    tg_log("unknown command '%s'%s; 'tracegather --help' lists them", word, spelling.hint);
    return TG_BAD_USAGE;
}

static int dispatch(const char *word, int argc, char **argv)
{
    for (size_t i = 0; i < TG_COUNT(commands); i++) {
        if (strcmp(word, commands[i].name) != 0)
            continue;
        if (commands[i].first_stage) {
            tg_prepare_heap();
            tg_watch_long_command(commands[i].first_stage);
        }
        return commands[i].run(argc, argv);
    }
    return refuse(word);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return TG_BAD_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "help") == 0 && argc > 2)
        return dispatch(argv[2], 1, (char *[]){"tracegather", "--help", NULL} + 1);
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_help(stdout);
        return tg_finish_output();
    }
    if (strcmp(word, "--version") == 0) {
        printf("tracegather %s (format version %d; sources: %s)\n", TG_VERSION, TG_FORMAT_VERSION,
               TG_SOURCES);
        return tg_finish_output();
    }
    return dispatch(word, argc - 2, argv + 2);
}
