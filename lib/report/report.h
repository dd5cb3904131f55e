/* Presents a verdict, or the difference between two traces, as text, JSON or an HTML page. It computes
 * nothing that decides a verdict. The caller owns the results and the streams.
 *
 *     verdict_text.c, diff_output.c   text for a terminal, from sentences.h and heat.h
 *     verdict_json.c, diff_output.c   JSON for scripts; its keys are a promise to users
 *     page.c                          the page: the same sentences, and page_data.h for page.js to draw
 */
#ifndef TG_REPORT_REPORT_H
#define TG_REPORT_REPORT_H

#include <stdio.h>

#include "analysis/verdict/diff.h"
#include "export/output/json.h"

void tg_write_verdict(struct tg_json *json, const struct tg_stragglers *result);

/* Writes only the list of findings. They get `since_step` in place of their own, unless it is TG_NONE. */
void tg_write_findings(struct tg_json *json, const struct tg_stragglers *result, int64_t since_step);

void tg_print_verdict(FILE *out, const struct tg_stragglers *result, bool in_colour);

/* Prints the first finding, or why there is none, as one line without a line break. */
void tg_print_brief_verdict(FILE *out, const struct tg_stragglers *result);

/* Prints a line for each of the trace's alerts after the first `printed`, and returns the new count. */
size_t tg_print_new_alerts(FILE *out, const struct tg_trace *trace, size_t printed);

/* Writes one HTML page that needs no other file. The result is not const, because drawing the worst step may
 * load another of its sections. */
void tg_write_page(struct tg_output *output, struct tg_stragglers *result, bool is_complete);

void tg_write_diff(struct tg_json *json, const struct tg_diff *diff);
void tg_print_diff(FILE *out, const struct tg_diff *diff);

#endif
