/* The sentences about one finding. */
#include "report/sentences.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analysis/known_names.h"
#include "core/duration.h"
#include "report/cause_sentences.h"
#include "report/gpus.h"
#include "report/phrases.h"
#include "report/training.h"

enum {
    MAX_NAME_WIDTH = 120,
    MAX_NODES_NAMED = 4,
};

const char *tg_verdict_name(enum tg_verdict_kind kind)
{
    static const char *const names[] = {
        [TG_VERDICT_NONE] = "none",
        [TG_VERDICT_STRAGGLER] = "straggler",
        [TG_VERDICT_IMBALANCE] = "imbalance",
        [TG_VERDICT_UNKNOWN] = "unknown",
    };
    return names[kind];
}

static struct tg_phrase list_of(const struct tg_ranks *ranks)
{
    struct tg_phrase phrase;
    tg_list_format(phrase.text, 80, ranks->items, ranks->count);
    return phrase;
}

static const char *host_of(const struct tg_stragglers *result, int rank)
{
    return result->trace->ranks[rank].note->host;
}

/* Returns whether the subject is plural. */
static bool say_who(FILE *out, const struct tg_stragglers *result, const struct tg_finding *finding)
{
    int first = finding->ranks.items[0], stage = result->peers.set_of[first]->stage;
    struct tg_phrase list = list_of(&finding->ranks);
    bool is_one = finding->ranks.count == 1;
    if (finding->link.from != TG_NONE) {
        fprintf(out, "Messages from rank %d to rank %d", finding->link.from, finding->link.to);
        return true;
    }
    if (finding->scope == TG_SCOPE_STAGE && stage != result->peers.set_of[TG_LAST(finding->ranks)]->stage) {
        fprintf(out, "Several pipeline stages (ranks %s)", list.text);
        return true;
    }
    if (finding->scope == TG_SCOPE_MOVING)
        fputs("No single rank is to blame: a different one each time", out);
    else if (finding->scope == TG_SCOPE_GRADED)
        fprintf(out, "The load is graded: %s %s %s well above the mean, and the heaviest",
                is_one ? "rank" : "ranks", list.text, is_one ? "is" : "are");
    else if (finding->scope == TG_SCOPE_STAGE)
        fprintf(out, "Pipeline stage %d (ranks %s)", stage, list.text);
    else if (finding->scope == TG_SCOPE_NODE)
        fprintf(out, "Host %s (ranks %s)", host_of(result, first), list.text);
    else if (result->peers.set_of[first]->role == TG_MASTER && is_one)
        fprintf(out, "Rank %s, the master,", list.text);
    else
        fprintf(out, is_one ? "Rank %s" : "Ranks %s", list.text);
    return finding->scope == TG_SCOPE_RANKS && !is_one;
}

static void say_where(FILE *out, const struct tg_stragglers *result, const struct tg_finding *finding)
{
    struct tg_python_frame frame;
    const char *name = tg_name_of(result, finding->shares->activity);
    const struct tg_explanation *why = &finding->why;
    fprintf(out, " in %s",
            tg_shorten(tg_is_unannotated(finding) ? name : finding->cause, MAX_NAME_WIDTH).text);
    if (why->kernels)
        fprintf(out, " (on the GPU, in %s", tg_shorten(why->kernels, MAX_NAME_WIDTH).text);
    if (finding->names_one_activity && tg_parse_frame(name, &frame) &&
        strcmp(frame.function, finding->cause) == 0)
        fprintf(out, " (%.*s:%ld)", TG_MIN(frame.file_length, MAX_NAME_WIDTH), frame.file, frame.line);
    if (finding->names_one_activity && 10 * finding->shares->time < 8 * finding->delay)
        fputs(tg_is_on_gpus(finding) ? " and other kernels" : " and other ranges", out);
    if (why->kernels)
        fputc(')', out);
    else if (why->range)
        fprintf(out, " (launched in %s)", tg_shorten(why->range, MAX_NAME_WIDTH).text);
}

static void say_step(FILE *out, const struct tg_stragglers *result, uint32_t period)
{
    int64_t repeats = period > 0 ? tg_round_of(&result->table.rounds, period)->repeats : 0,
            first = result->table.periods.numbers.items[period];
    if (period == 0)
        fputs(" before the first step", out);
    else if (repeats > 1)
        fprintf(out, " in steps %" PRId64 " to %" PRId64, first, first + repeats - 1);
    else
        fprintf(out, " in step %" PRId64, first);
}

