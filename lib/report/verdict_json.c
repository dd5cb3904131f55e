#include <math.h>

#include "report/report.h"
#include "report/sentences.h"

enum {
    MOST_ROWS = 100 /* of the critical path, and of pairs */
};

static void write_share(struct tg_json *json, const char *key, double share)
{
    tg_json_real(json, key, round(share * 1e4) / 1e4 + 0.0);
}

static void begin_row(struct tg_json *json)
{
    tg_json_new_line(json);
    tg_json_open(json, NULL, '{');
}

static void write_activity(struct tg_json *json, const struct tg_stragglers *result, struct tg_share share)
{
    tg_json_text(json, "name", tg_activity_name(&result->names, share.activity));
    tg_json_text(json, "class", tg_class_name(tg_class_of(share.activity)));
    tg_json_integer(json, "time_ns", share.time);
}

static void write_finding(struct tg_json *json, const struct tg_stragglers *result,
                          const struct tg_finding *finding)
{
    static const char *const scopes[] = {"ranks", "host", "stage", "moving"};
    static const char *const kinds[] = {"unknown", "slow_gpu", "more_work", "host_stall", "slow_transfer"};
    begin_row(json);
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
    write_share(json, "gain", finding->gain);
    write_share(json, "gain_if_last", finding->gain_if_last);
    tg_json_text(json, "kind", kinds[finding->kind]);
    tg_json_text(json, "scope", scopes[finding->scope]);
    if (finding->scope == TG_SCOPE_HOST)
        tg_json_text(json, "host", result->trace->ranks[finding->ranks.items[0]].note->host);
    tg_json_open(json, "parts", '[');
    for (size_t i = 0; i < finding->part_count; i++) {
        tg_json_open(json, NULL, '{');
        write_activity(json, result, finding->parts[i]);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    tg_json_close(json, '}');
}

static void write_rank(struct tg_json *json, const struct tg_rank_waits *rank)
{
    begin_row(json);
    tg_json_integer(json, "rank", rank->rank);
    tg_json_integer(json, "wait_ns", rank->waited);
    tg_json_integer(json, "caused_ns", rank->caused);
    tg_json_integer(json, "critical_ns", rank->on_critical_path);
    tg_json_optional(json, "stage", rank->stage);
    tg_json_open(json, "time_ns", '{');
    for (int time_class = 0; time_class < TG_TIME_CLASS_COUNT; time_class++)
        tg_json_integer(json, tg_class_name(time_class), rank->time[time_class]);
    tg_json_close(json, '}');
    tg_json_close(json, '}');
}

static void write_path_and_pairs(struct tg_json *json, const struct tg_stragglers *result)
{
    tg_json_open(json, "critical_path", '[');
    for (size_t i = 0; i < TG_MIN(result->critical_path.count, MOST_ROWS); i++) {
        begin_row(json);
        write_activity(json, result, result->critical_path.items[i]);
        write_share(json, "share", tg_share_of_path(result, i));
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    tg_json_open(json, "waits", '[');
    for (size_t i = 0; i < TG_MIN(result->pairs.count, MOST_ROWS); i++) {
        begin_row(json);
        tg_json_integer(json, "rank", result->pairs.items[i].waiter);
        tg_json_integer(json, "for", result->pairs.items[i].awaited);
        tg_json_integer(json, "wait_ns", result->pairs.items[i].time);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}

void tg_write_verdict(struct tg_json *json, const struct tg_stragglers *result)
{
    tg_json_open(json, NULL, '{');
    tg_json_text(json, "verdict", tg_verdict_name(result->verdict));
    if (result->reason)
        tg_json_text(json, "reason", result->reason);
    tg_json_integer(json, "matched", result->matched);
    tg_json_integer(json, "unmatched", result->unmatched);
    tg_json_integer(json, "sections", (int64_t)result->section_count);
    tg_json_integer(json, "wait_ns", result->total_wait);
    tg_json_integer(json, "unexplained_ns", result->unexplained_wait);
    write_share(json, "gain_of_all", result->gain_of_all);
    tg_json_open(json, "replay", '{');
    tg_json_integer(json, "measured_ns", result->wall_time);
    tg_json_integer(json, "replayed_ns", result->replayed_time);
    write_share(json, "error", tg_replay_error(result));
    tg_json_integer(json, "clock_violations", result->violations);
    tg_json_close(json, '}');
    tg_json_open(json, "findings", '[');
    for (size_t i = 0; i < result->findings.count; i++)
        write_finding(json, result, &result->findings.items[i]);
    tg_json_close(json, ']');
    tg_json_open(json, "ranks", '[');
    for (size_t i = 0; i < result->ranks.count; i++)
        write_rank(json, &result->ranks.items[i]);
    tg_json_close(json, ']');
    write_path_and_pairs(json, result);
    tg_json_close(json, '}');
}
