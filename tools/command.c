#include "command.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/recovery/completeness.h"
#include "core/schedule.h"
#include "store/summaries.h"

static bool parse_switch(const char *text, struct tg_option_field field)
{
    (void)text;
    *(bool *)field.value = true;
    return true;
}

static bool parse_word(const char *text, struct tg_option_field field)
{
    *(const char **)field.value = text;
    return true;
}

static bool parse_number_list(const char *text, struct tg_option_field field)
{
    return tg_list_is_valid(text) && parse_word(text, field);
}

static bool parse_patterns(const char *text, struct tg_option_field field)
{
    return text[strspn(text, ", ")] && parse_word(text, field);
}

/* A job can begin at step TG_STEP_LIMIT, so its trace can hold later steps than a setting can name. */
static bool parse_step_interval(const char *text, struct tg_option_field field)
{
    return tg_parse_interval(text, 2 * TG_STEP_LIMIT, field.value);
}

static bool parse_threads(const char *text, struct tg_option_field field)
{
    int64_t number = 0;
    if (!tg_parse_number(text, 256, &number) || number == 0)
        return false;
    *(int *)field.value = (int)number;
    return true;
}

const struct tg_option_type tg_type_switch = {parse_switch};
const struct tg_option_type tg_type_word = {parse_word};
const struct tg_option_type tg_type_number_list = {parse_number_list, "'all' or a list such as 0,4-7"};
const struct tg_option_type tg_type_patterns = {parse_patterns, .complaint = "holds no pattern"};
const struct tg_option_type tg_type_step_interval = {parse_step_interval, "A:B with A less than B"};
const struct tg_option_type tg_type_threads = {parse_threads, "a number from 1 to 256"};

/* The man page and the shell completion are made from this text, and rely on its layout. */
static void print_help(const struct tg_syntax *syntax, const struct tg_option *table)
{
    enum {
        HELP_COLUMN = 18
    };
    bool has_rows = false;
    fputs(syntax->introduction, stdout);
    for (const struct tg_option *option = table; option->name; option++) {
        if (!option->help)
            continue;
        if (!has_rows)
            putchar('\n');
        has_rows = true;
        int column =
            printf("  --%s%s%s", option->name, option->value ? " " : "", option->value ? option->value : "");
        if (column + 2 > HELP_COLUMN) {
            putchar('\n');
            column = 0;
        }
        printf("%*s%s\n", HELP_COLUMN - column, "", option->help);
    }
    printf("%s%s", has_rows ? "\n" : "", syntax->examples);
}

void tg_exit_with_usage(const struct tg_syntax *syntax)
{
    fprintf(stderr, "%.*s\n", (int)strcspn(syntax->introduction, "\n"), syntax->introduction);
    exit(TG_BAD_USAGE);
}

static bool take_argument(struct tg_arguments *arguments, const struct tg_option *table,
                          struct tg_argument argument)
{
    switch (argument.kind) {
    case TG_ARGUMENT_OPTION:
        return tg_option_set(argument.option, argument.text, arguments) ||
               tg_fail("--%s: '%s' %s", argument.option->name, argument.text,
                       tg_option_complaint(argument.option).text);
    case TG_ARGUMENT_OPERAND:
        arguments->inputs[arguments->input_count++] = argument.word;
        break;
    case TG_ARGUMENT_UNKNOWN_OPTION:
        return tg_fail("unknown option '%.*s'%s", (int)strcspn(argument.word, "="), argument.word,
                       tg_nearest_option(table, argument.word).hint);
    case TG_ARGUMENT_MISSING_VALUE:
        return tg_fail("%s needs a value", argument.word);
    case TG_ARGUMENT_UNWANTED_VALUE:
        return tg_fail("--%s takes no value", argument.option->name);
    case TG_ARGUMENT_END:
        break;
    }
    return true;
}

static bool name_traces(struct tg_arguments *arguments, enum tg_operands operands)
{
    if (operands == TG_ANY_INPUTS)
        return true;
    if (operands == TG_TWO_TRACES && arguments->input_count != 2)
        return tg_fail("two traces must be named");
    if (operands == TG_ONE_TRACE && arguments->input_count != 1)
        return tg_fail("%s",
                       arguments->input_count == 0 ? "no trace was named" : "only one trace can be named");
    arguments->trace = arguments->inputs[0];
    arguments->second_trace = operands == TG_TWO_TRACES ? arguments->inputs[1] : NULL;
    return true;
}

