#include "core/settings.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "core/log.h"
#include "core/options.h"

#define VARIABLE_PREFIX "TRACEGATHER_"
/* The verdict needs four samples to name a function. One that holds a tenth of 3 s gets nine at this rate. */
#define MONITORS_SAMPLE_RATE "29"

#define FIELD(member) TG_OPTION_FIELD(struct tg_settings, member)

/* The columns are the name, the value's name, the type, the field, the default and the help. */
static const struct tg_option table[] = {
    {"output", "TRACE", &tg_type_text, FIELD(output), "trace.h5",
     "The trace to write (also -o). An existing file is renamed with a numbered suffix.", .letter = 'o'},
    {"output-dir", "FOLDER", &tg_type_text, FIELD(output_dir), NULL,
     "The folder in which a relative --output lies. Without it: the current one."},
    {"step-range", "NAME", &tg_type_text, FIELD(step_range), NULL,
     "Each range of this name, or each return of this MPI call, starts a step. Without it, "
     "tracegather_step() does, or else PyTorch's optimizer."},
    {"wait", "W", &tg_type_count, FIELD(schedule.wait), "0", "Steps skipped at the start of each cycle."},
    {"warmup", "U", &tg_type_count, FIELD(schedule.warmup), "1",
     "Steps before each window in which GPU tracing runs but nothing is kept."},
    {"active", "A", &tg_type_positive, FIELD(schedule.active), "1", "Steps in each window."},
    {"repeat", "R", &tg_type_count, FIELD(schedule.repeat), "0",
     "Cycles to record, counted from the first; 0 is without end."},
    {"skip-first", "N", &tg_type_count, FIELD(schedule.skip_first), "0",
     "The step with which the first cycle begins."},
    {"every", "N", &tg_type_positive, FIELD(every), NULL, "Steps in each cycle, in place of --wait."},
    {"steps", "A:B", &tg_type_interval, FIELD(steps), NULL, "One window, of steps A to B-1."},
    {"first-step", "N", &tg_type_count, FIELD(first_step), "0",
     "The number of the first step. Cycles follow these numbers, so a resumed job records the same steps."},
    {"capture", "schedule|api|trigger|monitor", &tg_type_choice, FIELD(capture), "schedule",
     "What opens a window: the steps above (the whole run if none is given), cudaProfilerStart or "
     "tracegather_start(), or tracegather trigger. monitor keeps a summary of every step, and a window only "
     "where the job slows down."},
    {"on-alert", "COMMAND", &tg_type_text, FIELD(on_alert), NULL,
     "With --capture monitor, the shell runs this on rank 0's node for each alert, which it reads on "
     "standard input as one line of JSON."},
    {"metrics", "FILE", &tg_type_text, FIELD(metrics), NULL,
     "With --capture monitor, this file is kept current in Prometheus's text format."},
    {"discrete", NULL, &tg_type_flag, FIELD(discrete), NULL,
     "Windows are opened as with --capture api, but only in the schedule's active steps."},
    {"trigger-signal", "SIGNAL", &tg_type_signal, FIELD(trigger_signal), NULL,
     "With --capture trigger, this signal opens a window of --active steps, or of --window-seconds in a "
     "program without steps."},
    {"window-seconds", "SECONDS", &tg_type_seconds, FIELD(window_length), "2",
     "The length of a window that does not follow steps or API calls."},
    {"ranks", "LIST", &tg_type_list, FIELD(ranks), "all",
     "The ranks that record, such as 0,4-7. Rank 0 writes the trace in any case."},
    {"sources", TG_ALL_SOURCES, &tg_type_set, FIELD(sources), TG_DEFAULT_SOURCES,
     "What to collect. memory is the bytes allocated on each GPU, as a counter. os is the threads' time on "
     "and off the CPU, and the system's counters. nccl-events times NCCL's kernels without CUPTI. "
     "torch is PyTorch's steps, phases and ranges, and gloo's operations."},
    {"sample-rate", "HZ", &tg_type_sample_rate, FIELD(sample_rate), "99",
     "How many stacks are taken of each thread in a second. Under --capture monitor the default "
     "is " MONITORS_SAMPLE_RATE "."},
    {"detach-cupti", NULL, &tg_type_flag, FIELD(detach_cupti), NULL,
     "After the last window of --steps or --repeat, detach CUPTI from the program. With CUDA graphs this "
     "needs CUPTI 12.6 or later."},
    {"live", NULL, &tg_type_flag, FIELD(live), NULL,
     "After each window, rank 0 prints a one-line verdict on standard error."},
    {"mpi", "auto|program|agent", &tg_type_choice, FIELD(mpi), "auto",
     "Who calls MPI_Init and so carries the gather: the program, or tracegather for a program without MPI."},
    {"spool-limit", "SIZE", &tg_type_spool_size, FIELD(spool_limit), "512M",
     "A process's most unshipped data (64K at least). Past it, events are dropped and counted."},
    {"spool-dir", "FOLDER", &tg_type_text, FIELD(spool_dir), NULL,
     "Node-local storage for unshipped data. Without it: $TMPDIR, else /tmp."},
    {"defer", NULL, &tg_type_flag, FIELD(defer), NULL,
     "No gather during the job; tracegather merge does the work afterwards."},
    {"timeout", "SECONDS", &tg_type_seconds, FIELD(timeout), "30",
     "The longest that the job waits for the tracer, or a flush for other ranks, without progress."},
    {"hang-timeout", "SECONDS", &tg_type_seconds, FIELD(hang_timeout), NULL,
     "A rank that is silent for this long saves its state for tracegather hang. The job goes on."},
    {"max-drift", "PPM", &tg_type_ppm, FIELD(max_drift_ppm), "500",
     "Assumed by the clock bound: the most that the rates of two ranks' clocks differ."},
    {"max-wander", "PPM", &tg_type_ppm, FIELD(max_wander_ppm), "2",
     "Assumed by the clock bound: the most that this difference strays from its measured mean."},
    {"off", NULL, &tg_type_flag, FIELD(off), NULL, "Trace nothing, even in a program linked to the library."},
    {NULL},
};

