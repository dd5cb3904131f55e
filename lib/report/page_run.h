/* The chart of a monitored run, for page_run.js. It reads the step summaries itself, so it shows the whole
 * run whatever the verdict rests on, and its size depends neither on the steps nor on the ranks. It is the
 * object `run` of the page's data:
 *
 *     unit      "step", or "interval" for timed summaries, which are `interval` nanoseconds long
 *     phases    [name, class], ...; the ranges with the most time, and then the rest
 *     columns   [first number, last number, the longest summary], ...; null where there is none
 *     mean      by column, the mean summary of all ranks: a time for each phase, or null
 *     rows      {first, last, ranks, times}, ...; by column, the row's busiest rank and its mean summary
 *     alerts    [column, kind, text], ...
 *     windows   [first column, last column, number], ... */
#ifndef TG_REPORT_PAGE_RUN_H
#define TG_REPORT_PAGE_RUN_H

#include "export/output/json.h"
#include "report/alert_list.h"
#include "store/summaries.h"

enum {
    TG_PAGE_ALERTS = 200 /* The page has the latest so many alerts, and so many windows. */
};

struct tg_run_chart;

/* Returns NULL if the selection has no summaries, or with a message if those are damaged. */
struct tg_run_chart *tg_read_run_chart(const struct tg_trace *trace, const struct tg_selection *selection);
void tg_write_run_chart(struct tg_json *json, const struct tg_run_chart *chart,
                        const struct tg_alert_list *alerts);
void tg_run_chart_free(struct tg_run_chart *chart);

#endif