struct tg_arguments tg_read_arguments(int argc, char **argv, const struct tg_syntax *syntax)
{
    /* The table is --help, the subcommand's rows, and an empty row that ends it. */
    struct tg_option table[TG_MAX_OPTIONS + 2] = {{"help", .letter = 'h'}};
    memcpy(table + 1, syntax->options, sizeof syntax->options);

    struct tg_command_line line = {table, TG_STYLE_GNU, argc, argv};
    struct tg_arguments arguments = {.inputs = argv};
    struct tg_argument argument = tg_next_argument(&line);
    for (; argument.kind != TG_ARGUMENT_END; argument = tg_next_argument(&line)) {
        if (argument.kind == TG_ARGUMENT_OPTION && argument.option == &table[0]) {
            print_help(syntax, table);
            exit(tg_finish_output());
        }
        if (!take_argument(&arguments, table, argument))
            tg_exit_with_usage(syntax);
    }
    if (!name_traces(&arguments, syntax->operands))
        tg_exit_with_usage(syntax);
    return arguments;
}

static bool selects_anything(const struct tg_trace *trace, const struct tg_selection *selection,
                             enum tg_wanted wanted)
{
    bool is_monitored = tg_has_summaries(trace), found = false;
    bool takes_summaries = is_monitored && wanted == TG_SUMMARIES_TOO && !selection->windows;
    if (takes_summaries) {
        struct tg_summary_series series;
        bool read = tg_open_summaries(&series, trace, selection);
        tg_summary_series_free(&series);
        if (!read || series.numbers.end > 0)
            return read;
    }
    if (!is_monitored && !selection->ranks && !selection->windows && selection->steps.end == 0 &&
        selection->elapsed.end == 0)
        return true;
    if (!tg_selects_events(trace, selection, &found))
        return false;
    if (found && is_monitored && wanted == TG_ONLY_EVENTS && !selection->windows)
        tg_log("%s has events only in its windows; 'tracegather report' shows the whole run", trace->path);
    if (is_monitored && wanted == TG_ONLY_EVENTS && trace->events == 0)
        return tg_fail("%s has step summaries but no window of events; 'tracegather stragglers' and "
                       "'tracegather report' read those",
                       trace->path);
    return found || tg_fail("no event%s of %s is in the chosen ranks, windows, steps and time; 'tracegather "
                            "info' lists them",
                            takes_summaries ? " or step summary" : "", trace->path);
}

struct tg_trace *tg_open_selection(const struct tg_arguments *arguments, enum tg_wanted wanted)
{
    struct tg_trace *trace = tg_trace_open(arguments->trace);
    if (!trace)
        return NULL;
    trace->comm_kernels = arguments->comm_kernels;
    struct tg_completeness completeness = tg_check_completeness(trace);
    if (!completeness.is_complete)
        tg_log("%s is incomplete: %s", trace->path, tg_why_incomplete(trace, completeness));
    if (trace->dropped > 0)
        tg_log("%" PRId64 " %s dropped from %s; 'tracegather info' says why", trace->dropped,
               trace->dropped == 1 ? "event was" : "events were", trace->path);
    if (selects_anything(trace, &arguments->selection, wanted))
        return trace;
    tg_trace_close(trace);
    return NULL;
}

bool tg_check_output_name(const struct tg_arguments *arguments)
{
    struct stat trace, output;
    if (!arguments->output || !*arguments->output)
        return tg_fail("-o must name the output");
    bool same = stat(arguments->trace, &trace) == 0 && stat(arguments->output, &output) == 0 &&
                trace.st_dev == output.st_dev && trace.st_ino == output.st_ino;
    return !same || tg_fail("-o names the trace itself, which would be lost");
}

int tg_finish_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return TG_OK;
    tg_log("cannot write the result: %s", strerror(errno));
    return TG_FAILED;
}
