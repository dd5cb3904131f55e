/* Builds the location of a host thread. It finds the thread's waits, and gives the rest of its time to the
 * slices that best name it. */
#ifndef TG_ANALYSIS_GRAPH_HOSTS_H
#define TG_ANALYSIS_GRAPH_HOSTS_H

#include "analysis/graph/waits.h"

void tg_build_host(struct tg_graph_builder *builder, const struct tg_rank_recording *recording,
                   uint32_t location);

#endif
