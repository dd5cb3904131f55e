/* The two forms of a summary. */
#ifndef TG_REPORT_SUMMARY_OUTPUT_H
#define TG_REPORT_SUMMARY_OUTPUT_H

#include "analysis/summary/summary.h"
#include "export/output/json.h"

void tg_write_summary(struct tg_json *json, const struct tg_summary *summary);

/* Tables, on standard output. */
void tg_print_summary(const struct tg_summary *summary);

#endif
