#include "command.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/recovery/completeness.h"
#include "core/schedule.h"
#include "core/setting_types.h"
#include "core/spelling.h"

static const struct {
    struct option option;
    unsigned group;
} known[] = {
    {{"help", no_argument, NULL, 'h'}, ~0U},
    {{"json", no_argument, NULL, 'j'}, TG_OPTION_JSON},
    {{"ranks", required_argument, NULL, 'r'}, TG_OPTION_SELECTION},
    {{"windows", required_argument, NULL, 'w'}, TG_OPTION_SELECTION},
    {{"steps", required_argument, NULL, 's'}, TG_OPTION_SELECTION},
    {{"to", required_argument, NULL, 't'}, TG_OPTION_EXPORT},
    {{"output", required_argument, NULL, 'o'}, TG_OPTION_EXPORT | TG_OPTION_OUTPUT},
    {{"follow", no_argument, NULL, 'F'}, TG_OPTION_FOLLOW},
    {{"faithful", no_argument, NULL, 'f'}, TG_OPTION_EXPORT},
    {{"memory", required_argument, NULL, 'm'}, TG_OPTION_MEMORY},
    {{"threads", required_argument, NULL, 'T'}, TG_OPTION_THREADS},
    {{"steps", required_argument, NULL, 'n'}, TG_OPTION_LENGTH},
    {{"seconds", required_argument, NULL, 'S'}, TG_OPTION_LENGTH},
    {{"comm-kernels", required_argument, NULL, 'k'}, TG_OPTION_COMM_KERNELS},
};

static bool read_list(const char *option, const char *text, const char **list)
{
    *list = text;
    return tg_list_is_valid(text) || tg_fail("%s: '%s' is not 'all' or a list such as 0,4-7", option, text);
}

static bool read_number(const char *option, const struct tg_setting_type *type, const char *text,
                        int64_t *number)
{
    return type->parse(text, (struct tg_setting_field){number, sizeof *number}) ||
           tg_fail("%s: '%s' is not %s", option, text, type->expected);
}

static bool read_threads(const char *text, int *threads)
{
    int64_t number = 0;
    *threads = tg_parse_number(text, 256, &number) ? (int)number : 0;
    return *threads > 0 || tg_fail("--threads: '%s' is not a number from 1 to 256", text);
}

static bool read_option(struct tg_arguments *arguments, int letter, const char *value)
{
    switch (letter) {
    case 'r':
        return read_list("--ranks", value, &arguments->selection.ranks);
    case 'w':
        return read_list("--windows", value, &arguments->selection.windows);
    case 's':
        return tg_parse_interval(value, 2 * TG_STEP_LIMIT, &arguments->selection.steps) ||
               tg_fail("--steps: '%s' is not A:B with A less than B", value);
    case 'm':
        return read_number("--memory", &tg_type_size, value, &arguments->memory);
    case 'T':
        return read_threads(value, &arguments->threads);
    case 'n':
        return read_number("--steps", &tg_type_positive, value, &arguments->step_count);
    case 'S':
        return read_number("--seconds", &tg_type_seconds, value, &arguments->length);
    case 'k':
        arguments->comm_kernels = value;
        return value[strspn(value, ", ")] || tg_fail("--comm-kernels: '%s' holds no pattern", value);
    case 't':
        arguments->format = value;
        return true;
    case 'o':
        arguments->output = value;
        return true;
    default:
        arguments->json |= letter == 'j';
        arguments->faithful |= letter == 'f';
        arguments->follow |= letter == 'F';
        return true;
    }
}

void tg_exit_with_usage(const char *help)
{
    fprintf(stderr, "%.*s\n", (int)strcspn(help, "\n"), help);
    exit(TG_BAD_USAGE);
}

