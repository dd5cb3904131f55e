/* The verdict as JSON. docs/stragglers.md documents each key. */
#include <math.h>
#include <string.h>

#include "report/cause_json.h"
#include "report/folding_note.h"
#include "report/gpus.h"
#include "report/heat.h"
#include "report/notices.h"
#include "report/report.h"
#include "report/sentences.h"

enum {
    MAX_ROWS = 100, /* of the critical path, and of the pairs of waiting ranks */
    MAX_SUMMED_STEPS = 1000,
};

static void begin_row(struct tg_json *json)
{
    tg_json_new_line(json);
    tg_json_open(json, NULL, '{');
}

static void write_activity(struct tg_json *json, const struct tg_stragglers *result, struct tg_share share)
{
    tg_json_text(json, "name", tg_name_of(result, share.activity));
    tg_json_text(json, "class", tg_class_name(tg_class_of(share.activity)));
    tg_json_integer(json, "time_ns", share.time);
}

static void write_ranks(struct tg_json *json, const char *key, const struct tg_ranks *ranks)
{
    tg_json_open(json, key, '[');
    for (size_t i = 0; i < ranks->count; i++)
        tg_json_integer(json, NULL, ranks->items[i]);
    tg_json_close(json, ']');
}

static void write_hardware(struct tg_json *json, const struct tg_stragglers *result,
                           const struct tg_finding *finding)
{
    struct tg_names hosts = {0};
    for (size_t i = 0; i < finding->ranks.count; i++)
        if (result->trace->ranks[finding->ranks.items[i]].note->host[0])
            tg_names_add(&hosts, result->trace->ranks[finding->ranks.items[i]].note->host);
    if (finding->scope == TG_SCOPE_NODE)
        tg_json_text(json, "host", result->trace->ranks[finding->ranks.items[0]].note->host);
    tg_json_open(json, "hosts", '[');
    for (uint32_t i = 0; i < hosts.offsets.count; i++)
        tg_json_text(json, NULL, tg_names_get(&hosts, i));
    tg_json_close(json, ']');
    tg_names_free(&hosts);
    tg_json_open(json, "gpus", '[');
    for (size_t i = 0; tg_is_on_gpus(finding) && i < finding->ranks.count; i++) {
        struct tg_device_note gpu = tg_gpu_of(result, finding, finding->ranks.items[i]);
        tg_json_open(json, NULL, '{');
        tg_json_integer(json, "rank", gpu.rank);
        tg_json_optional(json, "device", gpu.device);
        tg_json_text_or_null(json, "name", gpu.name[0] ? gpu.name : NULL);
        if (gpu.uuid[0])
            tg_json_text(json, "uuid", gpu.uuid);
        if (gpu.bus_id[0])
            tg_json_text(json, "bus_id", gpu.bus_id);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    if (finding->link.from == TG_NONE) {
        tg_json_text_or_null(json, "link", NULL);
        return;
    }
    tg_json_open(json, "link", '{');
    tg_json_integer(json, "from", finding->link.from);
    tg_json_integer(json, "to", finding->link.to);
    tg_json_close(json, '}');
}

static void write_parts(struct tg_json *json, const struct tg_stragglers *result,
                        const struct tg_finding *finding)
{
    tg_json_open(json, "parts", '[');
    for (size_t i = 0; i < finding->share_count; i++) {
        tg_json_open(json, NULL, '{');
        write_activity(json, result, finding->shares[i]);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}

static void write_shape(struct tg_json *json, const struct tg_stragglers *result,
                        const struct tg_finding *finding, int64_t since_step)
{
    static const char *const shapes[] = {
        [TG_STEADY] = "steady",       [TG_ONSET] = "onset",     [TG_RAMP] = "ramp",
        [TG_RECURRING] = "recurring", [TG_ONE_OFF] = "one-off",
    };
    const struct tg_periods *periods = &result->table.periods;
    tg_json_text(json, "pattern", finding->shape == TG_ONE_OFF ? "one-off" : "persistent");
    tg_json_text(json, "shape", shapes[finding->shape]);
    tg_json_open(json, "steps", '[');
    size_t listed =
        result->table.sums ? TG_MIN(finding->periods.count, MAX_SUMMED_STEPS) : finding->periods.count;
    for (size_t i = 0; periods->are_steps && i < listed; i++)
        if (finding->periods.items[i] > 0)
            tg_json_integer(json, NULL, periods->numbers.items[finding->periods.items[i]]);
    tg_json_close(json, ']');
    if (since_step == TG_NONE && periods->are_steps && finding->since > 0)
        since_step = periods->numbers.items[finding->since];
    tg_json_optional(json, "since_step", since_step);
    if (result->table.sums) {
        tg_json_optional(json, "since_ns", finding->since > 0 ? tg_time_of_onset(result, finding) : TG_NONE);
        tg_json_optional(json, "until_step", tg_last_step_of(result, finding));
    }
    tg_json_integer(json, "delay_ns", finding->delay);
}

static void write_part(struct tg_json *json, const struct tg_stragglers *result,
                       const struct tg_finding *finding)
{
    static const char *const parts[][2] = {
        [TG_SET_UP] = {"before_loop", "setup"},
        [TG_MAIN_PART] = {"loop"},
        [TG_WRAP_UP] = {"after_loop", "wrap_up"},
    };
    const struct tg_rounds *rounds = &result->table.rounds;
    tg_json_text_or_null(json, "part",
                         rounds->loop ? parts[finding->part][result->is_whole[finding->part] ? 1 : 0] : NULL);
    tg_json_optional(json, "iterations", finding->counts_iterations ? finding->occasions : TG_NONE);
    tg_json_optional(json, "since_iteration",
                     rounds->loop && finding->since > 0 ? tg_round_of(rounds, finding->since)->number
                                                        : TG_NONE);
}

static void write_findings(struct tg_json *json, const char *key, const struct tg_stragglers *result,
                           const struct tg_findings *findings, int64_t since_step)
{
    static const char *const scopes[] = {
        [TG_SCOPE_RANKS] = "ranks",   [TG_SCOPE_NODE] = "host",     [TG_SCOPE_STAGE] = "stage",
        [TG_SCOPE_MOVING] = "moving", [TG_SCOPE_GRADED] = "graded",
    };
    tg_json_open(json, key, '[');
    for (size_t i = 0; i < findings->count; i++) {
        const struct tg_finding *finding = &findings->items[i];
        begin_row(json);
        write_ranks(json, "ranks", &finding->ranks);
        tg_json_text(json, "scope", scopes[finding->scope]);
        write_hardware(json, result, finding);
        tg_write_cause(json, result, finding);
        write_parts(json, result, finding);
        write_shape(json, result, finding, since_step);
        write_part(json, result, finding);
        write_ranks(json, "waiters", &finding->waiters);
        tg_json_integer(json, "cost_ns", finding->cost);
        tg_json_share(json, "gain", tg_gain_of(finding));
        tg_json_share(json, "gain_if_removed", finding->gain_if_removed);
        tg_json_share(json, "gain_if_balanced", finding->gain_if_balanced);
        tg_json_share(json, "gain_if_last", finding->gain_if_last);
        if (result->table.rounds.loop && finding->part == TG_MAIN_PART)
            tg_json_share(json, "gain_in_loop", tg_gain_in_loop(result, finding));
        else
            tg_json_text_or_null(json, "gain_in_loop", NULL);
        if (finding->now_factor > 0)
            tg_json_share(json, "gain_now", tg_gain_now(result, finding));
        else
            tg_json_text_or_null(json, "gain_now", NULL);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}

void tg_write_findings(struct tg_json *json, const struct tg_stragglers *result, int64_t since_step)
{
    write_findings(json, NULL, result, &result->verdict.findings, since_step);
}

static void write_bottlenecks(struct tg_json *json, const struct tg_stragglers *result)
{
    static const char *const kinds[] = {
        [TG_INPUT_BOUND] = "input",   [TG_SERIALISED] = "serialisation", [TG_TRANSFER_BOUND] = "transfer",
        [TG_LAUNCH_BOUND] = "launch", [TG_JITTER_BOUND] = "jitter",      [TG_CONTROLLER_BOUND] = "controller",
    };
    static const char *const reasons[] = {
        [TG_FOR_FINDINGS] = "findings",
        [TG_AS_A_MASTER] = "master",
        [TG_IN_SERIALISATION] = "serialisation",
        [TG_FOR_TRANSFERS] = "transfer",
        [TG_IN_JITTER] = "jitter",
        [TG_FOR_NO_KNOWN_REASON] = "unexplained",
    };
    const struct tg_verdict *verdict = &result->verdict;
    tg_json_open(json, "efficiency", '{');
    tg_json_share(json, "parallel", verdict->efficiency.parallel);
    tg_json_share(json, "load_balance", verdict->efficiency.load_balance);
    tg_json_share(json, "serialisation", verdict->efficiency.serialisation);
    tg_json_share(json, "transfer", verdict->efficiency.transfer);
    tg_json_close(json, '}');
    tg_json_open(json, "bottlenecks", '[');
    for (size_t i = 0; i < verdict->bottlenecks.count; i++) {
        const struct tg_bottleneck *bottleneck = &verdict->bottlenecks.items[i];
        tg_json_open(json, NULL, '{');
        tg_json_text(json, "kind", kinds[bottleneck->kind]);
        tg_json_text_or_null(json, "cause",
                             bottleneck->cause == TG_NOWHERE ? NULL : tg_name_of(result, bottleneck->cause));
        tg_json_share(json, "share", bottleneck->share);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    tg_json_open(json, "waiting", '{');
    for (int kind = 0; kind < TG_WAITING_KIND_COUNT; kind++)
        tg_json_share(json, reasons[kind], verdict->waiting[kind]);
    tg_json_close(json, '}');
}

static void write_main_loop(struct tg_json *json, const struct tg_stragglers *result)
{
    const struct tg_main_loop *loop = result->table.rounds.loop;
    if (!loop) {
        tg_json_text_or_null(json, "main_loop", NULL);
        return;
    }
    tg_json_open(json, "main_loop", '{');
    tg_json_integer(json, "iterations", loop->iterations);
    tg_json_integer(json, "iteration_ns", (loop->times.end - loop->times.first) / loop->iterations);
    tg_json_integer(json, "start_ns", loop->times.first - result->trace->origin);
    tg_json_integer(json, "setup_ns", loop->times.first - loop->run.first);
    tg_json_integer(json, "loop_ns", loop->times.end - loop->times.first);
    tg_json_integer(json, "wrap_up_ns", loop->run.end - loop->times.end);
    tg_json_optional(json, "outer_iterations", loop->outer_iterations > 0 ? loop->outer_iterations : TG_NONE);
    tg_json_optional(json, "inner_iterations", loop->inner_iterations > 0 ? loop->inner_iterations : TG_NONE);
    tg_json_close(json, '}');
}

static void write_rank(struct tg_json *json, const struct tg_stragglers *result, int index)
{
    const struct tg_rank_totals *rank = &result->table.ranks[index];
    const struct tg_peer_set *peers = result->peers.set_of[index];
    begin_row(json);
    tg_json_integer(json, "rank", index);
    tg_json_integer(json, "wait_ns", rank->waited);
    tg_json_integer(json, "caused_ns", rank->caused);
    tg_json_integer(json, "critical_ns", rank->on_critical_path);
    tg_json_optional(json, "stage", peers ? peers->stage : TG_NONE);
    tg_json_open(json, "time_ns", '{');
    for (int time_class = 0; time_class < TG_TIME_CLASS_COUNT; time_class++)
        tg_json_integer(json, tg_class_name(time_class), rank->time[time_class]);
    tg_json_close(json, '}');
    tg_json_close(json, '}');
}

static void write_path_and_pairs(struct tg_json *json, const struct tg_stragglers *result)
{
    tg_json_open(json, "critical_path", '[');
    for (size_t i = 0; i < TG_MIN(result->critical_path.count, MAX_ROWS); i++) {
        begin_row(json);
        write_activity(json, result, result->critical_path.items[i]);
        tg_json_share(json, "share", tg_share_of_path(result, i));
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    tg_json_open(json, "waits", '[');
    for (size_t i = 0; i < TG_MIN(result->waits.count, MAX_ROWS); i++) {
        begin_row(json);
        tg_json_integer(json, "rank", result->waits.items[i].waiter);
        tg_json_integer(json, "for", result->waits.items[i].late);
        tg_json_integer(json, "wait_ns", result->waits.items[i].time);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}

static void write_basis(struct tg_json *json, const struct tg_stragglers *result)
{
    const struct tg_sums *sums = result->table.sums;
    tg_json_text(json, "basis", sums ? "summaries" : "events");
    if (result->why_not_summaries)
        tg_json_text(json, "why_not_summaries", result->why_not_summaries);
    if (!sums)
        return;
    tg_json_open(json, "summaries", '{');
    tg_json_text(json, "per", tg_round_name(result));
    tg_json_integer(json, "group", sums->group);
    tg_json_integer(json, "compared", sums->kept);
    tg_json_integer(json, "left_out", sums->left_out);
    tg_json_close(json, '}');
}

void tg_write_verdict(struct tg_json *json, const struct tg_stragglers *result)
{
    tg_json_open(json, NULL, '{');
    const struct tg_verdict *verdict = &result->verdict;
    tg_json_text(json, "verdict", tg_verdict_name(verdict->kind));
    if (verdict->reason)
        tg_json_text(json, "reason", verdict->reason);
    if (verdict->caveat)
        tg_json_text(json, "caveat", verdict->caveat);
    write_basis(json, result);
    tg_write_folding(json, &result->folding);
    tg_json_integer(json, "matched", result->table.matched);
    tg_json_integer(json, "unmatched", result->table.unmatched);
    tg_json_integer(json, "inferred_barriers", result->table.inferred_barriers);
    tg_json_integer(json, "sections", (int64_t)result->sections.bounds.count);
    tg_json_boolean(json, "steps_only", result->is_of_steps_only);
    tg_json_integer(json, "wait_ns", result->total_wait);
    tg_json_integer(json, "unexplained_ns", result->unexplained_wait);
    tg_json_share(json, "gain_of_all", verdict->gain_of_all);
    tg_json_open(json, "replay", '{');
    tg_json_integer(json, "measured_ns", result->table.length);
    tg_json_integer(json, "replayed_ns", verdict->replayed_length);
    tg_json_share(json, "error", tg_replay_error(result));
    tg_json_share(json, "inferred", tg_inferred_share(result));
    tg_json_integer(json, "clock_violations", result->table.violations);
    tg_json_close(json, '}');
    tg_json_open(json, "stream_waits", '{');
    tg_json_integer(json, "recorded", result->table.stream_waits[TG_RECORDED]);
    tg_json_integer(json, "inferred", result->table.stream_waits[TG_INFERRED]);
    tg_json_close(json, '}');
    write_main_loop(json, result);
    write_bottlenecks(json, result);
    write_findings(json, "findings", result, &verdict->findings, TG_NONE);
    write_findings(json, "minor", result, &verdict->minor, TG_NONE);
    tg_write_notices(json, result->trace, &result->notices);
    tg_json_open(json, "ranks", '[');
    for (size_t i = 0; i < result->ranks.count; i++)
        write_rank(json, result, result->ranks.items[i]);
    tg_json_close(json, ']');
    write_path_and_pairs(json, result);
    tg_json_close(json, '}');
}
