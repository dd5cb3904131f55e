/* Writes the findings' call trees into the JSON of the HTML page, from which page_flames.js draws a flame
 * graph for each. Times are in nanoseconds.
 *
 *     flames    {finding, marked, nodes}, ...
 *     finding   the finding's index, which is in the id of its canvas
 *     marked    the index of the node that the finding names, or 0
 *     nodes     [caller, function, file, whether it is the program's own, time, the peers' time], ...
 *
 * Node 0 is the root, and a caller comes before its callees. Thin nodes are left out. */
#ifndef TG_REPORT_PAGE_FLAMES_H
#define TG_REPORT_PAGE_FLAMES_H

#include "analysis/verdict/verdict.h"
#include "export/output/json.h"

/* The page shows no more findings than this. */
enum {
    TG_PAGE_FINDINGS = 10
};

/* Says whether the late ranks have any stack to draw. */
bool tg_has_flames(const struct tg_finding *finding);

void tg_write_flames(struct tg_json *json, const struct tg_findings *findings);

#endif
