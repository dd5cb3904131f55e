/* The sentences of sentences.h that are about the job as a whole. */
#include <inttypes.h>
#include <math.h>

#include "core/duration.h"
#include "report/heat.h"
#include "report/phrases.h"
#include "report/sentences.h"
#include "store/summaries.h"

/* A replay error above this share means that the graph's edges or the clocks contradict each other. */
#define MAX_REPLAY_ERROR 0.05

enum {
    MAX_NAME_WIDTH = 80
};

char *tg_say_no_finding(const struct tg_stragglers *result)
{
    if (result->verdict.kind == TG_VERDICT_UNKNOWN)
        return tg_format("No verdict: %s.", result->verdict.reason);
    return tg_format("No straggler: no rank holds up the others enough to matter.");
}

char *tg_say_bottleneck(const struct tg_stragglers *result, const struct tg_bottleneck *bottleneck)
{
    static const char *const texts[][2] = {
        [TG_INPUT_BOUND] = {"Input: ranks spend", "getting their input"},
        [TG_SERIALISED] =
            {"Serialisation: even with equal work, ranks would spend",
             "waiting their turn, as in a chain, a pipeline's bubble, or when each is late in turn"},
        [TG_TRANSFER_BOUND] = {"Communication: ranks spend", "on transfers that no work overlaps"},
        [TG_LAUNCH_BOUND] = {"Launches: GPUs spend", "waiting for their hosts"},
        [TG_JITTER_BOUND] = {"Jitter: ranks spend",
                             "waiting out small differences between them, none of which stands out"},
        [TG_CONTROLLER_BOUND] = {"Controller: ranks spend", "all idle at once, until their next call comes"},
    };
    if (bottleneck->kind == TG_TRANSFER_BOUND && result->table.sums)
        return tg_format("Communication: even the rank that waits least spends %s of the run on it. Step "
                         "summaries do not tell transfers from waiting one's turn, and show no slow link.",
                         tg_percent(bottleneck->share).text);
    bool has_cause = bottleneck->cause != TG_NOWHERE;
    return tg_format("%s %s of the run %s%s%s.", texts[bottleneck->kind][0],
                     tg_percent(bottleneck->share).text, texts[bottleneck->kind][1],
                     has_cause ? ", chiefly in " : "",
                     has_cause ? tg_shorten(tg_name_of(result, bottleneck->cause), MAX_NAME_WIDTH).text : "");
}

char *tg_say_efficiency(const struct tg_stragglers *result)
{
    const struct tg_efficiency *efficiency = &result->verdict.efficiency;
    return tg_format("%s efficiency%s: %s = load balance %s x serialisation %s x transfer %s.",
                     result->verdict.kind == TG_VERDICT_UNKNOWN ? "Apparent parallel" : "Parallel",
                     efficiency->is_of_gpus ? " of the GPUs" : "", tg_percent(efficiency->parallel).text,
                     tg_percent(efficiency->load_balance).text, tg_percent(efficiency->serialisation).text,
                     tg_percent(efficiency->transfer).text);
}

char *tg_say_waiting(const struct tg_stragglers *result)
{
    static const char *const reasons[] = {
        [TG_FOR_FINDINGS] = "for the delays above", [TG_AS_A_MASTER] = "as an idle master",
        [TG_IN_SERIALISATION] = "for their turn",   [TG_FOR_TRANSFERS] = "for others' transfers",
        [TG_IN_JITTER] = "for small differences",   [TG_FOR_NO_KNOWN_REASON] = "for no known reason",
    };
    const double *waiting = result->verdict.waiting;
    double all = 0;
    for (int kind = 0; kind < TG_WAITING_KIND_COUNT; kind++)
        all += waiting[kind];
    struct tg_sentence sentence;
    FILE *out = tg_sentence_begin(&sentence);
    if (all < tg_default_parameters.notable)
        return tg_sentence_end(&sentence);
    fprintf(out, "Ranks wait %s of their time", tg_percent(all).text);
    const char *separator = ":";
    for (int kind = 0; kind < TG_WAITING_KIND_COUNT; kind++) {
        if (waiting[kind] >= tg_default_parameters.minor_gain) {
            fprintf(out, "%s %s %s", separator, tg_percent(waiting[kind]).text, reasons[kind]);
            separator = ",";
        }
    }
    fputc('.', out);
    return tg_sentence_end(&sentence);
}