enum {
    SETTING_COUNT = TG_COUNT(table) - 1
};

/* The text that the user gave for each row of the table (NULL for none), and where it came from. */
struct given {
    const char *text[SETTING_COUNT];
    bool from_variable[SETTING_COUNT];
};

/* The options of a schedule. "active" must be first: it is the only one that --capture trigger also takes. */
static const char *const window_options[] = {"active",     "wait",  "warmup", "repeat",
                                             "skip-first", "every", "steps",  NULL};

/* Stores the message and evaluates to false, so that callers can `return refuse(...)`. */
#define refuse(settings, ...) (snprintf((settings)->error, sizeof(settings)->error, __VA_ARGS__), false)

struct variable_name {
    char text[48];
};

static struct variable_name variable_of(const struct tg_option *setting)
{
    struct variable_name name;
    snprintf(name.text, sizeof name.text, VARIABLE_PREFIX "%s", setting->name);
    for (char *next = name.text; *next; next++)
        *next = (char)(*next == '-' ? '_' : toupper((unsigned char)*next));
    return name;
}

static bool was_given(const struct given *given, const char *name)
{
    const struct tg_option *setting = tg_option_named(table, name, strlen(name));
    assert(setting);
    return given->text[setting - table] != NULL;
}

static bool any_was_given(const struct given *given, const char *const *names)
{
    while (*names && !was_given(given, *names))
        names++;
    return *names != NULL;
}

static struct given collect_variables(void)
{
    struct given given = {0};
    for (int i = 0; i < SETTING_COUNT; i++) {
        const char *text = getenv(variable_of(&table[i]).text);
        given.text[i] = text && *text ? text : NULL;
        given.from_variable[i] = true;
    }
    return given;
}

