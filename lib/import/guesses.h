/* Guesses the clocks' offsets before anything is paired. The sides of an operation end at about one time, so
 * two ranks' offset is the shift under which most of their ends coincide. It can be of any size, and either
 * rank may lack some operations. */
#ifndef TG_IMPORT_GUESSES_H
#define TG_IMPORT_GUESSES_H

#include "import/series.h"

struct tg_guess {
    int64_t offset; /* from the first clock that it is linked to; 0 where nothing speaks for another */
    int64_t doubt;  /* how far the ends scatter */
};

/* Fills a zeroed guess for each clock. */
void tg_guess_offsets(const struct tg_window *window, struct tg_guess *guesses);

/* Whether two ranks' series are plainly of one group, whatever the offset between their clocks. */
bool tg_series_meet(const struct tg_series *a, const struct tg_series *b);

#endif
