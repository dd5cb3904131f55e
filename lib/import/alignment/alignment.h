/* Matches the operations of an imported job across its ranks, and aligns its clocks by them.
 *
 * Matching needs aligned clocks, and aligning needs matches, so each window starts from a guess:
 *
 *   series.h     sorts the endpoints into the series that may match each other
 *   guesses.h    guesses each clock's offset from the pattern of their ends
 *   pairing.h    matches the endpoints under those offsets, and numbers the matches
 *   the driver   bounds the offsets by the matches (analysis/clocks/driver.h)
 *
 * The results are written into the job's rank traces. */
#ifndef TG_IMPORT_ALIGNMENT_ALIGNMENT_H
#define TG_IMPORT_ALIGNMENT_ALIGNMENT_H

#include "import/rank_trace.h"

/* Takes a job that has been laid out and whose groups are merged. Sets each operation's sequence number, and
 * each rank trace's clock against that of the lowest rank in its window. */
void tg_align_job(struct tg_job *job);

#endif
