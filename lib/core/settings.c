#include "core/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "core/log.h"
#include "core/setting_types.h"
#include "core/spelling.h"

#define VARIABLE_PREFIX "TRACEGATHER_"
#define FIELD(name) offsetof(struct tg_settings, name), sizeof((struct tg_settings *)0)->name

static const struct tg_setting {
    const char *name;
    const char *value; /* for the help; NULL for a flag. For a choice or a set, the words in enum order */
    const struct tg_setting_type *type;
    size_t offset, size;
    const char *fallback;
    const char *help;
} table[] = {
    {"output", "TRACE", &tg_type_text, FIELD(output), "trace.h5",
     "The trace to write (also -o). An existing file is renamed with a numbered suffix."},
    {"output-dir", "FOLDER", &tg_type_text, FIELD(output_dir), NULL,
     "The folder in which a relative --output lies. Without it: the current one."},
    {"step-range", "NAME", &tg_type_text, FIELD(step_range), NULL,
     "Each range of this name starts a step. Without it, tracegather_step() does."},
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
    {"capture", "schedule|api|trigger", &tg_type_choice, FIELD(capture), "schedule",
     "What opens a window: the steps above (the whole run if none is given), cudaProfilerStart or "
     "tracegather_start(), or tracegather trigger."},
    {"discrete", NULL, &tg_type_flag, FIELD(discrete), NULL,
     "Windows are opened as with --capture api, but only in the schedule's active steps."},
    {"trigger-signal", "SIGNAL", &tg_type_signal, FIELD(trigger_signal), NULL,
     "With --capture trigger, this signal opens a window of --active steps, or of --window-seconds in a "
     "program without steps."},
    {"window-seconds", "SECONDS", &tg_type_seconds, FIELD(window_length), "2",
     "The length of a window that does not follow steps or API calls."},
    {"ranks", "LIST", &tg_type_list, FIELD(ranks), "all",
     "The ranks that record, such as 0,4-7. Rank 0 writes the trace in any case."},
    {"sources", "nvtx,mpi,cuda,nccl,memory", &tg_type_set, FIELD(sources), "nvtx,mpi,cuda,nccl",
     "What to collect. memory is the bytes allocated on each GPU, as a counter."},
    {"detach-cupti", NULL, &tg_type_flag, FIELD(detach_cupti), NULL,
     "After the last window of --steps or --repeat, detach CUPTI from the program. With CUDA graphs this "
     "needs CUPTI 12.6 or later."},
    {"live", NULL, &tg_type_flag, FIELD(live), NULL,
     "After each window, rank 0 prints a one-line verdict on standard error."},
    {"mpi", "auto|program|agent", &tg_type_choice, FIELD(mpi), "auto",
     "Who calls MPI_Init and so carries the gather: the program, or tracegather for a program without MPI."},
    {"spool-limit", "SIZE", &tg_type_size, FIELD(spool_limit), "512M",
     "A process's most unshipped data (64K at least). Past it, events are dropped and counted."},
    {"spool-dir", "FOLDER", &tg_type_text, FIELD(spool_dir), NULL,
     "Node-local storage for unshipped data. Without it: $TMPDIR, else /tmp."},
    {"defer", NULL, &tg_type_flag, FIELD(defer), NULL,
     "No gather during the job; tracegather merge does the work afterwards."},
    {"timeout", "SECONDS", &tg_type_seconds, FIELD(timeout), "30",
     "The longest that a flush or the job's end waits for an agent that makes no progress."},
    {"hang-timeout", "SECONDS", &tg_type_seconds, FIELD(hang_timeout), NULL,
     "A rank that is silent for this long saves its state for tracegather hang. The job goes on."},
    {"max-drift", "PPM", &tg_type_ppm, FIELD(max_drift_ppm), "500",
     "Assumed by the clock bound: the most that the rates of two ranks' clocks differ."},
    {"max-wander", "PPM", &tg_type_ppm, FIELD(max_wander_ppm), "2",
     "Assumed by the clock bound: the most that this difference strays from its measured mean."},
    {"off", NULL, &tg_type_flag, FIELD(off), NULL, "Trace nothing, even in a program linked to the library."},
};

enum {
    SETTING_COUNT = TG_COUNT(table)
};

/* What the user said of each setting, and where. */
struct given {
    const char *text[SETTING_COUNT];
    bool from_variable[SETTING_COUNT];
};

static const char *const window_options[] = {"active",     "wait",  "warmup", "repeat",
                                             "skip-first", "every", "steps",  NULL};

/* Is false. */
#define refuse(settings, ...) (snprintf((settings)->error, sizeof(settings)->error, __VA_ARGS__), false)

struct variable_name {
    char text[48];
};

static struct variable_name variable_of(const struct tg_setting *setting)
{
    struct variable_name name;
    snprintf(name.text, sizeof name.text, VARIABLE_PREFIX "%s", setting->name);
    for (char *next = name.text; *next; next++)
        *next = (char)(*next == '-' ? '_' : toupper((unsigned char)*next));
    return name;
}

static int find_setting(const char *name, size_t length)
{
    for (int i = 0; i < SETTING_COUNT; i++)
        if (strlen(table[i].name) == length && memcmp(table[i].name, name, length) == 0)
            return i;
    return -1;
}

static struct tg_spelling nearest_option(const char *word)
{
    word += strspn(word, "-");
    struct tg_spelling spelling = tg_spelling_of(word, strcspn(word, "="));
    for (int i = 0; i < SETTING_COUNT; i++)
        tg_spelling_offer(&spelling, "--", table[i].name);
    return spelling;
}

