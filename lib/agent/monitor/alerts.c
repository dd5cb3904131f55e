#include "agent/monitor/alerts.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "export/output/json.h"
#include "report/phrases.h"

struct alert {
    enum tg_alert_kind kind;
    int64_t since_step, since_time, window;
    double slowdown;
    const struct tg_ranks *ranks;
    const char *findings, *hang; /* They are JSON, or NULL. */
    char *message;
};

const char *tg_alert_kind_name(enum tg_alert_kind kind)
{
#define NAME_OF(enumerator, name) name,
    static const char *const names[] = {TG_ALERT_KINDS(NAME_OF)};
    return names[kind];
}

static void write_time(struct tg_json *json, const char *key, int64_t time)
{
    if (time == TG_NONE)
        tg_json_text_or_null(json, key, NULL);
    else
        tg_json_microseconds(json, key, time / TG_MILLISECOND);
}

static void write_alert(struct tg_json *json, const struct tg_alerts *alerts, const struct alert *alert)
{
    tg_json_open(json, NULL, '{');
    tg_json_text(json, "kind", tg_alert_kind_name(alert->kind));
    tg_json_optional(json, "step", alerts->control->windows.step);
    tg_json_optional(json, "since_step", alert->since_step);
    tg_json_share(json, "slowdown", alert->slowdown);
    write_time(json, "time", tg_now() + tg_clock_to_wall());
    write_time(json, "since_time", alert->since_time);
    tg_json_optional(json, "window", alert->window);
    tg_json_text(json, "trace", alerts->control->settings.output);
    tg_json_open(json, "ranks", '[');
    for (size_t i = 0; alert->ranks && i < alert->ranks->count; i++)
        tg_json_integer(json, NULL, alert->ranks->items[i]);
    tg_json_close(json, ']');
    tg_json_text(json, "message", alert->message);
    tg_json_value(json, "findings", alert->findings ? alert->findings : "[]");
    if (alert->hang)
        tg_json_value(json, "hang", alert->hang);
    tg_json_close(json, '}');
}

/* Returns the alert as one line, or NULL. The line breaks in the judge's JSON all lie between values. */
static char *line_of(const struct tg_alerts *alerts, const struct alert *alert)
{
    struct tg_output *output = tg_allocate(1, sizeof *output);
    output->file = memfd_create("alert", MFD_CLOEXEC);
    write_alert(&(struct tg_json){output}, alerts, alert);
    tg_output_spill(output, "", 0);
    char *line = tg_allocate(output->spilled + 1, 1), *kept = line;
    bool is_whole = !output->error && tg_read_at(output->file, line, output->spilled, 0);
    for (const char *next = line; *next; next++)
        if (*next != '\n')
            *kept++ = *next;
    *kept = '\0';
    if (output->file >= 0)
        close(output->file);
    free(output);
    if (!is_whole)
        free(line);
    return is_whole ? line : NULL;
}

static void append_for_python(const struct tg_control *control, const char *line)
{
    int file = tg_control_open_file(control, TG_FILE_ALERTS, O_WRONLY | O_CREAT | O_APPEND);
    if (file < 0)
        return;
    dprintf(file, "%s\n", line);
    close(file);
}

/* A message of ours would begin with "rank 0:", which would read as the culprit. */
static void tell(const struct tg_alerts *alerts, const char *lead, const char *message)
{
    tg_log_set_rank(TG_NONE);
    tg_log("%s: %s", lead, message);
    tg_log_set_rank(alerts->control->launch.world_size > 1 ? 0 : TG_NONE);
}

/* Frees the message. */
static void raise_alert(struct tg_alerts *alerts, struct alert alert)
{
    int32_t number = 0;
    for (int kind = 0; kind < TG_ALERT_KIND_COUNT; kind++)
        number += alerts->counts[kind];
    alerts->counts[alert.kind]++;
    tell(alerts, alert.kind == TG_RECOVERY_ALERT ? "recovery" : "alert", alert.message);
    char *line = line_of(alerts, &alert);
    if (line) {
        /* Whoever hears of the alert may look into the trace at once. */
        if (tg_writer_add_alert(alerts->writer, number, line))
            tg_writer_commit(alerts->writer);
        append_for_python(alerts->control, line);
        if (alerts->control->settings.on_alert[0])
            tg_hooks_start(&alerts->hooks, alerts->control, line);
    }
    free(line);
    free(alert.message);
}

static struct tg_phrase time_of_day(int64_t time)
{
    struct tg_phrase phrase = {""};
    struct tm parts;
    if (localtime_r(&(time_t){time / TG_SECOND}, &parts))
        strftime(phrase.text, sizeof phrase.text, "%H:%M:%S", &parts);
    return phrase;
}

static void say_stall(FILE *out, const struct tg_alerts *alerts, const struct tg_sign *sign)
{
    if (alerts->course->has_steps)
        fprintf(out, "Step %" PRId64 " took %s instead of %s.", sign->since,
                tg_duration((int64_t)sign->after).text, tg_duration((int64_t)sign->before).text);
    else
        fprintf(out, "The job stood still for about %s at %s.",
                tg_duration((int64_t)(sign->after - sign->before)).text, time_of_day(sign->since_time).text);
}