int64_t tg_last_step_of(const struct tg_stragglers *result, const struct tg_finding *finding)
{
    const struct tg_round *round = tg_round_of(&result->table.rounds, finding->until);
    return round && result->table.periods.are_steps ? round->number + round->repeats - 1 : TG_NONE;
}

static void say_when_in_steps(FILE *out, const struct tg_stragglers *result, const struct tg_finding *finding)
{
    size_t steps = 0;
    for (size_t i = 0; i < finding->periods.count; i++)
        if (finding->periods.items[i] > 0)
            steps += (size_t)tg_round_of(&result->table.rounds, finding->periods.items[i])->repeats;
    int64_t group = result->table.sums ? result->table.sums->group : 1;
    if (finding->shape == TG_RAMP)
        fputs(" in a step by now, and that grows", out);
    else if (finding->shape == TG_ONSET || finding->until > 0)
        fputs(" in each step", out);
    else if (finding->periods.count == 1)
        say_step(out, result, finding->periods.items[0]);
    else if (group > 1 && !tg_is_lasting(finding))
        fprintf(out, " in each of %zu groups of %" PRId64 " steps", finding->periods.count, group);
    else if (group > 1)
        fputs(" in a step, on average", out);
    else if (steps == result->step_count)
        fputs(" in every step", out);
    else
        fprintf(out, " in %zu of %zu steps", steps, result->step_count);
    if (finding->since > 0)
        fprintf(out, " %s %sstep %" PRId64, finding->until > 0 ? "from" : "since", group > 1 ? "about " : "",
                result->table.periods.numbers.items[finding->since]);
    if (finding->until > 0)
        fprintf(out, " until %sstep %" PRId64, group > 1 ? "about " : "", tg_last_step_of(result, finding));
    if (finding->worst_delay / (tg_is_lasting(finding) ? group : 1) >
        3 * TG_MAX(finding->delay, finding->delay_now)) {
        fprintf(out, ", and %s more", tg_duration(finding->worst_delay).text);
        say_step(out, result, finding->worst_period);
    }
}

static void say_when_in_rounds(FILE *out, const struct tg_stragglers *result,
                               const struct tg_finding *finding)
{
    if (finding->shape == TG_ONE_OFF)
        fputs(" in all", out);
    else if (finding->shape == TG_RECURRING)
        fprintf(out, " on each of %" PRId64 " occasions", finding->occasions);
    else if (finding->shape == TG_RAMP)
        fputs(" in a round on average, and that grows", out);
    else
        fputs(" in each round", out);
    if (finding->since > 0)
        fprintf(out, ", from %s into the trace",
                tg_duration(result->table.periods.stretches.each.items[finding->since - 1].extent.first -
                            result->trace->origin)
                    .text);
    if (finding->shape != TG_ONE_OFF)
        fprintf(out, ", and %s in all", tg_duration(finding->total).text);
}

static int64_t time_of_period(const struct tg_stragglers *result, const struct tg_finding *finding,
                              uint32_t period)
{
    const struct tg_activity_table *table = &result->table;
    return TG_MAX(table->cells.items[tg_cell(&table->periods, period, finding->ranks.items[0])].instant -
                      result->trace->origin,
                  0);
}

int64_t tg_time_of_onset(const struct tg_stragglers *result, const struct tg_finding *finding)
{
    return time_of_period(result, finding, finding->since);
}

static void say_when_in_intervals(FILE *out, const struct tg_stragglers *result,
                                  const struct tg_finding *finding)
{
    struct tg_duration_text interval = tg_duration(TG_TIMED_SUMMARY_LENGTH);
    if (finding->shape == TG_ONE_OFF)
        fprintf(out, " in all, chiefly %s into the trace",
                tg_duration(time_of_period(result, finding, finding->worst_period)).text);
    else if (!tg_is_lasting(finding))
        fprintf(out, " in each of %" PRId64 " intervals of %s", finding->occasions, interval.text);
    else
        fprintf(out, " in every %s%s", interval.text,
                finding->shape == TG_RAMP ? " on average, and that grows" : "");
    if (finding->since > 0)
        fprintf(out, ", from %s into the trace", tg_duration(tg_time_of_onset(result, finding)).text);
    if (finding->until > 0)
        fprintf(out, " until %s",
                tg_duration(time_of_period(result, finding, finding->until) +
                            result->table.periods.repeats.items[finding->until] * TG_TIMED_SUMMARY_LENGTH)
                    .text);
    if (finding->shape != TG_ONE_OFF)
        fprintf(out, ", and %s in all", tg_duration(finding->total).text);
}