static bool was_given(const struct given *given, const char *name)
{
    return given->text[find_setting(name, strlen(name))] != NULL;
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

static bool collect_options(struct tg_settings *settings, struct given *given, int argc, char *const *argv,
                            int *used)
{
    int next = 0;
    while (next < argc && argv[next][0] == '-') {
        const char *word = argv[next++];
        if (strcmp(word, "--") == 0)
            break;
        if (strcmp(word, "-o") == 0)
            word = "--output";
        size_t length = strcspn(word, "=");
        int index = word[1] == '-' ? find_setting(word + 2, length - 2) : -1;
        if (index < 0)
            return refuse(settings, "unknown option '%.200s'%s; see 'tracegather run --help'", word,
                          nearest_option(word).hint);

        given->from_variable[index] = false;
        if (word[length] == '=')
            given->text[index] = word + length + 1;
        else if (!table[index].value)
            given->text[index] = "1";
        else if (next < argc && strcmp(argv[next], "--") != 0)
            given->text[index] = argv[next++];
        else
            return refuse(settings, "%s needs a value: %s", word, table[index].type->expected);
    }
    *used = next;
    return true;
}

static bool parse_all(struct tg_settings *settings, const struct given *given)
{
    for (int i = 0; i < SETTING_COUNT; i++) {
        const struct tg_setting *setting = &table[i];
        const char *text = given->text[i] ? given->text[i] : setting->fallback;
        struct tg_setting_field field = {(char *)settings + setting->offset, setting->size, setting->value};
        if (!text || setting->type->parse(text, field))
            continue;
        bool lists_words = setting->type == &tg_type_choice || setting->type == &tg_type_set;
        return refuse(settings, "%s%s: '%.200s' is not %s%s", given->from_variable[i] ? "" : "--",
                      given->from_variable[i] ? variable_of(setting).text : setting->name, text,
                      setting->type->expected, lists_words ? setting->value : "");
    }
    return true;
}

/* Fails if any of the NULL-terminated names was given. */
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
    if (settings->capture == TG_CAPTURE_TRIGGER)
        return excludes(settings, given, "capture trigger", window_options + 1) &&
               excludes(settings, given, "capture trigger", (const char *[]){"discrete", NULL});
    if (settings->trigger_signal)
        return refuse(settings, "--trigger-signal needs --capture trigger");
    if (settings->capture == TG_CAPTURE_API)
        return excludes(settings, given, "capture api", window_options);
    return resolve_schedule(settings, given);
}

static bool place_in(struct tg_settings *settings, const char *folder, char path[PATH_MAX])
{
    char joined[2 * PATH_MAX];
    if (path[0] == '/' || path[0] == '\0' || folder[0] == '\0')
        return true;
    snprintf(joined, sizeof joined, "%s/%s", strcmp(folder, "/") == 0 ? "" : folder, path);
    return tg_copy_text(path, PATH_MAX, joined) || refuse(settings, "the path '%.200s' is too long", joined);
}

/* The program may change its folder. */
static bool make_paths_absolute(struct tg_settings *settings)
{
    char current[PATH_MAX];
    if (!getcwd(current, sizeof current))
        current[0] = '\0';
    return place_in(settings, settings->output_dir, settings->output) &&
           place_in(settings, current, settings->output) && place_in(settings, current, settings->spool_dir);
}

static void describe(struct tg_settings *settings, const struct given *given)
{
    for (int i = 0; i < SETTING_COUNT; i++) {
        size_t offset = table[i].offset - offsetof(struct tg_settings, schedule);
        bool unused = offset < sizeof settings->schedule &&
                      (settings->capture != TG_CAPTURE_SCHEDULE || settings->every || settings->steps.end);
        const char *text = given->text[i] ? given->text[i] : unused ? NULL : table[i].fallback;
        size_t length = strlen(settings->description);
        if (text)
            snprintf(settings->description + length, sizeof settings->description - length, "%s=%s\n",
                     table[i].name, text);
    }
}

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
    describe(settings, given);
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

static void override(struct given *given, const struct given *above)
{
    bool above_chooses_windows = false;
    for (int i = 0; i < SETTING_COUNT; i++)
        above_chooses_windows |= above->text[i] && chooses_windows(table[i].name);
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (above->text[i] || (above_chooses_windows && chooses_windows(table[i].name))) {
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
    /* `run` resolved its path before the program could change its folder. */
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
        text += length + (text[length] == ' ');
    }
}

void tg_settings_print_help(FILE *out)
{
    for (const struct tg_setting *setting = table; setting < table + SETTING_COUNT; setting++) {
        fprintf(out, "  --%s%s%s  (%s%s%s)\n", setting->name, setting->value ? " " : "",
                setting->value ? setting->value : "", variable_of(setting).text,
                setting->fallback ? "; default " : "", setting->fallback ? setting->fallback : "");
        print_wrapped(out, setting->help);
    }
}

void tg_settings_print_markdown(FILE *out)
{
    fputs("| Option | Variable | Default | Meaning |\n|---|---|---|---|\n", out);
    for (const struct tg_setting *setting = table; setting < table + SETTING_COUNT; setting++) {
        fprintf(out, "| `--%s%s", setting->name, setting->value ? " " : "");
        for (const char *next = setting->value; next && *next; next++)
            fprintf(out, "%s%c", *next == '|' ? "\\" : "", *next);
        fprintf(out, "` | `%s` | %s | %s |\n", variable_of(setting).text,
                setting->fallback ? setting->fallback : "", setting->help);
    }
}
