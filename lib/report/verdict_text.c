#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/duration.h"
#include "report/heat.h"
#include "report/report.h"
#include "report/sentences.h"

/* --json has them all. */
enum {
    MOST_FINDINGS = 5,
    MOST_RANKS = 16,
    MOST_COLUMNS = 40,
    MOST_PATH_ROWS = 5,
    NAME_WIDTH = 64,
};

static void print_text(FILE *out, const char *text, const char *ending)
{
    struct tg_bytes storage = {0};
    fprintf(out, "%s%s", tg_text_for_terminal(text, &storage), ending);
    free(storage.items);
}

/* Frees the sentence. */
static void say(FILE *out, char *sentence, const char *ending)
{
    print_text(out, sentence, ending);
    free(sentence);
}

void tg_print_brief_verdict(FILE *out, const struct tg_stragglers *result)
{
    if (result->findings.count == 0) {
        say(out, tg_say_nobody(result), "");
        return;
    }
    say(out, tg_say_finding(result, result->findings.items), " ");
    say(out, tg_say_price(result, result->findings.items), "");
}

static void print_findings(FILE *out, const struct tg_stragglers *result)
{
    if (result->findings.count == 0)
        say(out, tg_say_nobody(result), "\n\n");
    for (size_t i = 0; i < TG_MIN(result->findings.count, MOST_FINDINGS); i++) {
        const struct tg_finding *finding = &result->findings.items[i];
        say(out, tg_say_finding(result, finding), "\n");
        say(out, tg_say_price(result, finding), "\n");
        print_text(out, tg_say_kind(finding), *tg_say_kind(finding) ? "\n\n" : "\n");
    }
    if (result->findings.count > 1)
        fprintf(out, "Curing every finding would save %.0f%% of the run.\n\n", 100 * result->gain_of_all);
}

static void print_heat(FILE *out, const struct tg_stragglers *result, int rank, double full, bool in_colour)
{
    static const char shades[] = ".:*#";
    static const int colours[] = {240, 222, 208, 196};
    size_t each = tg_periods_per_column(result, MOST_COLUMNS);
    for (size_t period = 1; period < result->periods.count; period += each) {
        int level = (int)fmin(round(3 * tg_heat(result, rank, period, each) / full), 3);
        if (in_colour)
            fprintf(out, "\033[38;5;%dm%c\033[0m", colours[level], shades[level]);
        else
            fputc(shades[level], out);
    }
}

static int by_blame(const void *left, const void *right)
{
    const struct tg_rank_waits *a = left, *b = right;
    return a->caused != b->caused ? TG_ORDER(b->caused, a->caused) : TG_ORDER(a->rank, b->rank);
}

static void print_ranks(FILE *out, const struct tg_stragglers *result, bool in_colour)
{
    const struct tg_periods *periods = &result->periods;
    TG_ARRAY(struct tg_rank_waits) ranks = {0};
    for (size_t i = 0; i < result->ranks.count; i++)
        TG_APPEND(ranks, result->ranks.items[i]);
    if (ranks.count > MOST_RANKS) {
        TG_SORT(ranks, by_blame);
        fprintf(out, "The %d of %zu ranks that cause most waiting:\n", MOST_RANKS, ranks.count);
    }
    double full = tg_full_heat(result);
    fprintf(out, "%6s %12s %16s   by %s from %" PRId64 " (# is %s or more)\n", "rank", "waited",
            "made others wait", periods->are_steps ? "step" : "round", tg_period_label(periods, 1),
            tg_duration(llround(full * 5 / 6)).text);
    for (size_t i = 0; i < TG_MIN(ranks.count, MOST_RANKS); i++) {
        fprintf(out, "%6d %12s %16s   ", ranks.items[i].rank, tg_duration(ranks.items[i].waited).text,
                tg_duration(ranks.items[i].caused).text);
        print_heat(out, result, ranks.items[i].rank, full, in_colour);
        fputc('\n', out);
    }
    fprintf(out, "%-19s %16s\n\n", "   unexplained", tg_duration(result->unexplained_wait).text);
    free(ranks.items);
}

static void print_critical_path(FILE *out, const struct tg_stragglers *result)
{
    fputs("The critical path:\n", out);
    for (size_t i = 0;
         i < TG_MIN(result->critical_path.count, MOST_PATH_ROWS) && tg_share_of_path(result, i) >= 0.005;
         i++) {
        char name[NAME_WIDTH + 1];
        bool whole = tg_copy_text(name, sizeof name,
                                  tg_activity_name(&result->names, result->critical_path.items[i].activity));
        fprintf(out, "%5.0f%%  ", 100 * tg_share_of_path(result, i));
        print_text(out, name, whole ? "\n" : "...\n");
    }
    fputc('\n', out);
}

void tg_print_verdict(FILE *out, const struct tg_stragglers *result, bool in_colour)
{
    print_findings(out, result);
    if (result->matched > 0) {
        print_ranks(out, result, in_colour);
        print_critical_path(out, result);
    }
    say(out, tg_say_basis(result), "\n");
}