/* Reads options up to the first operand, which is the program. `used` gets the number of words before it. */
static bool collect_options(struct tg_settings *settings, struct given *given, int argc, char *const *argv,
                            int *used)
{
    struct tg_command_line line = {table, TG_STYLE_EXACT, argc, argv};
    struct tg_argument argument = tg_next_argument(&line);
    for (; argument.kind == TG_ARGUMENT_OPTION; argument = tg_next_argument(&line)) {
        given->text[argument.option - table] = argument.text;
        given->from_variable[argument.option - table] = false;
    }
    if (argument.kind == TG_ARGUMENT_UNKNOWN_OPTION)
        return refuse(settings, "unknown option '%.200s'%s; see 'tracegather run --help'", argument.word,
                      tg_nearest_option(table, argument.word).hint);
    if (argument.kind == TG_ARGUMENT_MISSING_VALUE)
        return refuse(settings, "--%s needs a value: %s", argument.option->name,
                      argument.option->type->expected);
    *used = argument.kind == TG_ARGUMENT_OPERAND ? line.next - 1 : line.next;
    return true;
}

static bool parse_all(struct tg_settings *settings, const struct given *given)
{
    for (int i = 0; i < SETTING_COUNT; i++) {
        const struct tg_option *setting = &table[i];
        const char *text = given->text[i] ? given->text[i] : setting->default_text;
        if (text && !tg_option_set(setting, text, settings))
            return refuse(settings, "%s%s: '%.200s' %s", given->from_variable[i] ? "" : "--",
                          given->from_variable[i] ? variable_of(setting).text : setting->name, text,
                          tg_option_complaint(setting).text);
    }
    return true;
}

/* Refuses `option` if any of the other options was given too. NULL ends the list of their names. */
static bool excludes(struct tg_settings *settings, const struct given *given, const char *option,
                     const char *const *names)
{
    for (; *names; names++)
        if (was_given(given, *names))
            return refuse(settings, "--%s cannot be combined with --%s", option, *names);
    return true;
}

static bool resolve_schedule(struct tg_settings *settings, const struct given *given)
{
    struct tg_schedule *schedule = &settings->schedule;
    if (was_given(given, "steps")) {
        schedule->warmup = TG_MIN(schedule->warmup, settings->steps.first);
        schedule->wait = settings->steps.first - schedule->warmup;
        schedule->active = settings->steps.end - settings->steps.first;
        schedule->repeat = 1;
        return excludes(settings, given, "steps",
                        (const char *[]){"wait", "active", "repeat", "skip-first", "every", NULL});
    }
    if (was_given(given, "every")) {
        schedule->wait = settings->every - schedule->warmup - schedule->active;
        if (schedule->wait < 0)
            return refuse(settings,
                          "--every %" PRId64 " is less than --warmup %" PRId64 " plus --active %" PRId64,
                          settings->every, schedule->warmup, schedule->active);
        return excludes(settings, given, "every", (const char *[]){"wait", NULL});
    }
    if (!any_was_given(given, window_options))
        settings->capture = settings->discrete ? TG_CAPTURE_API : TG_CAPTURE_WHOLE_RUN;
    return true;
}

static bool resolve_capture(struct tg_settings *settings, const struct given *given)
{
    /* Spool folders hold these numbers, so the word `monitor` has come to stand at the whole run's place. */
    if (settings->capture == TG_CAPTURE_WHOLE_RUN) {
        settings->capture = TG_CAPTURE_MONITOR;
        return excludes(settings, given, "capture monitor", window_options) &&
               excludes(settings, given, "capture monitor",
                        (const char *[]){"discrete", "trigger-signal", "defer", NULL});
    }
    if (settings->on_alert[0] || settings->metrics[0])
        return refuse(settings, "--%s needs --capture monitor",
                      settings->on_alert[0] ? "on-alert" : "metrics");
    if (settings->capture == TG_CAPTURE_TRIGGER)
        return excludes(settings, given, "capture trigger", window_options + 1) &&
               excludes(settings, given, "capture trigger", (const char *[]){"discrete", NULL});
    if (settings->trigger_signal)
        return refuse(settings, "--trigger-signal needs --capture trigger");
    if (settings->capture == TG_CAPTURE_API)
        return excludes(settings, given, "capture api", window_options);
    return resolve_schedule(settings, given);
}

