/* Reads a packet's tables in memory, for the monitor, which follows a job as its packets arrive. */
#ifndef TG_STORE_PACKET_TABLES_H
#define TG_STORE_PACKET_TABLES_H

#include "store/packet.h"

/* Fills the batch, whose storage it reuses, with its times as they are stored. Returns false for damage. */
bool tg_packet_load(const struct tg_packet_contents *contents, int world_size, struct tg_batch *batch);

/* A rank's first packet has its note. Returns false for any other packet. */
bool tg_packet_rank_note(const struct tg_packet_contents *contents, struct tg_rank_note *note);

#endif
