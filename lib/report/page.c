/* The verdict as an HTML page. All its text is written here, so that it can be read without scripts. page.js
 * draws the charts. */
#include <inttypes.h>
#include <stdarg.h>

#include "core/duration.h"
#include "report/folding_note.h"
#include "report/heat.h"
#include "report/notices.h"
#include "report/page_data.h"
#include "report/page_flames.h"
#include "report/page_run.h"
#include "report/phrases.h"
#include "report/report.h"
#include "report/sentences.h"

/* Embeds a file in the program as a string. */
#define EMBED(name, file) \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" PAGE_FOLDER "/" file "\"\n.byte 0\n.popsection"); \
    extern const char name[] __attribute__((visibility("hidden"))) /* NOLINT(bugprone-macro-parentheses) */

EMBED(page_style, "page.css");
EMBED(page_script, "page.js");
EMBED(flames_script, "page_flames.js");
EMBED(run_script, "page_run.js");

enum {
    MAX_ROWS = 10,
    MAX_MINOR = 3,
    NAME_WIDTH = 37,
};

static void put_escaped(struct tg_output *output, const char *text)
{
    struct tg_bytes storage = {0};
    for (text = tg_text_for_terminal(text, &storage); *text; text++) {
        const char *entity = *text == '<'   ? "&lt;"
                             : *text == '>' ? "&gt;"
                             : *text == '&' ? "&amp;"
                             : *text == '"' ? "&quot;"
                                            : NULL;
        tg_output_write(output, entity ? entity : text, entity ? strlen(entity) : 1);
    }
    free(storage.items);
}

/* Writes markup in which each $ stands for the next argument, a string, which is escaped. */
static void put(struct tg_output *output, const char *markup, ...)
{
    va_list texts;
    va_start(texts, markup);
    for (; *markup; markup++) {
        if (*markup == '$')
            put_escaped(output, va_arg(texts, const char *));
        else
            tg_output_write(output, markup, 1);
    }
    va_end(texts);
}

/* Writes the markup with the sentence for its $, unless the sentence is empty. Frees the sentence. */
static void say(struct tg_output *output, const char *markup, char *sentence)
{
    if (*sentence)
        put(output, markup, sentence);
    free(sentence);
}

static struct tg_duration_text number(int64_t value)
{
    struct tg_duration_text text;
    snprintf(text.text, sizeof text.text, "%" PRId64, value);
    return text;
}

static struct tg_duration_text percent(double share)
{
    struct tg_duration_text text;
    snprintf(text.text, sizeof text.text, "%.1f%%", 100 * share);
    return text;
}

static void put_verdict(struct tg_output *output, const struct tg_stragglers *result)
{
    const struct tg_trace *trace = result->trace;
    const struct tg_verdict *verdict = &result->verdict;
    put(output,
        "<header class=\"$\"><p class=\"about\"><b>$</b> $ &middot; $ ranks &middot; <code>$</code></p>\n",
        tg_verdict_name(verdict->kind), tg_verdict_name(verdict->kind), basename(trace->path),
        number((int64_t)result->ranks.count).text, trace->header.command);
    if (verdict->findings.count == 0)
        say(output, "<h1>$</h1>\n", tg_say_no_finding(result));
    if (verdict->kind == TG_VERDICT_NONE && verdict->bottlenecks.count > 0)
        say(output, "<p>$</p>\n", tg_say_bottleneck(result, verdict->bottlenecks.items));
    for (size_t i = 0; i < TG_MIN(verdict->findings.count, TG_PAGE_FINDINGS); i++) {
        say(output, i == 0 ? "<h1>$</h1>\n" : "<h3>$</h3>\n",
            tg_say_finding(result, &verdict->findings.items[i]));
        say(output, "<p>$", tg_say_gain(result, &verdict->findings.items[i]));
        say(output, " $", tg_say_advice(result, &verdict->findings.items[i]));
        put(output, "</p>\n");
    }
    if (verdict->findings.count > TG_PAGE_FINDINGS)
        put(output, "<p>These are $ of $ findings; <code>stragglers --json</code> has them all.</p>\n",
            number(TG_PAGE_FINDINGS).text, number((int64_t)verdict->findings.count).text);
    if (verdict->findings.count > 1)
        put(output, "<p>Curing every finding would save $ of the run.</p>\n",
            tg_percent(verdict->gain_of_all).text);
    if (verdict->caveat)
        put(output, "<p class=\"warning\">There may be more: $.</p>\n", verdict->caveat);
    for (int kind = 0; kind < TG_NOTICE_KIND_COUNT; kind++)
        say(output, "<p class=\"warning\">$</p>\n", tg_say_notice(trace, &result->notices, kind));
    if (result->folding.folds)
        put(output, "<p>$</p>\n", tg_folding_note(&result->folding).text);
    put(output, "</header>\n");
}

