/* The reading side of the spools of a control block's processes. */
#ifndef TG_AGENT_SPOOLS_H
#define TG_AGENT_SPOOLS_H

#include "agent/packer.h"

struct tg_spools {
    struct tg_packer *packer;
    TG_ARRAY(struct tg_spool_reader *) readers;
    uint32_t found;
};

/* Finds new spools and ended processes. Returns whether any spool should be drained now. */
bool tg_spools_check(struct tg_spools *spools);

/* Ships all that the spools hold. For the arguments, see tg_decoder_settle. */
void tg_spools_drain(struct tg_spools *spools, int64_t closed_windows, int64_t stopped_at);

/* For spools that nobody writes any more: reads them to their ends, and has the next drain cut their open
 * ranges at the last moment that is known to be of their life. Returns that. */
int64_t tg_spools_end_all(struct tg_spools *spools, int64_t earliest);

/* Just after shipping. They come last in a checkpoint. */
void tg_spools_save(const struct tg_spools *spools, struct tg_bytes *out);
void tg_spools_restore(struct tg_spools *spools, struct tg_unread *saved);

#endif
