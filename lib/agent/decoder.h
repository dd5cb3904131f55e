/* Turns one process's spooled records into events: pairs the ends of ranges and resolves what they name. */
#ifndef TG_AGENT_DECODER_H
#define TG_AGENT_DECODER_H

#include "agent/packer.h"
#include "runtime/control/spool_format.h"

struct tg_decoder;

struct tg_decoder *tg_decoder_create(struct tg_packer *packer, int64_t process);

/* The block's records from `first` to `end`. Each thread's must come in the order written. */
void tg_decoder_feed(struct tg_decoder *decoder, const struct tg_block *block, uint32_t first, uint32_t end);

void tg_decoder_end_thread(struct tg_decoder *decoder, uint64_t writer);

/* After feeding all that is in the spool. Ends, as unfinished, the open ranges of the first `closed_windows`
 * windows, and those that began before `stopped_at`. */
void tg_decoder_settle(struct tg_decoder *decoder, int64_t closed_windows, int64_t stopped_at);

/* Ends every open range at this time. */
void tg_decoder_destroy(struct tg_decoder *decoder, int64_t time);

/* All that the decoder holds, for the successor of an agent that is killed. The bytes that a new decoder is
 * given have passed a checksum. */
void tg_decoder_save(const struct tg_decoder *decoder, struct tg_bytes *out);
void tg_decoder_restore(struct tg_decoder *decoder, const char *data, size_t length);

/* Of the latest record fed; 0 before the first. */
int64_t tg_decoder_latest_time(const struct tg_decoder *decoder);

#endif