/* For the word that getopt has refused. */
static void explain_bad_option(const char *word, const struct option *options)
{
    const char *name = word + strspn(word, "-");
    size_t length = strcspn(name, "=");
    struct tg_spelling spelling = tg_spelling_of(name, length);
    for (const struct option *option = options; option->name; option++) {
        if (option->val == optopt && word[1] == '-') {
            tg_log("--%s takes no value", option->name);
            return;
        }
        tg_spelling_offer(&spelling, "--", option->name);
    }
    tg_log("unknown option '%.*s'%s", (int)(name + length - word), word, spelling.hint);
}

/* Moves the words that are no options to the front, and returns their number. */
static int read_options(struct tg_arguments *arguments, int argc, char **argv, unsigned allowed,
                        const char *help)
{
    struct option options[TG_COUNT(known) + 1] = {known[0].option};
    for (size_t i = 1, count = 1; i < TG_COUNT(known); i++)
        if (known[i].group & allowed)
            options[count++] = known[i].option;

    /* "-" keeps the words in their order, and ":" leaves the messages to us. getopt skips a first word. */
    const char *letters = allowed & (TG_OPTION_EXPORT | TG_OPTION_OUTPUT) ? "-:ho:" : "-:h";
    int count = 0;
    for (;;) {
        const char *word = argv[optind - 1];
        int letter = getopt_long(argc + 1, argv - 1, letters, options, NULL);
        if (letter == -1)
            break;
        if (letter == 'h') {
            fputs(help, stdout);
            exit(tg_finish_output());
        }
        if (letter == 1)
            argv[count++] = optarg;
        else if (letter == ':')
            tg_log("%s needs a value", word);
        else if (letter == '?')
            explain_bad_option(word, options);
        if (letter == ':' || letter == '?' || !read_option(arguments, letter, optarg))
            tg_exit_with_usage(help);
    }
    while (optind <= argc)
        argv[count++] = argv[optind++ - 1];
    return count;
}

struct tg_arguments tg_read_arguments(int argc, char **argv, unsigned allowed, const char *help)
{
    struct tg_arguments arguments = {.inputs = argv};
    int count = read_options(&arguments, argc, argv, allowed, help);
    arguments.input_count = (size_t)count;
    if (allowed & TG_OPTION_INPUTS)
        return arguments;
    int wanted = allowed & TG_OPTION_SECOND_TRACE ? 2 : 1;
    if (count != wanted) {
        tg_log("%s", wanted == 2  ? "two traces must be named"
                     : count == 0 ? "no trace was named"
                                  : "only one trace can be named");
        tg_exit_with_usage(help);
    }
    arguments.trace = argv[0];
    arguments.second_trace = wanted == 2 ? argv[1] : NULL;
    return arguments;
}

static bool stop_at_first(void *found, const struct tg_item *item)
{
    (void)item;
    *(bool *)found = true;
    return false;
}

static bool selects_anything(const struct tg_trace *trace, const struct tg_selection *selection)
{
    bool found = !selection->ranks && !selection->windows && selection->steps.end == 0;
    for (int rank = 0; !found && rank < trace->world_size; rank++)
        if (!tg_for_each_event(trace, selection, rank, stop_at_first, &found))
            return found;
    return found ||
           tg_fail("no event of %s is in the chosen ranks, windows and steps; 'tracegather info' lists them",
                   trace->path);
}

struct tg_trace *tg_open_selection(const struct tg_arguments *arguments)
{
    struct tg_trace *trace = tg_trace_open(arguments->trace);
    if (!trace)
        return NULL;
    trace->comm_kernels = arguments->comm_kernels;
    struct tg_completeness completeness = tg_check_completeness(trace);
    if (!completeness.is_complete)
        tg_log("%s is incomplete: %s", trace->path, tg_why_incomplete(trace, completeness));
    if (trace->dropped > 0)
        tg_log("%" PRId64 " events were dropped from %s; 'tracegather info' says why", trace->dropped,
               trace->path);
    if (selects_anything(trace, &arguments->selection))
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