char *tg_say_main_loop(const struct tg_stragglers *result)
{
    const struct tg_main_loop *loop = result->table.rounds.loop;
    struct tg_sentence sentence;
    FILE *out = tg_sentence_begin(&sentence);
    if (!loop)
        return tg_sentence_end(&sentence);
    int64_t length = loop->times.end - loop->times.first, before = loop->times.first - loop->run.first,
            after = loop->run.end - loop->times.end;
    fprintf(out, "The main loop takes %s, in %" PRId64 " iterations of %s.", tg_duration(length).text,
            loop->iterations, tg_duration(length / loop->iterations).text);
    if (before > 0)
        fprintf(out, result->is_whole[TG_SET_UP] ? " Set-up takes %s." : " %s is seen before it.",
                tg_duration(before).text);
    if (after > 0)
        fprintf(out, result->is_whole[TG_WRAP_UP] ? " Wrap-up takes %s." : " %s is seen after it.",
                tg_duration(after).text);
    if (loop->outer_iterations > 0)
        fprintf(out, " The iterations form about %" PRId64 " longer cycles.", loop->outer_iterations);
    if (loop->inner_iterations > 0)
        fprintf(out, " Each iteration repeats some calls about %.0f times.",
                (double)loop->inner_iterations / (double)loop->iterations);
    return tg_sentence_end(&sentence);
}

double tg_replay_error(const struct tg_stragglers *result)
{
    return (double)(result->verdict.replayed_length - result->table.length) /
           (double)TG_MAX(result->table.length, 1);
}

double tg_inferred_share(const struct tg_stragglers *result)
{
    return (double)result->table.inferred_path_edges / (double)TG_MAX(result->table.path_edges, 1);
}

static void say_summaries(FILE *out, const struct tg_stragglers *result)
{
    const struct tg_activity_table *table = &result->table;
    int64_t count = 0;
    for (size_t i = 0; i < table->rounds.each.count; i++)
        count += table->rounds.each.items[i].repeats;
    fprintf(out, "This rests on the summaries of %" PRId64 " %s%s, over %s.", count, tg_round_name(result),
            count == 1 ? "" : "s", tg_duration(table->length).text);
    if (table->sums->group > 1)
        fprintf(out, " They are compared in groups of %" PRId64 "; %s looks closer.", table->sums->group,
                table->periods.are_steps ? "--steps" : "--time");
    if (table->sums->left_out > 0)
        fprintf(out, " Summaries that other ranks lack, or that repeat a step, are left out: %" PRId64 ".",
                table->sums->left_out);
    if (tg_joins_ranks(table) && fabs(tg_replay_error(result)) > MAX_REPLAY_ERROR)
        fprintf(out, " Their replay is off by %s, so the gains are rough.",
                tg_percent(fabs(tg_replay_error(result))).text);
    if (result->trace->events > 0)
        fputs(" With --windows, the verdict is on a window's events.", out);
}

static void say_events(FILE *out, const struct tg_stragglers *result)
{
    const struct tg_activity_table *table = &result->table;
    if (result->why_not_summaries)
        fprintf(out, "This rests on the windows alone, because %s. ", result->why_not_summaries);
    else if (tg_has_summaries(result->trace))
        fputs("This rests on the chosen windows, and not on the whole run. ", out);
    fprintf(out, "%s was recorded; %" PRId64 " collectives and messages matched, %" PRId64 " unmatched.",
            tg_duration(table->length).text, table->matched, table->unmatched);
}

char *tg_say_basis(const struct tg_stragglers *result)
{
    const struct tg_activity_table *table = &result->table;
    struct tg_sentence sentence;
    FILE *out = tg_sentence_begin(&sentence);
    if (table->sums)
        say_summaries(out, result);
    else
        say_events(out, result);
    if (table->inferred_barriers > 0)
        fprintf(out,
                " From the ranks' common starts, %" PRId64
                " barriers are inferred, as of a controller that waits for them.",
                table->inferred_barriers);
    if (table->stream_waits[TG_RECORDED] + table->stream_waits[TG_INFERRED] > 0)
        fprintf(out, " Waits between GPU streams: %" PRId64 " recorded, %" PRId64 " inferred from times.",
                table->stream_waits[TG_RECORDED], table->stream_waits[TG_INFERRED]);
    if (table->inferred_path_edges > 0)
        fprintf(out, " Of the dependencies on the critical path, %s are inferred from times.",
                tg_percent(tg_inferred_share(result)).text);
    else if (table->path_edges > 0)
        fputs(" No dependency on the critical path is inferred.", out);
    if (table->matched + table->inferred_barriers > 0 && fabs(tg_replay_error(result)) > MAX_REPLAY_ERROR)
        fprintf(out,
                " The dependencies contradict the recorded times by %s, so the gains are not to be trusted.",
                tg_percent(fabs(tg_replay_error(result))).text);
    if (result->is_of_steps_only)
        fputs(" What came before the first step or after the last update is left out; --time 0: includes it.",
              out);
    if (result->ranks.count < (size_t)result->trace->world_size)
        fprintf(out, " Only %zu of the job's %d ranks are seen.", result->ranks.count,
                result->trace->world_size);
    if (table->violations > 0)
        fprintf(out, " By the clocks, %" PRId64 " operations end before a rank that they need has come.",
                table->violations);
    return tg_sentence_end(&sentence);
}
