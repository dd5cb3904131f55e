/* Fills the table from a trace's sections. */
#ifndef TG_ANALYSIS_VERDICT_TABULATE_H
#define TG_ANALYSIS_VERDICT_TABULATE_H

#include "analysis/graph/path.h"
#include "analysis/verdict/sections.h"
#include "analysis/verdict/table.h"

/* Adds every section to a table that has been begun, and finishes it. */
bool tg_tabulate(struct tg_activity_table *table, struct tg_sections *sections);

/* For each recording, the end of the location that ends last; its `location` is TG_NOWHERE if there is none.
 * There are as many as the trace has windows, and one more. The caller frees them. */
struct tg_point *tg_find_path_ends(const struct tg_job_graph *graph);

#endif
