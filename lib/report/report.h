/* The analyses as people and programs read them. */
#ifndef TG_REPORT_REPORT_H
#define TG_REPORT_REPORT_H

#include <stdio.h>

#include "analysis/verdict/diff.h"
#include "export/output/json.h"

void tg_write_verdict(struct tg_json *json, const struct tg_stragglers *result);
void tg_print_verdict(FILE *out, const struct tg_stragglers *result, bool in_colour);

/* With no line break. */
void tg_print_brief_verdict(FILE *out, const struct tg_stragglers *result);

/* One HTML page that needs no other file. It may load another of the result's sections. */
void tg_write_page(struct tg_output *output, struct tg_stragglers *result, bool is_complete);

void tg_write_diff(struct tg_json *json, const struct tg_diff *diff);
void tg_print_diff(FILE *out, const struct tg_diff *diff);

#endif
