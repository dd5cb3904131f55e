/* The subcommands of `tracegather`, and what they share. main.c has a row for each. Each has a file of its
 * own, with a `struct tg_syntax` from which tg_read_arguments() both parses its command line and prints its
 * help. `run` and `doctor` take the table of core/settings.c instead. */
#ifndef TG_TOOLS_COMMAND_H
#define TG_TOOLS_COMMAND_H

#include "core/duration.h"
#include "core/log.h"
#include "core/options.h"
#include "store/cursor.h"

/* Each subcommand takes the arguments after its name, and returns the exit status. */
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

/* What a command line said. The field of an option that was not given is zero. Texts point into argv. */
struct tg_arguments {
    const char *trace, *second_trace, *format, *output, *comm_kernels, *step_range;
    char **inputs;
    size_t input_count;
    struct tg_selection selection;
    int64_t memory;
    int threads;
    int64_t step_count, length;
    bool json, faithful, follow;
};

/* These types complete those of core/option_types.h for the fields above. */
extern const struct tg_option_type tg_type_switch;                                      /* bool */
extern const struct tg_option_type tg_type_threads;                                     /* int */
extern const struct tg_option_type tg_type_word, tg_type_number_list, tg_type_patterns; /* const char * */
extern const struct tg_option_type tg_type_step_interval; /* struct tg_interval */

/* Makes a row of a subcommand's table. The help leaves out a row whose `help_text` is NULL. */
#define TG_OPTION(name, value, type, member, help_text) \
    { \
        name, value, &(type), TG_OPTION_FIELD(struct tg_arguments, member), .help = (help_text) \
    }

/* These rows are shared by several subcommands. */
#define TG_JSON_OPTION TG_OPTION("json", NULL, tg_type_switch, json, NULL)
#define TG_OUTPUT_OPTION \
    { \
        "output", "PATH", &tg_type_word, TG_OPTION_FIELD(struct tg_arguments, output), .letter = 'o' \
    }
#define TG_SELECTION_OPTIONS \
    TG_OPTION("ranks", "LIST", tg_type_number_list, selection.ranks, "only these ranks, such as 0,4-7"), \
        TG_OPTION("windows", "LIST", tg_type_number_list, selection.windows, \
                  "only these windows, counted from 0"), \
        TG_OPTION("steps", "A:B", tg_type_step_interval, selection.steps, "only steps A to B-1"), \
        TG_OPTION("time", "A:B", tg_type_time_interval, selection.elapsed, \
                  "only from A to B seconds after the trace's start; either may be left out")
#define TG_THREADS_OPTION \
    TG_OPTION("threads", "N", tg_type_threads, threads, \
              "work on N ranks at once (default: one for each core, up to 16)")
#define TG_MEMORY_OPTION \
    TG_OPTION("memory", "SIZE", tg_type_size, memory, \
              "take a larger trace in sections that need about this much (default 1500M)")
#define TG_COMM_KERNELS_OPTION \
    TG_OPTION("comm-kernels", "PATTERNS", tg_type_patterns, comm_kernels, \
              "more GPU kernels that communicate, as globs such as 'my_allreduce*,ring::*'")

enum tg_operands {
    TG_ONE_TRACE,
    TG_TWO_TRACES,
    TG_ANY_INPUTS, /* any number of names, which go to `inputs` */
};

enum {
    TG_MAX_OPTIONS = 16
};

/* The command line of a subcommand. Its help is the introduction, a line for each option, and the examples.
 */
struct tg_syntax {
    const char *introduction; /* begins with the "usage:" line */
    enum tg_operands operands;
    struct tg_option options[TG_MAX_OPTIONS]; /* without --help, which every subcommand has */
    const char *examples;
};

/* Reads a subcommand's options and operands, and overwrites argv. It exits after --help or a usage error. */
struct tg_arguments tg_read_arguments(int argc, char **argv, const struct tg_syntax *syntax);

/* Prints the "usage:" line and exits. Call it after logging a usage error. */
_Noreturn void tg_exit_with_usage(const struct tg_syntax *syntax);

enum tg_wanted {
    TG_ONLY_EVENTS,
    TG_SUMMARIES_TOO,
};

/* Opens the trace and warns of what it lacks. Returns NULL, with a message, if the selection holds nothing
 * that is wanted. */
struct tg_trace *tg_open_selection(const struct tg_arguments *arguments, enum tg_wanted wanted);

/* Returns false, with a message, if -o is missing or names the trace itself. */
bool tg_check_output_name(const struct tg_arguments *arguments);

/* Flushes standard output and returns the exit status, which is a failure if a write has failed. */
int tg_finish_output(void);

#endif
