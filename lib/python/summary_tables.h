/* The tables that columns.h writes of a monitored job's step summaries (core/summaries.h). */
#ifndef TG_PYTHON_SUMMARY_TABLES_H
#define TG_PYTHON_SUMMARY_TABLES_H

#include "python/columns.h"

/* Writes the rows of all selected ranks: one for each summary if `kind` is TG_SUMMARY_LENGTH, and otherwise
 * one for each of the summaries' rows of that kind. */
bool tg_write_summary_table(struct tg_columns *columns, const struct tg_selection *selection,
                            enum tg_summary_kind kind);

#endif
