/* Moves an import's data between the processes of a team: the list of files from the leader, and the
 * rank traces back to it. Sender and receiver call the same function, and the receiver owns what it gets. */
#ifndef TG_IMPORT_TRANSFER_H
#define TG_IMPORT_TRANSFER_H

#include "import/format.h"
#include "work/team.h"

void tg_transfer_import_files(const struct tg_route *route, struct tg_import_files *files);

/* Moves rank traces with their events, from one scratch file to the other. A failure of the sender's scratch
 * file becomes one of the receiver's. The caller must set each `path` anew. */
void tg_transfer_rank_traces(const struct tg_route *route, struct tg_rank_trace_list *rank_traces,
                             struct tg_scratch *scratch);

#endif
