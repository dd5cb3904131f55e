/* The verdict as text for a terminal. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/duration.h"
#include "report/alert_list.h"
#include "report/folding_note.h"
#include "report/heat.h"
#include "report/notices.h"
#include "report/phrases.h"
#include "report/report.h"
#include "report/sentences.h"

/* These limits keep the text short. The JSON has more. */
enum {
    MAX_FINDINGS = 5,
    MAX_MINOR = 2,
    MAX_ALERTS = 5,
    MAX_RANKS = 16,
    MAX_COLUMNS = 40,
    MAX_PATH_ROWS = 5,
    NAME_WIDTH = 64,
};

static void print_text(FILE *out, const char *text, const char *ending)
{
    struct tg_bytes storage = {0};
    fprintf(out, "%s%s", tg_text_for_terminal(text, &storage), ending);
    free(storage.items);
}

/* Prints and frees the sentence. An empty one gets no ending. */
static void say(FILE *out, char *sentence, const char *ending)
{
    print_text(out, sentence, *sentence ? ending : "");
    free(sentence);
}

void tg_print_brief_verdict(FILE *out, const struct tg_stragglers *result)
{
    const struct tg_verdict *verdict = &result->verdict;
    if (verdict->findings.count > 0) {
        say(out, tg_say_finding(result, verdict->findings.items), " ");
        say(out, tg_say_gain(result, verdict->findings.items), "");
        return;
    }
    bool has_bottleneck = verdict->kind == TG_VERDICT_NONE && verdict->bottlenecks.count > 0;
    say(out, tg_say_no_finding(result), has_bottleneck ? " " : "");
    if (has_bottleneck)
        say(out, tg_say_bottleneck(result, verdict->bottlenecks.items), "");
}

static void print_findings(FILE *out, const struct tg_stragglers *result)
{
    const struct tg_findings *findings = &result->verdict.findings;
    if (findings->count == 0)
        say(out, tg_say_no_finding(result), "\n\n");
    for (size_t i = 0; i < TG_MIN(findings->count, MAX_FINDINGS); i++) {
        say(out, tg_say_finding(result, &findings->items[i]), "\n");
        say(out, tg_say_gain(result, &findings->items[i]), "\n");
        say(out, tg_say_advice(result, &findings->items[i]), "\n");
        fputc('\n', out);
    }
    if (findings->count > MAX_FINDINGS)
        fprintf(out, "These are %d of %zu findings; --json has them all.\n", MAX_FINDINGS, findings->count);
    if (findings->count > 1)
        fprintf(out, "Curing every finding would save %s of the run.\n\n",
                tg_percent(result->verdict.gain_of_all).text);
    if (result->verdict.caveat)
        fprintf(out, "There may be more: %s.\n\n", result->verdict.caveat);
    for (int kind = 0; kind < TG_NOTICE_KIND_COUNT; kind++)
        say(out, tg_say_notice(result->trace, &result->notices, kind), "\n\n");
    tg_print_folding(out, &result->folding);
}

static void print_alerts(FILE *out, const struct tg_trace *trace)
{
    struct tg_alert_list alerts = tg_list_alerts(trace);
    if (alerts.count > MAX_ALERTS)
        fprintf(out, "The run's last %d alerts, of %zu; 'tracegather info --json' has them all:\n",
                MAX_ALERTS, alerts.count);
    else if (alerts.count > 0)
        fputs("The run's alerts:\n", out);
    for (size_t i = alerts.count - TG_MIN(alerts.count, MAX_ALERTS); i < alerts.count; i++) {
        fputs("  ", out);
        say(out, tg_say_alert(trace, &alerts.items[i]), i + 1 < alerts.count ? "\n" : "\n\n");
    }
    tg_alert_list_free(&alerts);
}

size_t tg_print_new_alerts(FILE *out, const struct tg_trace *trace, size_t printed)
{
    struct tg_alert_list alerts = tg_list_alerts(trace);
    for (; printed < alerts.count; printed++) {
        fputs("tracegather: ", out);
        say(out, tg_say_alert(trace, &alerts.items[printed]), "\n");
    }
    tg_alert_list_free(&alerts);
    return printed;
}

static void print_bottlenecks(FILE *out, const struct tg_stragglers *result)
{
    const struct tg_verdict *verdict = &result->verdict;
    if (verdict->bottlenecks.count > 0)
        fputs("What slows all ranks:\n", out);
    for (size_t i = 0; i < verdict->bottlenecks.count; i++) {
        fputs("  ", out);
        say(out, tg_say_bottleneck(result, &verdict->bottlenecks.items[i]), "\n");
    }
    if (verdict->minor.count > MAX_MINOR)
        fprintf(out, "Minor (%d of %zu; --json has them all):\n", MAX_MINOR, verdict->minor.count);
    else if (verdict->minor.count > 0)
        fputs("Minor:\n", out);
    for (size_t i = 0; i < TG_MIN(verdict->minor.count, MAX_MINOR); i++) {
        fputs("  ", out);
        say(out, tg_say_finding(result, &verdict->minor.items[i]), "\n  ");
        say(out, tg_say_gain(result, &verdict->minor.items[i]), "\n");
    }
    say(out, tg_say_main_loop(result), "\n");
    say(out, tg_say_waiting(result), "\n");
    say(out, tg_say_efficiency(result), "\n\n");
}

