/* Guesses the offsets of a window's clocks before anything is matched.
 *
 * The endpoints of an operation end at about one time, so the offset between two ranks is the shift under
 * which most of their ends coincide. The shift can be of any size, and either rank may lack some operations.
 * Each two rank traces that share a channel get such a link, and the strongest links that connect all give
 * the offsets. */
#ifndef TG_IMPORT_ALIGNMENT_GUESSES_H
#define TG_IMPORT_ALIGNMENT_GUESSES_H

#include "analysis/clocks/driver.h"
#include "import/alignment/series.h"

/* Fills a zeroed guess for each rank trace. An offset is from the first rank trace that links lead to, and is
 * 0 where nothing speaks for another. */
void tg_guess_offsets(const struct tg_window *window, struct tg_offset_guess *guesses);

/* Whether two ranks' series plainly belong to one group, whatever the offset between their clocks. */
bool tg_series_share_group(const struct tg_series *a, const struct tg_series *b);

#endif
