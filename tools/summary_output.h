/* The two forms of `tracegather summary`. Each prints it and returns the exit status. */
#ifndef TG_TOOLS_SUMMARY_OUTPUT_H
#define TG_TOOLS_SUMMARY_OUTPUT_H

#include "analysis/summary/summary.h"

int tg_print_summary_json(const struct tg_summary *summary);
int tg_print_summary_tables(const struct tg_summary *summary);

#endif
