/* Pairs the endpoints of known communicators by their sequence numbers. Those count from the start of the
 * process, so ranks whose windows open at different operations still pair rightly. */
#ifndef TG_ANALYSIS_PAIRING_H
#define TG_ANALYSIS_PAIRING_H

#include "analysis/matches.h"

/* Adds the matches, and counts what remains as unmatched. Endpoints that already have a match keep it. */
void tg_pair_endpoints(struct tg_matching *matching);

#endif
