/* Fills the activity table (table.h) from a trace. It loads one section after another, from the last to the
 * first, and adds the part of its graph and blame that the section owns. */
#ifndef TG_ANALYSIS_VERDICT_TABULATE_H
#define TG_ANALYSIS_VERDICT_TABULATE_H

#include "analysis/graph/path.h"
#include "analysis/verdict/sections.h"
#include "analysis/verdict/table.h"

/* Takes a table after tg_table_begin, adds every section, and finishes it. Returns false if a section cannot
 * be read. */
bool tg_tabulate(struct tg_activity_table *table, struct tg_sections *sections);

/* Returns where each recording's critical path ends, which is the end of its last location. A recording
 * without locations gets TG_NOWHERE. The array has an entry for each window and one more, and the caller
 * frees it. */
struct tg_point *tg_find_path_ends(const struct tg_job_graph *graph);

#endif