static void put_bottlenecks(struct tg_output *output, const struct tg_stragglers *result)
{
    const struct tg_verdict *verdict = &result->verdict;
    const struct {
        const char *name, *meaning;
        double value;
    } rows[] = {
        {"Parallel efficiency", "The share of the run that is useful work: the product of the three below",
         verdict->efficiency.parallel},
        {"Load balance", "The mean rank's work over the busiest rank's", verdict->efficiency.load_balance},
        {"Serialisation", "The busiest rank's work over the run on an ideal network",
         verdict->efficiency.serialisation},
        {"Transfer", "The run on an ideal network over the real one", verdict->efficiency.transfer},
    };
    put(output, "<section><h2>Efficiency$, and what slows all ranks</h2><table>\n",
        verdict->efficiency.is_of_gpus ? " of the GPUs" : "");
    for (size_t i = 0; i < TG_COUNT(rows); i++)
        put(output,
            "<tr><td class=\"name\" title=\"$\">$<td class=\"figure\">$<td class=\"bar whole\"><i "
            "class=\"$\" style=\"width:$\"></i>\n",
            rows[i].meaning, rows[i].name, tg_percent(rows[i].value).text,
            verdict->efficiency.is_of_gpus ? "gpu" : "host", percent(rows[i].value).text);
    put(output, "</table><ul class=\"notes\">\n");
    for (size_t i = 0; i < verdict->bottlenecks.count; i++)
        say(output, "<li>$\n", tg_say_bottleneck(result, &verdict->bottlenecks.items[i]));
    say(output, "<li>$\n", tg_say_main_loop(result));
    say(output, "<li>$\n", tg_say_waiting(result));
    for (size_t i = 0; i < TG_MIN(verdict->minor.count, MAX_MINOR); i++) {
        say(output, "<li>Minor: $", tg_say_finding(result, &verdict->minor.items[i]));
        say(output, " $\n", tg_say_gain(result, &verdict->minor.items[i]));
    }
    if (verdict->minor.count > MAX_MINOR)
        put(output, "<li><code>stragglers --json</code> has all $ minor findings.\n",
            number((int64_t)verdict->minor.count).text);
    put(output, "</ul></section>\n");
}

static void put_flames(struct tg_output *output, const struct tg_findings *findings)
{
    for (size_t i = 0; i < TG_MIN(findings->count, TG_PAGE_FINDINGS); i++) {
        const struct tg_finding *finding = &findings->items[i];
        if (!tg_has_flames(finding))
            continue;
        char ranks[64];
        tg_list_format(ranks, sizeof ranks, finding->ranks.items, finding->ranks.count);
        put(output, "<section class=\"wide\"><h2>");
        if (tg_is_diffuse(finding->scope))
            put(output, "The stacks of the late ranks, against the others");
        else
            put(output,
                finding->ranks.count > 1 ? "The stacks of ranks $, against their peers"
                                         : "The stacks of rank $, against its peers",
                ranks);
        put(output, findings->count > 1 ? ": $" : "", tg_shorten(finding->cause, NAME_WIDTH).text);
        put(output,
            "</h2><div class=\"flames\"><canvas id=\"flames-$\"></canvas></div><p id=\"flames-$-key\" "
            "class=\"key\"></p></section>\n",
            number((int64_t)i).text, number((int64_t)i).text);
    }
}

