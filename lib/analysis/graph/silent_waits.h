/* Infers waits between ranks that no event shows. If a trace lacks a thread's waits for its GPU, it may lack
 * its waits for other ranks too. Such a wait appears as a gap, which is a long time under no slice. The gap
 * ends when a gap of another rank begins, or together with one that began later. */
#ifndef TG_ANALYSIS_GRAPH_SILENT_WAITS_H
#define TG_ANALYSIS_GRAPH_SILENT_WAITS_H

#include "analysis/graph/graph.h"

/* Call this once the graph has every rank. */
void tg_infer_silent_waits(struct tg_job_graph *graph);

#endif
