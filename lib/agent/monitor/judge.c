/* The judge's file holds the question, and then the answer's JSON and words, each with a zero byte, its head
 * and its ranks. */
#include "agent/monitor/judge.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/children.h"
#include "agent/unread.h"
#include "analysis/hang/diagnose.h"
#include "analysis/hang/questioning.h"
#include "analysis/monitor/routines.h"
#include "core/clock.h"
#include "core/log.h"
#include "report/hang/output.h"
#include "report/phrases.h"
#include "report/report.h"
#include "report/sentences.h"
#include "runtime/control/control.h"

enum {
    JUDGED_BATCHES = 64 /* of a rank's summaries. They last longer than the monitor waits for a window. */
};

bool tg_judge_start(struct tg_judge *judge, const char *trace, struct tg_question question)
{
    struct tg_path agent = tg_path_installed(TG_HELPER_PREFIX TG_FILE_AGENT);
    *judge = (struct tg_judge){.file = memfd_create("judge", MFD_CLOEXEC), .started_at = tg_now()};
    int cause = judge->file >= 0 && write(judge->file, &question, sizeof question) == sizeof question
                    ? tg_start_child((char *[]){agent.text, (char *)trace, TG_MODE_JUDGE, NULL}, judge->file,
                                     &judge->process)
                    : errno;
    if (!cause)
        return true;
    if (judge->file >= 0)
        close(judge->file);
    judge->process = 0;
    return tg_fail("cannot start %s: %s; the monitor names no cause", agent.text, strerror(cause));
}

static char *take_text(struct tg_unread *unread)
{
    char *text = tg_format("%s", unread->next);
    unread->next = TG_MIN(unread->next + strlen(text) + 1, unread->end);
    return text;
}

static void read_answer(int file, struct tg_answer *answer)
{
    size_t size = (size_t)lseek(file, 0, SEEK_END) - sizeof(struct tg_question);
    char *content = tg_allocate(size + 1, 1);
    struct tg_unread unread = {content, content + size};
    if (tg_read_at(file, content, size, sizeof(struct tg_question))) {
        answer->json = take_text(&unread);
        answer->words = take_text(&unread);
        tg_read_bytes(&unread, &answer->head, sizeof answer->head);
        for (int rank; tg_read_bytes(&unread, &rank, sizeof rank);)
            TG_APPEND(answer->ranks, rank);
    }
    free(content);
}

bool tg_judge_collect(struct tg_judge *judge, struct tg_answer *answer)
{
    int status = 0;
    *answer = (struct tg_answer){0};
    if (!judge->process)
        return true;
    if (waitpid(judge->process, &status, WNOHANG) == 0)
        return false;
    if (status == 0)
        read_answer(judge->file, answer);
    close(judge->file);
    judge->process = 0;
    return true;
}

void tg_judge_stop(struct tg_judge *judge)
{
    tg_stop_child(&judge->process, judge->file);
}

void tg_answer_free(struct tg_answer *answer)
{
    free(answer->ranks.items);
    free(answer->words);
    free(answer->json);
    *answer = (struct tg_answer){0};
}

/* A rank that computes a little longer than its peers is only a minor finding in a window, since healthy
 * cores differ too. It is more than that if the job was faster before. */
static void promote_minor(struct tg_verdict *verdict, int rank)
{
    for (size_t i = 0; verdict->findings.count == 0 && i < verdict->minor.count; i++) {
        struct tg_finding *finding = &verdict->minor.items[i];
        if (!tg_is_straggler_scope(finding->scope) || !tg_has_rank(&finding->ranks, rank) ||
            finding->gain_if_removed < tg_default_parameters.alert_gain)
            continue;
        TG_APPEND(verdict->findings, *finding);
        *finding = verdict->minor.items[--verdict->minor.count];
    }
}

static bool lies_in_chore(const struct tg_finding *finding)
{
    const struct tg_explanation *why = &finding->why;
    bool is_chore = tg_is_chore(finding->cause);
    for (uint32_t node = why->function; node; node = why->tree.nodes.items[node].caller)
        is_chore |= tg_is_chore(tg_function_at(why, node));
    return is_chore;
}