static void say_when_in_iterations(FILE *out, const struct tg_stragglers *result,
                                   const struct tg_finding *finding)
{
    const struct tg_rounds *rounds = &result->table.rounds;
    int64_t all = rounds->loop->iterations;
    if (finding->shape == TG_ONE_OFF && finding->occasions == 1)
        fprintf(out, " once, %s iteration %" PRId64, finding->counts_iterations ? "in" : "soon after",
                tg_round_of(rounds, finding->worst_period)->number);
    else if (finding->shape == TG_ONE_OFF)
        fprintf(out, " in all, on %" PRId64 " occasions in the main loop", finding->occasions);
    else if (finding->shape == TG_RAMP)
        fputs(" in an iteration on average, and that grows", out);
    else if (finding->shape == TG_ONSET || finding->occasions + tg_count_tolerance(all) >= all)
        fputs(" in each iteration", out);
    else if (finding->counts_iterations)
        fprintf(out, " in %" PRId64 " of %" PRId64 " iterations", finding->occasions, all);
    else
        fprintf(out, " on each of %" PRId64 " occasions", finding->occasions);
    if (finding->since > 0)
        fprintf(out, " since iteration %" PRId64, tg_round_of(rounds, finding->since)->number);
    if (finding->shape != TG_ONE_OFF)
        fprintf(out, ", and %s in all", tg_duration(finding->total).text);
}

static void say_part(FILE *out, const struct tg_stragglers *result, enum tg_run_part part)
{
    if (result->is_whole[part])
        fputs(part == TG_SET_UP ? " during set-up, before the main loop"
                                : " during wrap-up, after the main loop",
              out);
    else
        fputs(part == TG_SET_UP ? " before the first iteration that is seen"
                                : " after the last iteration that is seen",
              out);
}

static void say_when(FILE *out, const struct tg_stragglers *result, const struct tg_finding *finding)
{
    if (result->table.periods.are_steps)
        say_when_in_steps(out, result, finding);
    else if (result->table.sums)
        say_when_in_intervals(out, result, finding);
    else if (finding->part != TG_MAIN_PART)
        say_part(out, result, finding->part);
    else if (result->table.rounds.loop)
        say_when_in_iterations(out, result, finding);
    else
        say_when_in_rounds(out, result, finding);
}

/* Where no range names the time, the first sentence tells the mechanism and the code in its place.
 * A delay with several causes needs more room than that. */
static bool leads_with_why(const struct tg_finding *finding)
{
    return tg_is_unannotated(finding) && finding->why.others.count == 0 &&
           (finding->why.mechanism != TG_NO_MECHANISM || tg_knows_code(&finding->why));
}

static bool names_crowded_host(const struct tg_stragglers *result, const struct tg_finding *finding)
{
    return leads_with_why(finding) && finding->why.mechanism == TG_CPU_CONTENTION &&
           finding->scope == TG_SCOPE_RANKS && finding->ranks.count == 1 &&
           host_of(result, finding->why.rank)[0];
}

static void say_contention(FILE *out, const struct tg_stragglers *result, const struct tg_finding *finding,
                           bool is_plural)
{
    if (names_crowded_host(result, finding))
        fprintf(out, " on %s", host_of(result, finding->why.rank));
    fprintf(out, " %s for a core", is_plural ? "wait" : "waits");
    /* Otherwise it is the rank's other threads that wait. */
    if (finding->why.runnable >= tg_default_parameters.notable)
        fprintf(out, " %s of the time", tg_percent(finding->why.runnable).text);
    tg_say_crowding(out, finding);
    fputs(is_plural ? ". They lose" : ". It loses", out);
}

