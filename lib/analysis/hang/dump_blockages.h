/* Finds the blockages that Flight Recorder dumps (dumps.h) show: the first stuck collective of each group,
 * and the first stuck message between each pair of ranks.
 *
 * A rank issues operations ahead of its GPU. So a member that has issued a collective has not come to it
 * while an earlier operation holds it up, and the chain of such waits leads to the culprits. */
#ifndef TG_ANALYSIS_HANG_DUMP_BLOCKAGES_H
#define TG_ANALYSIS_HANG_DUMP_BLOCKAGES_H

#include "analysis/hang/diagnosis.h"

/* Fills the diagnosis's communicators and blockages, and says which ranks wait, are frozen or are in doubt.
 */
void tg_find_dumped_blockages(struct tg_diagnosis *diagnosis);

#endif
