/* Finds the peers of GPU sends and receives that were recorded without one.
 *
 * A send and its receive end together, unless a buffer took the message. Each send that ends together with
 * exactly one receive is a vote for that route, which is a pair of a sender and a receiver. Only routes with
 * many votes are believed, and messages are then paired along those. */
#ifndef TG_ANALYSIS_PEER_PAIRING_H
#define TG_ANALYSIS_PEER_PAIRING_H

#include "analysis/matches.h"

/* Adds the matches, and fills in their endpoints' peers. tg_pair_endpoints later counts the rest as
 * unmatched. */
void tg_pair_peerless(struct tg_matching *matching, const uint32_t *endpoints, size_t count);

#endif
