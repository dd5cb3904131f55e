/* Lays out an imported job: each rank trace gets a rank and a window, and the job gets its world size.
 *
 *               window 0   window 1
 *   rank 0      a.json     c.json
 *   rank 1      b.json     d.json */
#ifndef TG_IMPORT_LAYOUT_H
#define TG_IMPORT_LAYOUT_H

#include "import/rank_trace.h"

/* Sorts the rank traces by window and rank, with a window's empty ones last. Returns false, after logging
 * why, if two files of one rank overlap, or if the ranks are too many. */
bool tg_lay_out(struct tg_job *job);

#endif
