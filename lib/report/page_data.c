#include "report/page_data.h"

#include <math.h>

#include "report/heat.h"

enum {
    MOST_COLUMNS = 200,
    MOST_PAIRS = 20000,
    LONGEST_NAME = 400,
};

void tg_write_page_string(struct tg_json *json, const char *key, const char *text)
{
    char encoded[3 * LONGEST_NAME + 1], *next = encoded;
    for (size_t i = 0; text[i] && i < LONGEST_NAME; i++)
        next = text[i] == '<'   ? stpcpy(next, "%3C")
               : text[i] == '%' ? stpcpy(next, "%25")
                                : mempcpy(next, text + i, 1);
    *next = '\0';
    tg_json_text(json, key, encoded);
}

static void write_rank(struct tg_json *json, const struct tg_stragglers *result,
                       const struct tg_rank_waits *rank, double full)
{
    size_t each = tg_periods_per_column(result, MOST_COLUMNS);
    tg_json_new_line(json);
    tg_json_open(json, NULL, '{');
    tg_json_integer(json, "rank", rank->rank);
    tg_write_page_string(json, "host", result->trace->ranks[rank->rank].note->host);
    tg_json_integer(json, "waited", rank->waited);
    tg_json_integer(json, "caused", rank->caused);
    tg_json_open(json, "time", '[');
    for (int time_class = 0; time_class < TG_TIME_CLASS_COUNT; time_class++)
        tg_json_integer(json, NULL, rank->time[time_class]);
    tg_json_close(json, ']');
    /* In thousandths of the full heat. */
    tg_json_open(json, "heat", '[');
    for (size_t period = 1; period < result->periods.count; period += each)
        tg_json_integer(json, NULL, llround(1000 * tg_heat(result, rank->rank, period, each) / full));
    tg_json_close(json, ']');
    tg_json_close(json, '}');
}

static void write_columns(struct tg_json *json, const struct tg_stragglers *result)
{
    size_t each = tg_periods_per_column(result, MOST_COLUMNS);
    tg_json_text(json, "unit", result->periods.are_steps ? "step" : "round");
    tg_json_open(json, "columns", '[');
    for (size_t period = 1; period < result->periods.count; period += each) {
        tg_json_open(json, NULL, '[');
        tg_json_integer(json, NULL, tg_period_label(&result->periods, period));
        tg_json_integer(json, NULL,
                        tg_period_label(&result->periods, TG_MIN(period + each, result->periods.count) - 1));
        tg_json_close(json, ']');
    }
    tg_json_close(json, ']');
}

void tg_write_page_data(struct tg_json *json, const struct tg_stragglers *result)
{
    double full = tg_full_heat(result);
    tg_json_open(json, NULL, '{');
    tg_json_integer(json, "fullHeat", llround(full));
    write_columns(json, result);
    tg_json_open(json, "ranks", '[');
    for (size_t i = 0; i < result->ranks.count; i++)
        write_rank(json, result, &result->ranks.items[i], full);
    tg_json_close(json, ']');
    tg_json_open(json, "accused", '[');
    for (size_t i = 0; i < result->findings.count; i++)
        for (size_t k = 0;
             result->findings.items[i].scope != TG_SCOPE_MOVING && k < result->findings.items[i].ranks.count;
             k++)
            tg_json_integer(json, NULL, result->findings.items[i].ranks.items[k]);
    tg_json_close(json, ']');
    tg_json_open(json, "pairs", '[');
    for (size_t i = 0; i < TG_MIN(result->pairs.count, MOST_PAIRS); i++) {
        tg_json_open(json, NULL, '[');
        tg_json_integer(json, NULL, result->pairs.items[i].waiter);
        tg_json_integer(json, NULL, result->pairs.items[i].awaited);
        tg_json_integer(json, NULL, result->pairs.items[i].time);
        tg_json_close(json, ']');
    }
    tg_json_close(json, ']');
    tg_write_worst_step(json, result);
    tg_json_close(json, '}');
}
