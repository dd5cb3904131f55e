/* Matches collectives and messages across ranks. The timelines' arrows, the Chakra export, the summary and
 * the verdict all start from the result, which matches.h describes.
 *
 * matching.c reads each rank's operations and collects their endpoints. Three modules then pair them:
 *
 *     peer_pairing.h   GPU messages whose peer was not recorded, by the times at which they end
 *     pairing.h        operations of a known communicator, by their sequence numbers
 *     time_pairing.h   collectives whose communicator was not recorded, by their times */
#ifndef TG_ANALYSIS_MATCHING_H
#define TG_ANALYSIS_MATCHING_H

#include "analysis/matches.h"
#include "core/clock.h"

/* Fills a matching that is zeroed, except perhaps for `counted`. It needs tg_matching_free even after a
 * failure. Returns false, with a message, for a damaged trace. */
bool tg_match_trace(struct tg_matching *matching, const struct tg_trace *trace,
                    const struct tg_selection *selection);

#endif
