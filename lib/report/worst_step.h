/* Writes the page's timeline of one round: the one in which the first finding is worst or, without findings,
 * the longest. It shows the ranks that matter most, and a sample of the others. The JSON member "worst" has:
 *
 *     label, length   the round's number and length; times below count from its start
 *     part            where it lies, if that is outside the main loop
 *     lanes           {rank, title, spans, path} for each location
 *       spans         [begin, end, index in `names`], ...
 *       path          [begin, end, position along the critical path], ...
 *     names           [text, time class], ...; the first stands for waiting
 */
#ifndef TG_REPORT_WORST_STEP_H
#define TG_REPORT_WORST_STEP_H

#include "analysis/verdict/stragglers.h"
#include "export/output/json.h"

/* This loads the period's section. It writes nothing if that fails, or if the period is empty. */
void tg_write_worst_step(struct tg_json *json, struct tg_stragglers *result);

#endif
