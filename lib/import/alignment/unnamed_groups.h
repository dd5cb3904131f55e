/* Lets the kernels that name no group help to align the clocks. The trace stores them with no group all the
 * same, and the matching infers it once the clocks are aligned. */
#ifndef TG_IMPORT_ALIGNMENT_UNNAMED_GROUPS_H
#define TG_IMPORT_ALIGNMENT_UNNAMED_GROUPS_H

#include "import/alignment/series.h"

/* Splits each channel of such kernels, so that ranks share one only if they plainly meet each other. */
void tg_split_unnamed_channels(struct tg_window *window);

#endif
