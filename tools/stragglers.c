#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "analysis/stragglers.h"
#include "command.h"
#include "formats/json.h"

static const char help[] =
    "usage: tracegather stragglers TRACE [--json] [--ranks LIST] [--windows LIST] [--steps A:B]\n"
    "\n"
    "Names the ranks that others wait for, and the range where they lose their time.\n"
    "\n" TG_SELECTION_HELP "\n"
    "For example:\n"
    "\n"
    "  tracegather stragglers trace.h5\n";

enum {
    MOST_FINDINGS = 5,
    MOST_RANKS = 16
}; /* in text; --json has them all */

static void write_finding(struct tg_json *json, const struct tg_finding *finding)
{
    tg_json_new_line(json);
    tg_json_open(json, NULL, '{');
    tg_json_open(json, "ranks", '[');
    for (size_t i = 0; i < finding->ranks.count; i++)
        tg_json_integer(json, NULL, finding->ranks.items[i]);
    tg_json_close(json, ']');
    tg_json_text(json, "cause", finding->cause);
    tg_json_text(json, "pattern", finding->persistent ? "persistent" : "one-off");
    tg_json_open(json, "steps", '[');
    for (size_t i = 0; i < finding->steps.count; i++)
        tg_json_integer(json, NULL, finding->steps.items[i]);
    tg_json_close(json, ']');
    tg_json_integer(json, "delay_ns", finding->delay);
    tg_json_integer(json, "cost_ns", finding->cost);
    tg_json_real(json, "gain", round(finding->gain * 1e4) / 1e4);
    tg_json_close(json, '}');
}

static int print_json(const struct tg_stragglers *result)
{
    static const char *const verdicts[] = {"none", "straggler", "imbalance", "unknown"};
    struct tg_json document = {tg_output_open("-")}, *json = &document;
    if (!json->output)
        return TG_FAILED;
    tg_json_open(json, NULL, '{');
    tg_json_text(json, "verdict", verdicts[result->verdict]);
    if (result->reason)
        tg_json_text(json, "reason", result->reason);
    tg_json_integer(json, "matched", result->matched);
    tg_json_integer(json, "unmatched", result->unmatched);
    tg_json_open(json, "findings", '[');
    for (size_t i = 0; i < result->findings.count; i++)
        write_finding(json, &result->findings.items[i]);
    tg_json_close(json, ']');
    tg_json_open(json, "ranks", '[');
    for (size_t i = 0; i < result->ranks.count; i++) {
        tg_json_new_line(json);
        tg_json_open(json, NULL, '{');
        tg_json_integer(json, "rank", result->ranks.items[i].rank);
        tg_json_integer(json, "wait_ns", result->ranks.items[i].waited);
        tg_json_integer(json, "caused_ns", result->ranks.items[i].caused);
        tg_json_close(json, '}');
    }
    tg_output_text(json->output, "]}\n");
    return tg_output_close(json->output, true) ? TG_OK : TG_FAILED;
}

static void print_when(const struct tg_stragglers *result, const struct tg_finding *finding)
{
    if (finding->steps.count == 0)
        fputs(finding->persistent  ? " each time, throughout the run"
              : result->step_count ? " before the first step"
                                   : " in all",
              stdout);
    else if (finding->steps.count == 1)
        printf(" in step %" PRId64, finding->steps.items[0]);
    else if (finding->steps.count == result->step_count)
        fputs(" in every step", stdout);
    else
        printf(" in %zu of %zu steps", finding->steps.count, result->step_count);
}

static void print_finding(const struct tg_stragglers *result, const struct tg_finding *finding)
{
    struct tg_bytes storage = {0};
    char list[80];
    tg_list_format(list, sizeof list, finding->ranks.items, finding->ranks.count);
    printf(finding->ranks.count == 1 ? "Rank %s spends"
                                     : "No single rank is to blame: one of ranks %s spends",
           list);
    printf(" %s more in %s", tg_duration(finding->delay).text,
           tg_text_for_terminal(finding->cause, &storage));
    print_when(result, finding);
    printf(".\nOther ranks wait %s for it; curing it would save about %.0f%% of the recorded time.\n\n",
           tg_duration(finding->cost).text, 100 * finding->gain);
    free(storage.items);
}

static int by_blame(const void *left, const void *right)
{
    return TG_ORDER(((const struct tg_rank_waits *)right)->caused,
                    ((const struct tg_rank_waits *)left)->caused);
}

static int print_text(struct tg_stragglers *result)
{
    if (result->verdict == TG_VERDICT_UNKNOWN)
        printf("No verdict: %s.\n\n", result->reason);
    else if (result->verdict == TG_VERDICT_NONE)
        puts("No straggler: no rank holds up the others enough to matter.\n");
    for (size_t i = 0; i < result->findings.count && i < MOST_FINDINGS; i++)
        print_finding(result, &result->findings.items[i]);

    if (result->ranks.count > MOST_RANKS) {
        TG_SORT(result->ranks, by_blame);
        printf("The %d of %zu ranks that cause most waiting:\n", MOST_RANKS, result->ranks.count);
    }
    printf("%6s %12s %16s\n", "rank", "waited", "made others wait");
    for (size_t i = 0; i < result->ranks.count && i < MOST_RANKS; i++)
        printf("%6d %12s %16s\n", result->ranks.items[i].rank,
               tg_duration(result->ranks.items[i].waited).text,
               tg_duration(result->ranks.items[i].caused).text);
    printf("\n%s was recorded on each rank; %" PRId64 " collectives and messages matched, %" PRId64
           " unmatched.\n",
           tg_duration(result->wall_time).text, result->matched, result->unmatched);
    return tg_finish_output();
}

int tg_command_stragglers(int argc, char **argv)
{
    struct tg_arguments arguments = tg_read_arguments(argc, argv, TG_OPTION_JSON | TG_OPTION_SELECTION, help);
    struct tg_trace *trace = tg_open_selection(&arguments);
    if (!trace)
        return TG_FAILED;
    struct tg_stragglers result = {0};
    int status = TG_FAILED;
    if (tg_find_stragglers(&result, trace, &arguments.selection))
        status = arguments.json ? print_json(&result) : print_text(&result);
    tg_stragglers_free(&result);
    tg_trace_close(trace);
    return status;
}
