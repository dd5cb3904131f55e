/* Writes the members of the JSON object that is embedded in the HTML page, and from which page.js draws the
 * charts. Only the page's scripts read it, so they change with it. Times are in nanoseconds.
 *
 *     fullHeat   the heat (heat.h) that gets the darkest shade
 *     unit       "step", "iteration", "round" or "interval"
 *     columns    [first number, last number, mean length, longest, whether a gap precedes it], ...
 *     onsets     the number at which each delay began
 *     ranks      {rank, host, waited, caused, time by class, heat by column}, ...
 *     accused    the ranks that findings name
 *     pairs      [waiter, awaited rank, time], ..., the longest first
 *     traffic    see page_traffic.h
 *     flames     see page_flames.h
 *     worst      see worst_step.h
 *
 * The object may also have `run` (page_run.h), or only that.
 */
#ifndef TG_REPORT_PAGE_DATA_H
#define TG_REPORT_PAGE_DATA_H

#include "analysis/verdict/stragglers.h"
#include "export/output/json.h"
#include "report/page_traffic.h"

void tg_write_page_data(struct tg_json *json, struct tg_stragglers *result,
                        const struct tg_traffic_matrix *traffic);

#endif
