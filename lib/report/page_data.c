#include "report/page_data.h"

#include <math.h>

#include "report/heat.h"
#include "report/page_flames.h"
#include "report/page_string.h"
#include "report/worst_step.h"

enum {
    MAX_COLUMNS = 200,
};

static void write_rank(struct tg_json *json, const struct tg_stragglers *result, int index, double darkest)
{
    const struct tg_rank_totals *rank = &result->table.ranks[index];
    size_t each = tg_rounds_per_column(result, MAX_COLUMNS);
    tg_json_new_line(json);
    tg_json_open(json, NULL, '{');
    tg_json_integer(json, "rank", index);
    tg_write_page_string(json, "host", result->trace->ranks[index].note->host);
    tg_json_integer(json, "waited", rank->waited);
    tg_json_integer(json, "caused", rank->caused);
    tg_json_open(json, "time", '[');
    for (int time_class = 0; time_class < TG_TIME_CLASS_COUNT; time_class++)
        tg_json_integer(json, NULL, rank->time[time_class]);
    tg_json_close(json, ']');
    /* The heat is in thousandths of `fullHeat`. */
    tg_json_open(json, "heat", '[');
    for (size_t first = 0; first < result->table.rounds.each.count; first += each)
        tg_json_integer(json, NULL, llround(1000 * tg_heat(result, index, first, each) / darkest));
    tg_json_close(json, ']');
    tg_json_close(json, '}');
}

/* Returns, by period, whether unrecorded time lies before it or in it. The caller frees the result. */
static bool *find_gaps(const struct tg_activity_table *table)
{
    const struct tg_periods *periods = &table->periods;
    bool *gaps = tg_allocate(periods->numbers.count, sizeof *gaps);
    for (size_t i = 0; !periods->are_steps && i < table->extents.count; i++)
        gaps[table->extents.items[i].first_period] = table->extents.items[i].first_period > 1;
    for (size_t period = 2; period < periods->numbers.count; period++)
        gaps[period] |=
            periods->numbers.items[period] - (table->sums ? periods->repeats.items[period - 1] : 1) !=
            periods->numbers.items[period - 1];
    return gaps;
}

static void write_columns(struct tg_json *json, const struct tg_stragglers *result)
{
    const struct tg_round *rounds = result->table.rounds.each.items;
    size_t count = result->table.rounds.each.count, each = tg_rounds_per_column(result, MAX_COLUMNS);
    bool *gaps = find_gaps(&result->table);
    tg_json_text(json, "unit", tg_round_name(result));
    tg_json_open(json, "columns", '[');
    for (size_t first = 0; first < count; first += each) {
        size_t end = TG_MIN(first + each, count);
        double sum = 0, longest = 0;
        bool has_gap = false;
        for (const struct tg_round *round = rounds + first; round < rounds + end; round++) {
            double length = tg_round_length(&result->table, round) /
                            (double)tg_iterations_in(&result->table.rounds, round);
            sum += length;
            longest = fmax(longest, length);
            has_gap |= gaps[round->first];
        }
        tg_json_open(json, NULL, '[');
        tg_json_integer(json, NULL, rounds[first].number);
        tg_json_integer(json, NULL,
                        rounds[end - 1].number + tg_iterations_in(&result->table.rounds, &rounds[end - 1]) -
                            1);
        tg_json_integer(json, NULL, llround(sum / (double)(end - first)));
        tg_json_integer(json, NULL, llround(longest));
        tg_json_boolean(json, NULL, has_gap);
        tg_json_close(json, ']');
    }
    tg_json_close(json, ']');
    free(gaps);
    tg_json_open(json, "onsets", '[');
    for (size_t i = 0; i < result->verdict.findings.count; i++)
        if (result->verdict.findings.items[i].since > 0)
            tg_json_integer(json, NULL, tg_round_number(result, result->verdict.findings.items[i].since));
    tg_json_close(json, ']');
}

void tg_write_page_data(struct tg_json *json, struct tg_stragglers *result,
                        const struct tg_traffic_matrix *traffic)
{
    double darkest = tg_darkest_heat(result);
    tg_json_integer(json, "fullHeat", llround(darkest));
    write_columns(json, result);
    tg_json_open(json, "ranks", '[');
    for (size_t i = 0; i < result->ranks.count; i++)
        write_rank(json, result, result->ranks.items[i], darkest);
    tg_json_close(json, ']');
    tg_json_open(json, "accused", '[');
    for (size_t i = 0; i < result->verdict.findings.count; i++)
        for (size_t k = 0; result->verdict.findings.items[i].scope != TG_SCOPE_MOVING &&
                           k < result->verdict.findings.items[i].ranks.count;
             k++)
            tg_json_integer(json, NULL, result->verdict.findings.items[i].ranks.items[k]);
    tg_json_close(json, ']');
    tg_json_open(json, "pairs", '[');
    for (size_t i = 0; i < result->waits.count; i++) {
        tg_json_open(json, NULL, '[');
        tg_json_integer(json, NULL, result->waits.items[i].waiter);
        tg_json_integer(json, NULL, result->waits.items[i].late);
        tg_json_integer(json, NULL, result->waits.items[i].time);
        tg_json_close(json, ']');
    }
    tg_json_close(json, ']');
    tg_write_traffic_matrix(json, traffic);
    tg_write_flames(json, &result->verdict.findings);
    if (!result->table.sums)
        tg_write_worst_step(json, result);
}