/* Frees the text. */
static void say(FILE *out, char *text)
{
    struct tg_bytes storage = {0};
    if (*text)
        fprintf(out, "%s%s", ftell(out) > 0 ? " " : "", tg_text_for_terminal(text, &storage));
    free(storage.items);
    free(text);
}

/* A stall is most of its window, so its gain would say nothing of the run. Steps are the job's own, but
 * iterations count from the window's start. */
static char *say_verdict(const struct tg_stragglers *result, bool is_stall)
{
    const struct tg_findings *findings = &result->verdict.findings;
    struct tg_sentence sentence;
    FILE *out = tg_sentence_begin(&sentence);
    if (findings->count == 0) {
        tg_print_brief_verdict(out, result);
        return tg_sentence_end(&sentence);
    }
    if (result->table.rounds.loop)
        fputs("In the window that was kept:", out);
    say(out, tg_say_finding(result, findings->items));
    if (!is_stall)
        say(out, tg_say_gain(result, findings->items));
    say(out, tg_say_advice(result, findings->items));
    return tg_sentence_end(&sentence);
}

/* An evaluation or a stall may fall into the window of a lasting slowdown, and is no part of that. */
static void keep_lasting(struct tg_findings *findings, const struct tg_stragglers *result)
{
    size_t kept = 0;
    for (size_t i = 0; i < findings->count; i++) {
        struct tg_finding *finding = &findings->items[i];
        bool is_rare = 2 * finding->periods.count < result->table.rounds.each.count;
        if (finding->shape == TG_ONE_OFF || (is_rare && lies_in_chore(finding)))
            tg_finding_free(finding);
        else
            findings->items[kept++] = *finding;
    }
    findings->count = kept;
}

/* A window that begins near the slowdown's first step may show that more exactly than the ranks' sums did. */
static int64_t first_step_of(const struct tg_stragglers *result, struct tg_question question)
{
    const struct tg_findings *findings = &result->verdict.findings;
    const struct tg_periods *periods = &result->table.periods;
    if (question.since_step == TG_NONE || findings->count == 0 || findings->items->since == 0 ||
        !periods->are_steps)
        return question.since_step;
    bool is_near = 3 * (periods->numbers.items[1] - question.since_step) <= (int64_t)periods->numbers.count;
    return is_near ? periods->numbers.items[findings->items->since] : question.since_step;
}

static void describe_verdict(struct tg_answer *answer, const struct tg_stragglers *result, int rank_count)
{
    const struct tg_findings *findings = &result->verdict.findings;
    for (int rank = 0; rank < rank_count; rank++) {
        bool is_blamed = false;
        for (size_t i = 0; i < findings->count; i++)
            is_blamed |= tg_has_rank(&findings->items[i].ranks, rank);
        if (is_blamed)
            TG_APPEND(answer->ranks, rank);
    }
    answer->head.gain = findings->count > 1 ? result->verdict.gain_of_all : 0;
    for (size_t i = 0; i < findings->count; i++)
        answer->head.gain = fmax(answer->head.gain, findings->items[i].gain_if_removed);
    answer->head.has_found = findings->count > 0;
    answer->head.is_chore = findings->count > 0 && lies_in_chore(findings->items);
}

static struct tg_selection select_summaries(const struct tg_trace *trace, struct tg_question question)
{
    int64_t origin = trace->origin + trace->ranks[trace->root].note->to_wall;
    if (question.steps.end > 0)
        return (struct tg_selection){.steps = question.steps};
    return (struct tg_selection){
        .elapsed = {TG_MAX(question.times.first - origin, 0), TG_MAX(question.times.end - origin, 1)}};
}

