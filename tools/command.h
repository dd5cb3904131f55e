/* The subcommands, and what they share. */
#ifndef TG_TOOLS_COMMAND_H
#define TG_TOOLS_COMMAND_H

#include "core/duration.h"
#include "core/log.h"
#include "store/cursor.h"

/* Each takes the arguments after its name, and returns the exit status. */
int tg_command_run(int argc, char **argv);
int tg_command_summary(int argc, char **argv);
int tg_command_info(int argc, char **argv);
int tg_command_convert(int argc, char **argv);
int tg_command_stragglers(int argc, char **argv);
int tg_command_import(int argc, char **argv);
int tg_command_merge(int argc, char **argv);
int tg_command_report(int argc, char **argv);
int tg_command_diff(int argc, char **argv);
int tg_command_hang(int argc, char **argv);
int tg_command_trigger(int argc, char **argv);
int tg_command_doctor(int argc, char **argv);

enum tg_option {
    TG_OPTION_JSON = 1,
    TG_OPTION_SELECTION = 2, /* --ranks, --windows and --steps */
    TG_OPTION_EXPORT = 4,    /* --to, -o and --faithful */
    TG_OPTION_OUTPUT = 8,
    TG_OPTION_FOLLOW = 16,
    TG_OPTION_SECOND_TRACE = 32,
    TG_OPTION_MEMORY = 64,
    TG_OPTION_INPUTS = 128, /* any number of names, in place of the trace's */
    TG_OPTION_THREADS = 256,
    TG_OPTION_LENGTH = 512, /* --steps N and --seconds */
    TG_OPTION_COMM_KERNELS = 1024,
};

struct tg_arguments {
    const char *trace, *second_trace, *format, *output, *comm_kernels;
    char **inputs;
    size_t input_count;
    struct tg_selection selection;
    int64_t memory;             /* 0 if not given */
    int threads;                /* the same */
    int64_t step_count, length; /* the same */
    bool json, faithful, follow;
};

#define TG_SELECTION_HELP \
    "  --ranks LIST    only these ranks, such as 0,4-7\n" \
    "  --windows LIST  only these windows, counted from 0\n" \
    "  --steps A:B     only steps A to B-1\n"

#define TG_THREADS_HELP "  --threads N     work on N ranks at once (default: one for each core, up to 16)\n"

#define TG_MEMORY_HELP \
    "  --memory SIZE   take a larger trace in sections that need about this much (default 1500M)\n"

#define TG_COMM_KERNELS_HELP \
    "  --comm-kernels PATTERNS\n" \
    "                  more GPU kernels that communicate, as globs such as 'my_allreduce*,ring::*'\n"

/* Reads the traces' names and the allowed options. Exits after --help or a usage error. */
struct tg_arguments tg_read_arguments(int argc, char **argv, unsigned allowed, const char *help);

/* Prints the first line of the help, which follows the message of a usage error. */
_Noreturn void tg_exit_with_usage(const char *help);

/* Opens the trace, warns of what it lacks, and refuses a selection that holds nothing. */
struct tg_trace *tg_open_selection(const struct tg_arguments *arguments);

/* False, with a message, if the arguments name no output, or the trace as that. */
bool tg_check_output_name(const struct tg_arguments *arguments);

/* For results: fails if standard output could not be written. */
int tg_finish_output(void);

#endif
