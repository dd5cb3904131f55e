/* Appends packets to a trace. What was committed survives a kill at any instant. */
#ifndef TG_STORE_WRITER_H
#define TG_STORE_WRITER_H

#include "store/packet.h"

struct tg_writer;

/* Starts a job's trace. An existing file is renamed, with its parts folders; a folder of this job's own name
 * stays if `keep_parts`. NULL on failure, with a message, as for every call here. */
struct tg_writer *tg_writer_create(const char *path, const struct tg_trace_header *header, bool keep_parts);

/* Continues a trace, closed or killed. The caller holds its lock. */
struct tg_writer *tg_writer_reopen(const char *path);

/* Takes a packet that tg_packet_read accepted or tg_packet_encode made. One already present is skipped. */
bool tg_writer_append(struct tg_writer *writer, const struct tg_bytes *packet);

/* Samples that the job's communication has given, and a note that they are of that kind. */
bool tg_writer_add_clocks(struct tg_writer *writer, const struct tg_clock_note *samples, size_t count);

bool tg_writer_commit(struct tg_writer *writer);

/* Commits, closes and frees. After any failure the file is left as a kill would leave it. */
bool tg_writer_close(struct tg_writer *writer);

/* The events appended through this writer. */
int64_t tg_writer_events(const struct tg_writer *writer);

/* Ends the message of any later failure to write. */
void tg_writer_set_advice(struct tg_writer *writer, const char *advice);

/* Removes the trace, unless another job's has taken its name. */
void tg_writer_unlink(const struct tg_writer *writer);

#endif