static bool judge_trace(const struct tg_trace *trace, struct tg_question question, struct tg_json *json,
                        struct tg_answer *answer)
{
    const struct tg_resources resources = {.threads = 1};
    struct tg_path window = tg_path_format("%" PRId64, question.window);
    struct tg_stragglers results[2] = {0}, *chosen = NULL;
    if (question.window != TG_NONE &&
        tg_judge_events(&results[0], trace, &(struct tg_selection){.windows = window.text}, resources))
        chosen = &results[0];
    struct tg_selection selection = select_summaries(trace, question);
    if ((!chosen || chosen->verdict.kind == TG_VERDICT_UNKNOWN) &&
        tg_judge_summaries(&results[1], trace, &selection, resources) && results[1].table.sums &&
        (!chosen || results[1].verdict.kind != TG_VERDICT_UNKNOWN))
        chosen = &results[1];
    if (chosen) {
        struct tg_verdict *verdict = &chosen->verdict;
        size_t found = verdict->findings.count;
        if (!question.is_stall) {
            keep_lasting(&verdict->findings, chosen);
            keep_lasting(&verdict->minor, chosen);
        }
        if (verdict->findings.count < found) {
            verdict->gain_of_all = 0;
            verdict->kind = verdict->findings.count > 0 ? verdict->kind : TG_VERDICT_NONE;
        }
        promote_minor(verdict, question.slowed_by);
        answer->head.since_step = first_step_of(chosen, question);
        answer->head.is_of_window = chosen == &results[0];
        describe_verdict(answer, chosen, trace->world_size);
        answer->words = say_verdict(chosen, question.is_stall);
        tg_write_findings(json, chosen, answer->head.since_step);
    }
    tg_stragglers_free(&results[0]);
    tg_stragglers_free(&results[1]);
    return chosen != NULL;
}

static bool judge_slowdown(const char *path, struct tg_question question, struct tg_json *json,
                           struct tg_answer *answer)
{
    struct tg_trace *trace = tg_trace_open_latest(path, JUDGED_BATCHES);
    if (!trace)
        return false;
    bool judged = trace->ranks[trace->root].note && judge_trace(trace, question, json, answer);
    tg_trace_close(trace);
    return judged;
}

static bool judge_hang(const char *path, struct tg_json *json, struct tg_answer *answer)
{
    struct tg_snapshot snapshot;
    if (!tg_snapshot_open(&snapshot, path))
        return false;
    tg_question_job(&snapshot);
    struct tg_diagnosis diagnosis;
    tg_diagnose_hang(&diagnosis, &snapshot);
    answer->head.has_found = diagnosis.blockages.count > 0;
    for (int rank = 0; rank < snapshot.world_size; rank++)
        answer->head.has_found |= diagnosis.freezes[rank] != 0;
    for (size_t i = 0; i < diagnosis.culprits.count; i++)
        TG_APPEND(answer->ranks, diagnosis.culprits.items[i]);
    struct tg_sentence sentence;
    tg_print_hang(tg_sentence_begin(&sentence), &diagnosis);
    answer->words = tg_sentence_end(&sentence);
    tg_write_hang(json, &diagnosis);
    tg_diagnosis_free(&diagnosis);
    tg_snapshot_close(&snapshot);
    return true;
}

bool tg_judge_main(const char *trace)
{
    struct tg_question question;
    struct tg_answer answer = {0};
    struct tg_json json = {tg_read_at(STDOUT_FILENO, &question, sizeof question, 0) ? tg_output_open("-")
                                                                                    : NULL};
    if (!json.output)
        return false;
    bool judged = question.is_hang ? judge_hang(trace, &json, &answer)
                                   : judge_slowdown(trace, question, &json, &answer);
    if (judged) {
        tg_output_write(json.output, "", 1);
        tg_output_write(json.output, answer.words, strlen(answer.words) + 1);
        tg_output_write(json.output, &answer.head, sizeof answer.head);
        for (size_t i = 0; i < answer.ranks.count; i++)
            tg_output_write(json.output, &answer.ranks.items[i], sizeof(int));
    }
    tg_answer_free(&answer);
    return tg_output_close(json.output, judged);
}