static void put_charts(struct tg_output *output, const struct tg_stragglers *result)
{
    put(output,
        "<section><h2>The time of each $</h2><canvas id=\"lengths\"></canvas><p id=\"lengths-key\" "
        "class=\"key\"></p></section>\n",
        tg_round_name(result));
    put_bottlenecks(output, result);
    put(output, "<section><h2>Who holds up the others, and when</h2><canvas id=\"heat\"></canvas><p "
                "id=\"heat-key\" class=\"key\"></p></section>\n"
                "<section><h2>Where each rank's time goes</h2><canvas id=\"time\"></canvas><p "
                "id=\"time-key\" class=\"key\"></p></section>\n");
    if (!result->table.sums)
        put(output,
            "<section class=\"wide\"><h2 id=\"worst-title\">The worst step</h2><canvas id=\"worst\" "
            "tabindex=\"0\"></canvas><p class=\"key\">"
            "It is where the first finding is largest; without one, the longest. The black line is the "
            "critical path. Drag to move; Ctrl and the wheel, or <button "
            "id=\"in\">+</button> <button id=\"out\">&minus;</button> "
            "<button id=\"whole\">whole step</button>, to zoom.</p></section>\n");
    put(output, "<section><h2>Who waits for whom</h2><canvas id=\"pairs\"></canvas><p id=\"pairs-key\" "
                "class=\"key\"></p></section>\n"
                "<section><h2>The critical path</h2><table class=\"path\">\n");
    for (size_t i = 0; i < TG_MIN(result->critical_path.count, MAX_ROWS); i++) {
        struct tg_share entry = result->critical_path.items[i];
        const char *name = tg_name_of(result, entry.activity);
        struct tg_duration_text share = percent(tg_share_of_path(result, i));
        put(output,
            "<tr><td class=\"name\" title=\"$\">$<td class=\"figure\">$<td class=\"figure\">$<td "
            "class=\"bar\"><i class=\"$\" style=\"width:$\"></i>\n",
            name, tg_shorten(name, NAME_WIDTH).text, tg_duration(entry.time).text, share.text,
            tg_class_name(tg_class_of(entry.activity)), share.text);
    }
    put(output, "</table></section>\n");
}

static void put_alerts(struct tg_output *output, const struct tg_trace *trace,
                       const struct tg_alert_list *alerts)
{
    size_t first = alerts->count - TG_MIN(alerts->count, TG_PAGE_ALERTS);
    if (first > 0)
        put(output, "<li><code>info --json</code> has the $ earlier alerts.\n", number((int64_t)first).text);
    for (size_t i = first; i < alerts->count; i++)
        say(output, strcmp(alerts->items[i].kind, "recovery") == 0 ? "<li>$\n" : "<li class=\"warning\">$\n",
            tg_say_alert(trace, &alerts->items[i]));
    if (alerts->count == 0)
        put(output, "<li>No alert was raised.\n");
}

static void put_windows(struct tg_output *output, const struct tg_trace *trace)
{
    for (size_t i = trace->window_count - TG_MIN(trace->window_count, TG_PAGE_ALERTS);
         i < trace->window_count; i++) {
        const struct tg_trace_window *window = &trace->windows[i];
        if (window->events == 0)
            continue;
        put(output, "<li>Window $ has the events of ", number((int64_t)i).text);
        if (window->first_step != TG_NONE)
            put(output, "steps $ to $", number(window->first_step).text, number(window->last_step).text);
        else
            put(output, "$ from $ on", tg_duration(window->times.end - window->times.first).text,
                tg_duration(window->times.first - trace->origin).text);
        put(output, "; <code>--windows $</code> judges those.\n", number((int64_t)i).text);
    }
}

static void put_run(struct tg_output *output, const struct tg_trace *trace, bool has_chart,
                    const struct tg_alert_list *alerts)
{
    put(output, "<section class=\"wide\"><h2>The whole run</h2>\n");
    if (has_chart)
        put(output, "<canvas id=\"run\"></canvas><canvas id=\"run-ranks\"></canvas><p id=\"run-phases\" "
                    "class=\"key\"></p><p id=\"run-key\" class=\"key\"></p>\n");
    put(output, "<ul class=\"notes\">\n");
    put_alerts(output, trace, alerts);
    put_windows(output, trace);
    put(output, "</ul></section>\n");
}

static void put_traffic(struct tg_output *output, const struct tg_traffic_matrix *traffic)
{
    if (traffic->total.count == 0)
        return;
    put(output,
        "<section class=\"wide\"><h2>Who sends how much to whom</h2><canvas id=\"traffic\"></canvas>"
        "<p class=\"key\"><span id=\"traffic-key\"></span> Shade by <button id=\"by-bytes\">bytes</button> "
        "<button id=\"by-messages\">messages</button> <button id=\"by-bandwidth\">bandwidth</button></p>"
        "<p class=\"key\">Messages and one-sided transfers: $, with $ in all. Collectives are not shown. "
        "<code>summary</code> lists the pairs of ranks and of hosts.</p></section>\n",
        number(traffic->total.count).text, tg_size(traffic->total.bytes).text);
}

