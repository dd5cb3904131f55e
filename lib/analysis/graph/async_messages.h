/* Shortens gloo's ranges for sends and receives. Such a range lasts from the post until the program has
 * waited for the message, whatever the thread computes meanwhile. Only its last part is communication: the
 * time since the thread's last other event. */
#ifndef TG_ANALYSIS_GRAPH_ASYNC_MESSAGES_H
#define TG_ANALYSIS_GRAPH_ASYNC_MESSAGES_H

#include "analysis/graph/recording.h"

/* Moves each such slice to the thread that posted it, and sets its start to the start of that last part. */
void tg_shorten_async_messages(const struct tg_job_graph *graph, struct tg_rank_recording *recording);

#endif
