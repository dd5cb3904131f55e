/* The difference between two traces, as JSON and as text. */
#include <math.h>

#include "core/duration.h"
#include "report/folding_note.h"
#include "report/phrases.h"
#include "report/report.h"
#include "report/sentences.h"

enum {
    MAX_ROWS = 8, /* per table in the text; the JSON has all rows */
    NAME_WIDTH = 60,
};

static const char *const table_names[] = {
    [TG_DIFF_RANGES] = "ranges", [TG_DIFF_OPERATORS] = "operators", [TG_DIFF_KERNELS] = "kernels",
    [TG_DIFF_CALLS] = "calls",   [TG_DIFF_FUNCTIONS] = "functions",
};

static void write_times(struct tg_json *json, const struct tg_difference *row)
{
    tg_json_integer(json, "before_ns", llround(row->time[0]));
    tg_json_integer(json, "after_ns", llround(row->time[1]));
    tg_json_integer(json, "change_ns", llround(row->time[1]) - llround(row->time[0]));
}

static void write_table(struct tg_json *json, const struct tg_diff *diff, int table)
{
    if (table == TG_DIFF_FUNCTIONS && diff->tables[table].count == 0)
        return;
    tg_json_open(json, table_names[table], '[');
    for (size_t i = 0; i < diff->tables[table].count; i++) {
        const struct tg_difference *row = &diff->tables[table].items[i];
        tg_json_new_line(json);
        tg_json_open(json, NULL, '{');
        tg_json_text(json, "name", tg_names_get(&diff->names, row->name));
        write_times(json, row);
        if (table == TG_DIFF_FUNCTIONS) {
            tg_json_text(json, "file", tg_names_get(&diff->names, row->file));
        } else if (!diff->analyses[0].table.sums) {
            tg_json_real(json, "count_before", round(1000 * row->count[0]) / 1000);
            tg_json_real(json, "count_after", round(1000 * row->count[1]) / 1000);
        }
        tg_json_optional(json, "rank", row->rank);
        tg_json_integer(json, "rank_change_ns", llround(row->rank_change));
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
}

void tg_write_diff(struct tg_json *json, const struct tg_diff *diff)
{
    tg_json_open(json, NULL, '{');
    tg_json_text(json, "per", diff->per_step ? "step" : "run");
    tg_json_text(json, "basis", diff->analyses[0].table.sums ? "summaries" : "events");
    tg_json_text(json, "verdict_before", tg_verdict_name(diff->analyses[0].verdict.kind));
    tg_json_text(json, "verdict_after", tg_verdict_name(diff->analyses[1].verdict.kind));
    for (int waits = 0; waits < 2; waits++) {
        tg_json_open(json, waits ? "wait" : "time", '{');
        write_times(json, waits ? &diff->wait : &diff->length);
        tg_json_close(json, '}');
    }
    for (int table = 0; table < TG_DIFF_TABLE_COUNT; table++)
        write_table(json, diff, table);
    tg_json_open(json, "waits", '[');
    for (size_t i = 0; i < diff->waits.count; i++) {
        tg_json_new_line(json);
        tg_json_open(json, NULL, '{');
        tg_json_integer(json, "rank", diff->waits.items[i].rank);
        write_times(json, &diff->waits.items[i]);
        tg_json_close(json, '}');
    }
    tg_json_close(json, ']');
    tg_write_folding(json, &diff->folding);
    tg_json_close(json, '}');
}

static struct tg_duration_text signed_duration(double change)
{
    struct tg_duration_text text;
    snprintf(text.text, sizeof text.text, "%s%.24s", llround(change) > 0 ? "+" : "",
             tg_duration(llround(change)).text);
    return text;
}

static void print_row(FILE *out, const struct tg_difference *row, const char *name, const char *file)
{
    char where[64] = "";
    if (row->rank != TG_NONE)
        snprintf(where, sizeof where, "%s on rank %d", signed_duration(row->rank_change).text, row->rank);
    struct tg_bytes storage = {0};
    fprintf(out, "%11s %11s %11s  %-24s %s\n", tg_duration(llround(row->time[0])).text,
            tg_duration(llround(row->time[1])).text, signed_duration(row->time[1] - row->time[0]).text, where,
            tg_text_for_terminal(tg_function_in_file(name, file, NAME_WIDTH).text, &storage));
    free(storage.items);
}

void tg_print_diff(FILE *out, const struct tg_diff *diff)
{
    const double *length = diff->length.time;
    tg_print_folding(out, &diff->folding);
    fprintf(out, "%s went from %s to %s (%+.1f%%).\n",
            diff->per_step ? "A typical step" : "The recorded time", tg_duration(llround(length[0])).text,
            tg_duration(llround(length[1])).text, 100 * (length[1] - length[0]) / fmax(length[0], 1));
    if (diff->analyses[0].table.sums)
        fputs("This rests on step summaries, in which a range's time leaves out what is nested in it.\n",
              out);
    for (int which = 0; which < 2; which++) {
        fputs(which ? "After:  " : "Before: ", out);
        tg_print_brief_verdict(out, &diff->analyses[which]);
        fputc('\n', out);
    }
    fprintf(out, "\nA rank's mean time in %s:\n%11s %11s %11s  %s\n", diff->per_step ? "a step" : "all",
            "before", "after", "change", "largest change");
    print_row(out, &diff->wait, "(waiting for other ranks)", "");
    for (int table = 0; table < TG_DIFF_TABLE_COUNT; table++) {
        if (diff->tables[table].count > 0)
            fprintf(out, "%s\n", table_names[table]);
        for (size_t i = 0; i < TG_MIN(diff->tables[table].count, MAX_ROWS); i++) {
            const struct tg_difference *row = &diff->tables[table].items[i];
            print_row(out, row, tg_names_get(&diff->names, row->name),
                      table == TG_DIFF_FUNCTIONS ? tg_names_get(&diff->names, row->file) : "");
        }
    }
}