static bool prefix_with_folder(struct tg_settings *settings, const char *folder, char path[PATH_MAX])
{
    char full[2 * PATH_MAX];
    if (path[0] == '/' || path[0] == '\0' || folder[0] == '\0')
        return true;
    snprintf(full, sizeof full, "%s/%s", strcmp(folder, "/") == 0 ? "" : folder, path);
    return tg_copy_text(path, PATH_MAX, full) || refuse(settings, "the path '%.200s' is too long", full);
}

/* Paths are made absolute at once, because the program may change its working folder. */
static bool make_paths_absolute(struct tg_settings *settings)
{
    char current[PATH_MAX];
    if (!getcwd(current, sizeof current))
        current[0] = '\0';
    return prefix_with_folder(settings, settings->output_dir, settings->output) &&
           prefix_with_folder(settings, current, settings->output) &&
           prefix_with_folder(settings, current, settings->metrics) &&
           prefix_with_folder(settings, current, settings->spool_dir);
}

/* Fills `description`. It leaves out the defaults of a schedule that is not in use. */
static void describe(struct tg_settings *settings, const struct given *given)
{
    for (int i = 0; i < SETTING_COUNT; i++) {
        size_t offset = table[i].offset - offsetof(struct tg_settings, schedule);
        bool unused = offset < sizeof settings->schedule &&
                      (settings->capture != TG_CAPTURE_SCHEDULE || settings->every || settings->steps.end);
        const char *text = given->text[i];
        if (!text && !unused)
            text = table[i].default_text;
        size_t length = strlen(settings->description);
        if (text)
            snprintf(settings->description + length, sizeof settings->description - length, "%s=%s\n",
                     table[i].name, text);
    }
}

/* Fills `options`, so that a profile in the program can tell them from variables. */
static void keep_options(struct tg_settings *settings, const struct given *given)
{
    char *next = settings->options;
    const char *last = next + sizeof settings->options - 1;
    for (int i = 0; i < SETTING_COUNT; i++)
        if (!given->from_variable[i] &&
            strlen(table[i].name) + strlen(given->text[i]) + 4 <= (size_t)(last - next))
            next += snprintf(next, (size_t)(last - next), "--%s=%s", table[i].name, given->text[i]) + 1;
}

static bool resolve(struct tg_settings *settings, const struct given *given)
{
    if (!parse_all(settings, given) || !resolve_capture(settings, given))
        return false;
    struct given in_force = *given;
    if (settings->capture == TG_CAPTURE_MONITOR && !was_given(given, "sample-rate")) {
        const struct tg_option *rate = tg_option_named(table, "sample-rate", strlen("sample-rate"));
        in_force.text[rate - table] = MONITORS_SAMPLE_RATE;
        tg_option_set(rate, MONITORS_SAMPLE_RATE, settings);
    }
    describe(settings, &in_force);
    return make_paths_absolute(settings);
}

bool tg_settings_read(struct tg_settings *settings, int argc, char *const *argv, int *used)
{
    struct given given = collect_variables();
    memset(settings, 0, sizeof *settings);
    if (!collect_options(settings, &given, argc, argv, used) || !resolve(settings, &given))
        return tg_fail("%s", settings->error);
    keep_options(settings, &given);
    return true;
}

static bool chooses_windows(const char *name)
{
    for (const char *const *option = window_options; *option; option++)
        if (strcmp(name, *option) == 0)
            return true;
    return strcmp(name, "capture") == 0 || strcmp(name, "trigger-signal") == 0;
}