char *tg_say_finding(const struct tg_stragglers *result, const struct tg_finding *finding)
{
    /* The verb in the singular and in the plural, the comparative, and what follows that. */
    static const char *const wordings[][4] = {
        [TG_NO_MECHANISM] = {" spends", " spend", " more", ""},
        [TG_COMPUTING] = {" computes", " compute", " longer", ""},
        [TG_CPU_CONTENTION] = {"", "", "", ""},
        [TG_BLOCKING_CALL] = {" is blocked for", " are blocked for", " longer", ""},
        [TG_FILE_IO] = {" spends", " spend", " more", " on file I/O"},
        [TG_COLLECTING_GARBAGE] = {" spends", " spend", " more", " collecting garbage"},
        [TG_GPU_THROTTLED] = {" spends", " spend", " more", ""},
    };
    struct tg_sentence sentence;
    FILE *out = tg_sentence_begin(&sentence);
    bool is_master =
        result->peers.set_of[finding->ranks.items[0]]->role == TG_MASTER && finding->ranks.count == 1;
    bool tells_now = finding->shape == TG_RAMP && result->table.periods.are_steps;
    /* The delay is that of the slowest of the ranks, and the others' may be less. */
    bool is_greatest =
        finding->ranks.count > 1 && finding->link.from == TG_NONE && !tg_is_diffuse(finding->scope);
    /* Its peers may have done as much while they waited. */
    is_greatest |= finding->shares->activity == TG_UNRECORDED_WORK;
    enum tg_mechanism told = leads_with_why(finding) ? finding->why.mechanism : TG_NO_MECHANISM;
    bool is_plural = say_who(out, result, finding);
    if (told == TG_CPU_CONTENTION)
        say_contention(out, result, finding, is_plural);
    fputs(finding->link.from != TG_NONE ? " take" : wordings[told][is_plural ? 1 : 0], out);
    fprintf(out, " %s%s%s%s", is_greatest ? "up to " : "",
            tg_duration(tells_now ? finding->delay_now : finding->delay).text,
            is_master ? "" : wordings[told][2], wordings[told][3]);
    if (!leads_with_why(finding))
        say_where(out, result, finding);
    say_when(out, result, finding);
    if (leads_with_why(finding))
        tg_say_code(out, ",", &finding->why);
    fputc('.', out);
    return tg_sentence_end(&sentence);
}

static void say_who_waits(FILE *out, const struct tg_stragglers *result, const struct tg_finding *finding,
                          bool is_hidden)
{
    const struct tg_ranks *waiters = &finding->waiters;
    bool are_all = waiters->count + finding->ranks.count == result->ranks.count;
    const char *whom = finding->ranks.count > 1 && finding->link.from == TG_NONE ? "them" : "it";
    if (finding->is_rebalanced)
        fprintf(out, "The master deals %s fewer tasks, so the others take on more", whom);
    else if (is_hidden)
        fputs("Another delay hides part of it", out);
    else if (!tg_is_straggler_scope(finding->scope) || waiters->count == 0)
        fprintf(out, "Ranks wait %s for that in all", tg_duration(finding->cost).text);
    else if (are_all && waiters->count == 1)
        fprintf(out, "The other rank waits for %s", whom);
    else if (are_all)
        fprintf(out, "The other %zu ranks wait for %s", waiters->count, whom);
    else
        fprintf(out, waiters->count == 1 ? "Rank %s waits for %s" : "Ranks %s wait for %s",
                list_of(waiters).text, whom);
}

double tg_gain_in_loop(const struct tg_stragglers *result, const struct tg_finding *finding)
{
    return fmin(tg_gain_of(finding) / tg_judged_share(&result->table.rounds, finding->part), 1);
}

double tg_gain_now(const struct tg_stragglers *result, const struct tg_finding *finding)
{
    return fmin(tg_gain_in_loop(result, finding) * finding->now_factor, 1);
}

char *tg_say_gain(const struct tg_stragglers *result, const struct tg_finding *finding)
{
    struct tg_sentence sentence;
    FILE *out = tg_sentence_begin(&sentence);
    double gain = tg_gain_of(finding);
    bool is_hidden = finding->gain_if_last > 1.5 * gain + 0.01;
    struct tg_phrase removed = tg_percent(finding->gain_if_removed),
                     balanced = tg_percent(finding->gain_if_balanced);
    bool tells_both = finding->kind == TG_KIND_UNKNOWN && finding->why.mechanism == TG_NO_MECHANISM &&
                      finding->gain_if_balanced > 0 && !is_hidden && strcmp(removed.text, balanced.text) != 0;
    const char *run = result->peers.components.count > 1 ? "its group's run" : "the run";
    say_who_waits(out, result, finding, is_hidden);
    if (tells_both)
        fprintf(out, "; sharing that time evenly would save %s of %s, and %s if it could vanish",
                balanced.text, run, removed.text);
    else
        fprintf(out, "; %s%s would save %s of %s",
                finding->is_balanced ? "sharing that work evenly" : "curing it", is_hidden ? " alone" : "",
                tg_percent(gain).text, run);
    if (is_hidden)
        fprintf(out, ", and %s once the other delays are cured", tg_percent(finding->gain_if_last).text);
    /* Computing in a step may be a chore, such as logging, that nobody would share out. */
    else if (finding->is_balanced && finding->kind != TG_KIND_MORE_WORK && result->table.periods.are_steps &&
             finding->why.mechanism == TG_COMPUTING && strcmp(removed.text, balanced.text) != 0)
        fprintf(out, ", and removing it %s", removed.text);
    fputc('.', out);
    if (result->is_whole[finding->part])
        fputs(" It is paid once, so it matters less with more iterations.", out);
    else if (finding->now_factor > 0 && !is_hidden)
        fprintf(out, " %s %s of the time.",
                finding->is_balanced ? "Sharing it would now save" : "It now costs",
                tg_percent(tg_gain_now(result, finding)).text);
    else if (!is_hidden &&
             tg_judged_share(&result->table.rounds, finding->part) < 1 - tg_default_parameters.notable)
        fprintf(out, " %s %s of the main loop.", tells_both ? "The latter is" : "That is",
                tg_percent(tg_gain_in_loop(result, finding)).text);
    return tg_sentence_end(&sentence);
}

