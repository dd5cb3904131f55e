/* Guesses the clocks' offsets before anything is paired. The sides of an operation end at about one time, so
 * two ranks' offset is the shift under which most of their ends coincide. It can be of any size, and either
 * rank may lack some operations. */
#ifndef TG_IMPORT_ALIGNMENT_GUESSES_H
#define TG_IMPORT_ALIGNMENT_GUESSES_H

#include "analysis/clocks/driver.h"
#include "import/alignment/series.h"

/* Fills a zeroed guess for each clock. */
void tg_guess_offsets(const struct tg_window *window, struct tg_offset_guess *guesses);

/* Whether two ranks' series are plainly of one group, whatever the offset between their clocks. */
bool tg_series_share_group(const struct tg_series *a, const struct tg_series *b);

#endif