static void say_slowdown(FILE *out, const struct tg_alerts *alerts, const struct tg_sign *sign,
                         double slowdown, bool is_measured)
{
    bool has_steps = alerts->course->has_steps;
    if (sign->since == TG_NONE)
        fputs("From the start", out);
    else if (has_steps)
        fprintf(out, "Since step %" PRId64, sign->since);
    else
        fprintf(out, "Since %s", time_of_day(sign->since_time).text);
    fprintf(out, ", %s %s longer",
            has_steps     ? "steps take"
            : is_measured ? "the job takes"
                          : "the run takes",
            tg_percent(slowdown).text);
    if (!is_measured)
        fprintf(out, " than %s need.", has_steps ? "they" : "it would");
    else if (has_steps)
        fprintf(out, ": %s instead of %s.", tg_duration((int64_t)sign->after).text,
                tg_duration((int64_t)sign->before).text);
    else
        fputs(" for the same number of collectives and messages.", out);
}

static void say_recovery(FILE *out, const struct tg_alerts *alerts, const struct tg_sign *sign)
{
    char ranks[80];
    if (sign->ranks.count > 0)
        fprintf(out, "%s %s no longer %s the job.", sign->ranks.count > 1 ? "Ranks" : "Rank",
                tg_list_format(ranks, sizeof ranks, sign->ranks.items, sign->ranks.count),
                sign->ranks.count > 1 ? "slow" : "slows");
    else
        fputs("The slowdown of all ranks is over.", out);
    if (alerts->course->has_steps)
        fprintf(out, " Steps take %s.", tg_duration((int64_t)sign->after).text);
}

static void say_where_to_look(FILE *out, const struct tg_alerts *alerts, int64_t window)
{
    struct tg_bytes storage = {0};
    if (window != TG_NONE)
        fprintf(out, " See: tracegather stragglers %s --windows %" PRId64,
                tg_text_for_terminal(alerts->control->settings.output, &storage), window);
    free(storage.items);
}

void tg_alert_of_sign(struct tg_alerts *alerts, const struct tg_sign *sign, const struct tg_answer *answer,
                      int64_t window)
{
    /* The job's own past is the measure, unless it shows less than half of what the findings cost. */
    double of_gain = tg_slowdown_of_gain(answer->head.gain);
    double measured = sign->before > 0 ? fmax(sign->after / sign->before - 1, 0) : 0;
    bool is_measured = sign->kind != TG_BLIND_JOB && (sign->kind != TG_SLOW_RANK || 2 * measured >= of_gain);
    struct alert alert = {.kind = sign->kind == TG_STALL      ? TG_STALL_ALERT
                                  : sign->kind == TG_RECOVERY ? TG_RECOVERY_ALERT
                                                              : TG_SLOWDOWN_ALERT,
                          .since_step = alerts->course->has_steps ? sign->since : TG_NONE,
                          .since_time = sign->since_time,
                          .window = window,
                          .slowdown = is_measured ? measured : of_gain,
                          .ranks = sign->kind == TG_RECOVERY ? &sign->ranks : &answer->ranks,
                          .findings = answer->json};
    struct tg_sentence sentence;
    FILE *out = tg_sentence_begin(&sentence);
    if (sign->kind == TG_RECOVERY)
        say_recovery(out, alerts, sign);
    else if (sign->kind == TG_STALL)
        say_stall(out, alerts, sign);
    else
        say_slowdown(out, alerts, sign, alert.slowdown, is_measured);
    if (answer->words)
        fprintf(out, " %s", answer->words);
    else if (sign->kind != TG_RECOVERY)
        fputs(" The cause is unknown, because it could not be judged.", out);
    say_where_to_look(out, alerts, answer->head.is_of_window ? window : TG_NONE);
    alert.message = tg_sentence_end(&sentence);
    raise_alert(alerts, alert);
}

void tg_mention_stall(const struct tg_alerts *alerts, const struct tg_sign *sign, int64_t window)
{
    struct tg_sentence sentence;
    FILE *out = tg_sentence_begin(&sentence);
    say_stall(out, alerts, sign);
    say_where_to_look(out, alerts, window);
    char *message = tg_sentence_end(&sentence);
    tell(alerts, "note", message);
    free(message);
}

static struct alert about_hang(enum tg_alert_kind kind, const struct tg_hang_seen *hang)
{
    return (struct alert){kind, hang->step, hang->since + tg_clock_to_wall(), TG_NONE,
                          .ranks = &hang->culprits};
}

void tg_alert_of_hang(struct tg_alerts *alerts, const struct tg_hang_seen *hang,
                      const struct tg_answer *answer)
{
    struct alert alert = about_hang(TG_HANG_ALERT, hang);
    size_t length = strlen(answer->words);
    alert.hang = answer->json;
    alert.message =
        tg_format("The job has stood still for %s.\n%.*s", tg_duration(tg_now() - hang->since).text,
                  (int)(length > 0 ? length - 1 : 0), answer->words);
    raise_alert(alerts, alert);
}

void tg_alert_of_end_of_hang(struct tg_alerts *alerts, const struct tg_hang_seen *hang)
{
    struct alert alert = about_hang(TG_RECOVERY_ALERT, hang);
    alert.message = tg_format("The job moves again, after %s.", tg_duration(tg_now() - hang->since).text);
    raise_alert(alerts, alert);
}
