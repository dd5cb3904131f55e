/* Presents a summary (analysis/summary/summary.h) as JSON or as tables. docs/summary.md documents both. The
 * caller owns the summary. */
#ifndef TG_REPORT_SUMMARY_OUTPUT_H
#define TG_REPORT_SUMMARY_OUTPUT_H

#include "analysis/summary/summary.h"
#include "export/output/json.h"

void tg_write_summary(struct tg_json *json, const struct tg_summary *summary);

/* Prints the tables on standard output. */
void tg_print_summary(const struct tg_summary *summary);

#endif
