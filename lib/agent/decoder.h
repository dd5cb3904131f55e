/* Turns one process's spooled records into events, which it gives to the packer.
 *
 * Most records are an event each. A range or a span has two, so the decoder keeps the open ones, with a stack
 * for each thread. A range that is still open when its window closes is clipped there, and marked as
 * unfinished. So are the oldest, when too many are open (runtime/control/range_limit.h). */
#ifndef TG_AGENT_DECODER_H
#define TG_AGENT_DECODER_H

#include "agent/packer.h"
#include "runtime/control/spool_format.h"

struct tg_decoder;

struct tg_decoder *tg_decoder_create(struct tg_packer *packer, int64_t process);

/* Decodes a block's records from byte `first` to `end`. Each thread's records must come in the order
 * written. */
void tg_decoder_feed(struct tg_decoder *decoder, const struct tg_block *block, uint32_t first, uint32_t end);

void tg_decoder_end_thread(struct tg_decoder *decoder, uint64_t writer);

/* Clips the open ranges of the first `closed_windows` windows, and those that began before `stopped_at`. All
 * that is in the spool must have been fed before. */
void tg_decoder_settle(struct tg_decoder *decoder, int64_t closed_windows, int64_t stopped_at);

/* Clips every open range at this time, and frees the decoder. */
void tg_decoder_destroy(struct tg_decoder *decoder, int64_t time);

/* These put the decoder into a checkpoint and take it out. The second trusts its bytes, which have passed a
 * checksum. */
void tg_decoder_save(const struct tg_decoder *decoder, struct tg_bytes *out);
void tg_decoder_restore(struct tg_decoder *decoder, const char *data, size_t length);

/* Returns the time of the latest record that was fed, or 0 before the first. */
int64_t tg_decoder_latest_time(const struct tg_decoder *decoder);

#endif
