/* Finds the peers of GPU messages that name none. A send and its receive end together unless a buffer took
 * the message, and a route is believed only if many of its sender's messages point to it alone. */
#ifndef TG_ANALYSIS_PEER_PAIRING_H
#define TG_ANALYSIS_PEER_PAIRING_H

#include "analysis/matching.h"

/* Gives each side that it pairs its peer. The rest are left for tg_pair_endpoints to count. */
void tg_pair_peerless(struct tg_matching *matching, const uint32_t *endpoints, size_t count);

#endif
