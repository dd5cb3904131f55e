/* Lets communication kernels that name no process group help to align the clocks.
 *
 * Such kernels of one kind start on one channel, although they may be of several groups. The trace stores
 * them with no group in any case, and the analysis infers their groups once the clocks are aligned. */
#ifndef TG_IMPORT_ALIGNMENT_UNNAMED_GROUPS_H
#define TG_IMPORT_ALIGNMENT_UNNAMED_GROUPS_H

#include "import/alignment/series.h"

/* Splits each channel of such kernels, so that ranks share one only if they are plainly in one group. */
void tg_split_unnamed_channels(struct tg_window *window);

#endif