static void put_clocks(struct tg_output *output, const struct tg_stragglers *result)
{
    int64_t offset = 0, error = 0, unmeasured = 0, worst = 0;
    for (size_t i = 0; i < result->ranks.count; i++) {
        const struct tg_trace_rank *rank = &result->trace->ranks[result->ranks.items[i]];
        offset = TG_MAX(offset, llabs(rank->clock_offset));
        if (rank->clock_error == TG_NONE)
            unmeasured++;
        worst = rank->clock_error > error ? result->ranks.items[i] : worst;
        error = TG_MAX(error, rank->clock_error);
    }
    if (unmeasured > 0)
        put(output, "<li class=\"warning\">The clocks of $ ranks were never measured.\n",
            number(unmeasured).text);
    if (error > 0)
        put(output,
            "<li>Clocks were up to $ apart. They are aligned to within $; the widest bound is rank $'s.\n",
            tg_duration(offset).text, tg_duration(error).text, number(worst).text);
    else if (unmeasured == 0)
        put(output, "<li>All ranks read one clock.\n");
}

static void put_quality(struct tg_output *output, const struct tg_stragglers *result, bool is_complete)
{
    const struct tg_trace *trace = result->trace;
    put(output, "<section class=\"wide\"><h2>What this rests on</h2><ul>\n");
    say(output, "<li>$\n", tg_say_basis(result));
    put(output, "<li>Ranks waited $ in all, of which $ is charged to nobody.\n",
        tg_duration(result->total_wait).text, tg_duration(result->unexplained_wait).text);
    if (!result->table.sums)
        put_clocks(output, result);
    if (!is_complete)
        put(output, "<li class=\"warning\">The trace is incomplete.\n");
    put(output,
        trace->dropped ? "<li class=\"warning\">$ events were dropped.\n" : "<li>No event was dropped.\n",
        number(trace->dropped).text);
    for (size_t i = 0; i < TG_MIN(trace->drop_count, MAX_ROWS); i++)
        put(output, "<li class=\"warning\">Rank $ lost $: $.\n", number(trace->drops[i].rank).text,
            number(trace->drops[i].count).text, trace->drops[i].reason);
    put(output, "</ul></section>\n");
}

void tg_write_page(struct tg_output *output, struct tg_stragglers *result, bool is_complete)
{
    put(output,
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n<meta name=\"viewport\" "
        "content=\"width=device-width\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
        "'unsafe-inline'; script-src 'unsafe-inline'\">\n"
        "<title>$ - tracegather</title>\n<style>\n",
        basename(result->trace->path));
    tg_output_text(output, page_style);
    put(output, "</style>\n");
    put_verdict(output, result);
    put(output, "<main>\n");
    struct tg_alert_list alerts = tg_list_alerts(result->trace);
    struct tg_run_chart *run = tg_read_run_chart(result->trace, &result->sections.selection);
    if (run || alerts.count > 0)
        put_run(output, result->trace, run != NULL, &alerts);
    bool has_charts = result->critical_time > 0 && (!result->table.sums || tg_joins_ranks(&result->table));
    struct tg_traffic_matrix traffic = {0};
    if (has_charts) {
        put_flames(output, &result->verdict.findings);
        put_charts(output, result);
        tg_fill_traffic_matrix(&traffic, &result->sections);
        put_traffic(output, &traffic);
    }
    put_quality(output, result, is_complete);
    put(output, "</main>\n");
    if (has_charts || run) {
        put(output, "<div id=\"tip\" hidden></div>\n<script id=\"data\" type=\"application/json\">");
        struct tg_json json = {output};
        tg_json_open(&json, NULL, '{');
        if (has_charts)
            tg_write_page_data(&json, result, &traffic);
        if (run)
            tg_write_run_chart(&json, run, &alerts);
        tg_json_close(&json, '}');
        put(output, "</script>\n<script>\n");
        tg_output_text(output, page_script);
        tg_output_text(output, has_charts ? flames_script : "");
        tg_output_text(output, run ? run_script : "");
        put(output, "</script>\n");
    }
    free(traffic.cells);
    tg_run_chart_free(run);
    tg_alert_list_free(&alerts);
}