/* Replaces settings with those of an origin that takes precedence. Two origins' schedules are never mixed. */
static void override(struct given *given, const struct given *above)
{
    bool above_chooses_windows = false;
    for (int i = 0; i < SETTING_COUNT; i++)
        above_chooses_windows |= above->text[i] && chooses_windows(table[i].name);
    const char *capture = above->text[tg_option_named(table, "capture", strlen("capture")) - table];
    bool ends_monitoring = above_chooses_windows && !(capture && strcmp(capture, "monitor") == 0);
    for (int i = 0; i < SETTING_COUNT; i++) {
        bool needs_monitoring =
            strcmp(table[i].name, "on-alert") == 0 || strcmp(table[i].name, "metrics") == 0;
        if (above->text[i] || (above_chooses_windows && chooses_windows(table[i].name)) ||
            (ends_monitoring && needs_monitoring)) {
            given->text[i] = above->text[i];
            given->from_variable[i] = false;
        }
    }
}

bool tg_settings_read_profile(struct tg_settings *settings, char *const *options,
                              const struct tg_settings *run)
{
    struct given given = collect_variables(), of_profile = {0}, of_run = {0};
    int used;
    memset(settings, 0, sizeof *settings);
    for (; *options; options++)
        if (!collect_options(settings, &of_profile, 1, options, &used))
            return false;
    for (const char *option = run ? run->options : ""; *option; option += strlen(option) + 1)
        collect_options(settings, &of_run, 1, (char *const *)&option, &used);
    override(&given, &of_profile);
    override(&given, &of_run);
    if (!resolve(settings, &given))
        return false;
    if (settings->capture == TG_CAPTURE_WHOLE_RUN)
        settings->capture = TG_CAPTURE_API;
    /* The path that `run` resolved is kept, because the program may have changed its working folder since. */
    if (run && (was_given(&of_run, "output") ||
                !any_was_given(&of_profile, (const char *[]){"output", "output-dir", NULL})))
        memcpy(settings->output, run->output, sizeof settings->output);
    return true;
}

void tg_settings_check_variables(void)
{
    for (char **entry = environ; *entry; entry++) {
        if (strncmp(*entry, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) != 0)
            continue;
        size_t length = strcspn(*entry, "="), skipped = strlen(VARIABLE_PREFIX);
        struct tg_spelling spelling = tg_spelling_of(*entry + skipped, length - skipped);
        bool known = false;
        for (int i = 0; i < SETTING_COUNT; i++) {
            struct variable_name name = variable_of(&table[i]);
            known |= strlen(name.text) == length && memcmp(name.text, *entry, length) == 0;
            tg_spelling_offer(&spelling, VARIABLE_PREFIX, name.text + skipped);
        }
        if (!known)
            tg_log("%.*s is no setting and has no effect%s; see 'tracegather run --help'", (int)length,
                   *entry, spelling.hint);
    }
}

static void print_wrapped(FILE *out, const char *text)
{
    enum {
        WIDTH = 72
    };
    while (*text) {
        size_t length = strlen(text);
        if (length > WIDTH)
            for (length = WIDTH; length > 1 && text[length] != ' ';)
                length--;
        fprintf(out, "      %.*s\n", (int)length, text);
        text += length;
        if (*text == ' ')
            text++;
    }
}

void tg_settings_print_help(FILE *out)
{
    for (const struct tg_option *setting = table; setting < table + SETTING_COUNT; setting++) {
        fprintf(out, "  --%s%s%s  (%s%s%s)\n", setting->name, setting->value ? " " : "",
                setting->value ? setting->value : "", variable_of(setting).text,
                setting->default_text ? "; default " : "",
                setting->default_text ? setting->default_text : "");
        print_wrapped(out, setting->help);
    }
}

void tg_settings_print_markdown(FILE *out)
{
    fputs("| Option | Variable | Default | Meaning |\n|---|---|---|---|\n", out);
    for (const struct tg_option *setting = table; setting < table + SETTING_COUNT; setting++) {
        fprintf(out, "| `--%s%s", setting->name, setting->value ? " " : "");
        for (const char *next = setting->value; next && *next; next++)
            fprintf(out, "%s%c", *next == '|' ? "\\" : "", *next);
        fprintf(out, "` | `%s` | %s | %s |\n", variable_of(setting).text,
                setting->default_text ? setting->default_text : "", setting->help);
    }
}
