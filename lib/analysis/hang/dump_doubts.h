/* Decides which of the awaited ranks Flight Recorder dumps suffice to blame. A dump shows only the operations
 * that the rank has issued, and not when it was taken. */
#ifndef TG_ANALYSIS_HANG_DUMP_DOUBTS_H
#define TG_ANALYSIS_HANG_DUMP_DOUBTS_H

#include "analysis/hang/diagnosis.h"

/* Takes a diagnosis with its culprits. Moves those in doubt to the undecided ranks, and looks for cycles if
 * none is left. */
void tg_weigh_doubts(struct tg_diagnosis *diagnosis);

#endif
