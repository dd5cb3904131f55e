#include "report/sentences.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/duration.h"

/* Beyond this the replay has not understood the job. */
#define TRUSTED_ERROR 0.05

enum {
    LONGEST_NAME = 160
};

struct sentence {
    char *text;
    size_t size;
    FILE *out;
};

static FILE *begin(struct sentence *sentence)
{
    sentence->out = open_memstream(&sentence->text, &sentence->size);
    if (!sentence->out)
        tg_out_of_memory();
    return sentence->out;
}

static char *end(struct sentence *sentence)
{
    if (fclose(sentence->out) != 0)
        tg_out_of_memory();
    return sentence->text;
}

const char *tg_verdict_name(enum tg_verdict verdict)
{
    static const char *const names[] = {"none", "straggler", "imbalance", "unknown"};
    return names[verdict];
}

static void say_who(FILE *out, const struct tg_stragglers *result, const struct tg_finding *finding)
{
    char list[80];
    tg_list_format(list, sizeof list, finding->ranks.items, finding->ranks.count);
    size_t first = 0;
    while (result->ranks.items[first].rank != finding->ranks.items[0])
        first++;
    if (finding->scope == TG_SCOPE_MOVING)
        fputs("No single rank is to blame: a different one each time spends", out);
    else if (finding->scope == TG_SCOPE_STAGE)
        fprintf(out, "Pipeline stage %d (ranks %s) spends", result->ranks.items[first].stage, list);
    else if (finding->scope == TG_SCOPE_HOST)
        fprintf(out, "Host %s (ranks %s) spends", result->trace->ranks[finding->ranks.items[0]].note->host,
                list);
    else
        fprintf(out, finding->ranks.count == 1 ? "Rank %s spends" : "Ranks %s spend", list);
}

static void say_when(FILE *out, const struct tg_stragglers *result, const struct tg_finding *finding)
{
    if (finding->steps.count == 0)
        fputs(finding->persistent  ? " each time, throughout the run"
              : result->step_count ? " before the first step"
                                   : " in all",
              out);
    else if (finding->steps.count == 1)
        fprintf(out, " in step %" PRId64, finding->steps.items[0]);
    else if (finding->steps.count == result->step_count)
        fputs(" in every step", out);
    else
        fprintf(out, " in %zu of %zu steps", finding->steps.count, result->step_count);
}

char *tg_say_finding(const struct tg_stragglers *result, const struct tg_finding *finding)
{
    struct sentence sentence;
    FILE *out = begin(&sentence);
    say_who(out, result, finding);
    fprintf(out, " %s more in %.*s%s", tg_duration(finding->delay).text, LONGEST_NAME, finding->cause,
            strlen(finding->cause) > LONGEST_NAME ? "..." : "");
    bool names_one_part =
        strcmp(finding->cause, tg_activity_name(&result->names, finding->parts->activity)) == 0;
    if (names_one_part && 10 * finding->parts->time < 9 * finding->delay)
        fputs(tg_class_of(finding->parts->activity) == TG_GPU_WORK ? " and other kernels"
                                                                   : " and other ranges",
              out);
    say_when(out, result, finding);
    fputc('.', out);
    return end(&sentence);
}

static void say_share(FILE *out, double share)
{
    fprintf(out, "%.*f%%", share < 0.0095, 100 * share);
}

char *tg_say_price(const struct tg_stragglers *result, const struct tg_finding *finding)
{
    struct sentence sentence;
    FILE *out = begin(&sentence);
    size_t others = result->ranks.count - finding->ranks.count;
    bool is_balance = finding->scope == TG_SCOPE_MOVING || finding->scope == TG_SCOPE_STAGE;
    bool is_hidden = finding->gain_if_last > 1.5 * finding->gain + 0.01;
    if (is_balance || is_hidden)
        fprintf(out, "Ranks wait %s for that in all; %s", tg_duration(finding->cost).text,
                is_balance ? "evening it out" : "curing it alone");
    else if (others == 1)
        fputs("The other rank waits for it; curing it", out);
    else
        fprintf(out, "The other %zu ranks wait for it; curing it", others);
    fputs(" would save ", out);
    say_share(out, finding->gain);
    fputs(" of the run", out);
    if (is_hidden) {
        fputs(", and ", out);
        say_share(out, finding->gain_if_last);
        fputs(" once the other delays are cured", out);
    }
    fputc('.', out);
    return end(&sentence);
}

const char *tg_say_kind(const struct tg_finding *finding)
{
    static const char *const kinds[] = {
        [TG_KIND_UNKNOWN] = "",
        [TG_KIND_SLOW_GPU] =
            "The same kernels run slower there: look at the GPU's clocks, temperature and other users.",
        [TG_KIND_MORE_WORK] = "It has more work than its peers.",
        [TG_KIND_HOST_STALL] = "The host stalls there: it does no more recorded work than its peers.",
        [TG_KIND_SLOW_TRANSFER] =
            "Its transfers are slow once everybody has arrived: look at its link and its placement.",
    };
    return kinds[finding->kind];
}

char *tg_say_nobody(const struct tg_stragglers *result)
{
    struct sentence sentence;
    FILE *out = begin(&sentence);
    if (result->verdict == TG_VERDICT_UNKNOWN)
        fprintf(out, "No verdict: %s.", result->reason);
    else
        fputs("No straggler: no rank holds up the others enough to matter.", out);
    return end(&sentence);
}

double tg_replay_error(const struct tg_stragglers *result)
{
    return (double)(result->replayed_time - result->wall_time) / (double)TG_MAX(result->wall_time, 1);
}

char *tg_say_basis(const struct tg_stragglers *result)
{
    struct sentence sentence;
    FILE *out = begin(&sentence);
    fprintf(out, "%s was recorded; %" PRId64 " collectives and messages matched, %" PRId64 " unmatched.",
            tg_duration(result->wall_time).text, result->matched, result->unmatched);
    if (result->matched > 0)
        fprintf(out, " Replayed unchanged, it takes %s (%+.1f%%)%s.", tg_duration(result->replayed_time).text,
                100 * tg_replay_error(result),
                fabs(tg_replay_error(result)) > TRUSTED_ERROR ? ", so the gains are not to be trusted" : "");
    if (result->ranks.count < (size_t)result->trace->world_size)
        fprintf(out, " Only %zu of the job's %d ranks are seen.", result->ranks.count,
                result->trace->world_size);
    if (result->section_count > 1)
        fprintf(out, " To fit in memory, it was judged in %zu sections.", result->section_count);
    if (result->violations > 0)
        fprintf(out, " By the clocks, %" PRId64 " operations end before a rank that they need has come.",
                result->violations);
    return end(&sentence);
}
