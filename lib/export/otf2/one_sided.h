/* Writes the records of operations on RMA windows.
 *
 * A put, a get or an accumulate is a transfer. The trace has only the call that issues one, while OTF2 also
 * wants its completion. That is at the location's next fence, flush, unlock or end of an epoch that covers
 * it. */
#ifndef TG_EXPORT_OTF2_ONE_SIDED_H
#define TG_EXPORT_OTF2_ONE_SIDED_H

#include "export/otf2/records.h"

/* The transfers of one location that are not complete. A zeroed struct has none. */
struct tg_otf2_transfers {
    TG_ARRAY(struct tg_otf2_window_transfers) by_window;
    struct tg_map window_plus_one;
};

void tg_otf2_start_one_sided(const struct tg_otf2_records *records, struct tg_otf2_transfers *transfers,
                             struct tg_otf2_operation operation);
void tg_otf2_end_one_sided(const struct tg_otf2_records *records, struct tg_otf2_transfers *transfers,
                           struct tg_otf2_operation operation);

/* Writes the one record for all the signals of a call that opens or ends an epoch. `signal` is the last of
 * them, and `peers` is the group of their peers. */
void tg_otf2_end_signals(const struct tg_otf2_records *records, struct tg_otf2_transfers *transfers,
                         struct tg_otf2_operation signal, OTF2_GroupRef peers);

/* Completes the transfers whose completion lies beyond the selection, and frees the struct's memory. */
void tg_otf2_finish_transfers(const struct tg_otf2_records *records, struct tg_otf2_transfers *transfers);

#endif