bool tg_is_on_gpus(const struct tg_finding *finding)
{
    return tg_class_of(finding->shares->activity) == TG_GPU_WORK;
}

static bool has_several_nodes(const struct tg_stragglers *result)
{
    for (size_t i = 1; i < result->ranks.count; i++)
        if (strcmp(host_of(result, result->ranks.items[i]), host_of(result, result->ranks.items[0])) != 0)
            return true;
    return false;
}

static void say_gpu(FILE *out, const struct tg_device_note *gpu)
{
    char *description = tg_describe_gpu(gpu);
    fprintf(out, *description ? " GPU %d (%s)" : " GPU %d%s", gpu->device, description);
    free(description);
}

/* The node and the GPU are named only where they may be at fault. */
static void say_hardware(FILE *out, const struct tg_stragglers *result, const struct tg_finding *finding)
{
    if (finding->scope != TG_SCOPE_RANKS || finding->kind == TG_KIND_MORE_WORK ||
        finding->ranks.count > MAX_NODES_NAMED || names_crowded_host(result, finding))
        return;
    for (size_t i = 0; i < finding->ranks.count; i++) {
        int rank = finding->ranks.items[i];
        struct tg_device_note gpu = tg_gpu_of(result, finding, rank);
        bool tells_gpu = tg_is_on_gpus(finding) && gpu.device != TG_NONE;
        bool tells_host = host_of(result, rank)[0] && (tells_gpu || has_several_nodes(result));
        if (!tells_gpu && !tells_host)
            continue;
        fprintf(out, "%sRank %d runs on", ftell(out) > 0 ? " " : "", rank);
        if (tells_gpu)
            say_gpu(out, &gpu);
        if (tells_host)
            fprintf(out, "%s host %s", tells_gpu ? " of" : "", host_of(result, rank));
        fputc('.', out);
    }
}

char *tg_say_advice(const struct tg_stragglers *result, const struct tg_finding *finding)
{
    static const char *const kinds[] = {
        [TG_KIND_UNKNOWN] = "",
        [TG_KIND_SLOW_GPU] =
            "The same kernels run slower there: look at the GPU's clocks, temperature and other users.",
        [TG_KIND_MORE_WORK] = "There is more work there than on the peers.",
        [TG_KIND_HOST_STALL] = "The host stalls there: it does no more recorded work than its peers.",
        [TG_KIND_SLOW_TRANSFER] = ("Transfers there are slow once everybody has arrived: look at the "
                                   "placement, and at what shares the cores and memory."),
    };
    struct tg_sentence sentence;
    FILE *out = tg_sentence_begin(&sentence);
    bool has_mechanism = finding->why.mechanism != TG_NO_MECHANISM;
    if (finding->link.from != TG_NONE)
        fputs("They are slow once both ends have arrived: look at the link between them.", out);
    else if (finding->kind == TG_KIND_SLOW_TRANSFER && !has_mechanism && has_several_nodes(result))
        fputs("Transfers there are slow once everybody has arrived: look at the placement, and at the host's "
              "network.",
              out);
    else if (finding->why.tokens.module)
        tg_say_tokens(out, finding);
    else if (finding->kind == TG_KIND_MORE_WORK || !has_mechanism)
        fputs(kinds[finding->kind], out);
    tg_say_why(out, finding, leads_with_why(finding));
    tg_say_coordinates(out, finding);
    say_hardware(out, result, finding);
    return tg_sentence_end(&sentence);
}