static void print_shade(FILE *out, double darkness, bool in_colour)
{
    static const char shades[] = ".:*#";
    static const int colours[] = {240, 222, 208, 196};
    int level = (int)fmin(round(3 * darkness), 3);
    if (in_colour)
        fprintf(out, "\033[38;5;%dm%c\033[0m", colours[level], shades[level]);
    else
        fputc(shades[level], out);
}

/* The set-up and the wrap-up have a column each, set apart from those of the main loop. */
static void print_heat(FILE *out, const struct tg_stragglers *result, int rank, double darkest,
                       bool in_colour)
{
    const struct tg_rounds *rounds = &result->table.rounds;
    size_t each = tg_rounds_per_column(result, MAX_COLUMNS);
    if (rounds->loop) {
        print_shade(out, tg_heat_in(result, rank, rounds->parts[TG_SET_UP]) / darkest, in_colour);
        fputc('|', out);
    }
    for (size_t first = 0; first < rounds->each.count; first += each)
        print_shade(out, tg_heat(result, rank, first, each) / darkest, in_colour);
    if (rounds->loop) {
        fputc('|', out);
        print_shade(out, tg_heat_in(result, rank, rounds->parts[TG_WRAP_UP]) / darkest, in_colour);
    }
}

struct rank_row {
    int rank;
    int64_t waited, caused;
};

static int by_blame(const void *left, const void *right)
{
    const struct rank_row *a = left, *b = right;
    return a->caused != b->caused ? TG_COMPARE(b->caused, a->caused) : TG_COMPARE(a->rank, b->rank);
}

static void print_ranks(FILE *out, const struct tg_stragglers *result, bool in_colour)
{
    TG_ARRAY(struct rank_row) ranks = {0};
    for (size_t i = 0; i < result->ranks.count; i++) {
        const struct tg_rank_totals *rank = &result->table.ranks[result->ranks.items[i]];
        TG_APPEND(ranks, (struct rank_row){result->ranks.items[i], rank->waited, rank->caused});
    }
    if (ranks.count > MAX_RANKS) {
        TG_SORT(ranks, by_blame);
        fprintf(out, "The %d of %zu ranks that cause most waiting:\n", MAX_RANKS, ranks.count);
    }
    double darkest = tg_darkest_heat(result);
    fprintf(out, "%6s %12s %16s   ", "rank", "waited", "made others wait");
    if (result->table.rounds.loop)
        fprintf(out, "%s|by iteration|%s", result->is_whole[TG_SET_UP] ? "set-up" : "before",
                result->is_whole[TG_WRAP_UP] ? "wrap-up" : "after");
    else
        fprintf(out, "by %s from %" PRId64, tg_round_name(result), tg_round_number(result, 1));
    fprintf(out, " (# is %s or more)\n", tg_duration(llround(darkest * 5 / 6)).text);
    for (size_t i = 0; i < TG_MIN(ranks.count, MAX_RANKS); i++) {
        fprintf(out, "%6d %12s %16s   ", ranks.items[i].rank, tg_duration(ranks.items[i].waited).text,
                tg_duration(ranks.items[i].caused).text);
        print_heat(out, result, ranks.items[i].rank, darkest, in_colour);
        fputc('\n', out);
    }
    fprintf(out, "%-19s %16s\n\n", "   unexplained", tg_duration(result->unexplained_wait).text);
    free(ranks.items);
}

static void print_critical_path(FILE *out, const struct tg_stragglers *result)
{
    fputs("The critical path:\n", out);
    for (size_t i = 0;
         i < TG_MIN(result->critical_path.count, MAX_PATH_ROWS) && tg_share_of_path(result, i) >= 0.005;
         i++) {
        fprintf(out, "%5.0f%%  ", 100 * tg_share_of_path(result, i));
        print_text(out,
                   tg_shorten(tg_name_of(result, result->critical_path.items[i].activity), NAME_WIDTH).text,
                   "\n");
    }
    fputc('\n', out);
}

void tg_print_verdict(FILE *out, const struct tg_stragglers *result, bool in_colour)
{
    print_findings(out, result);
    print_alerts(out, result->trace);
    if (tg_joins_ranks(&result->table)) {
        print_bottlenecks(out, result);
        print_ranks(out, result, in_colour);
        print_critical_path(out, result);
    }
    say(out, tg_say_basis(result), "\n");
}
