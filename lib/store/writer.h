/* Appends packets to a trace. A commit makes all that was appended part of the trace, and from then on it
 * survives a kill at any instant. Readers may have the file open meanwhile. Rank 0's agent, `merge` and
 * `import` all write through this module. A function that fails logs the cause, and returns NULL or false. */
#ifndef TG_STORE_WRITER_H
#define TG_STORE_WRITER_H

#include "store/packet.h"

struct tg_writer;

/* What has been appended of one rank. It is all zeros before the rank's first packet. */
struct tg_stored_rank {
    int64_t next_number; /* The packet that is due. */
    int64_t started;     /* This and the next are from the rank's note. */
    uint64_t clock_id;
    int64_t windows; /* It counts those that were appended through this writer. */
    bool has_ended;  /* Its last packet so far was final. */
};

/* Starts a job's trace. An existing file of that name is renamed, and so are its parts folders. With
 * `keep_parts`, this job's own parts folder keeps its name. */
struct tg_writer *tg_writer_create(const char *path, const struct tg_trace_header *header, bool keep_parts);

/* Continues a trace whose writer closed it or was killed. The caller must hold its lock (lock.h). */
struct tg_writer *tg_writer_reopen(const char *path);

/* Takes a packet that tg_packet_read accepted or tg_packet_encode made. A packet that the trace has already
 * is skipped, and one that would leave a gap in its rank's numbers is refused. */
bool tg_writer_append(struct tg_writer *writer, const struct tg_bytes *packet);

/* Whether the packet belongs to this trace and leaves no gap. It logs nothing. */
bool tg_writer_can_append(const struct tg_writer *writer, const struct tg_bytes *packet);

/* Adds clock samples that were derived from the job's communication, and a note that says so. */
bool tg_writer_add_clocks(struct tg_writer *writer, const struct tg_clock_note *samples, size_t count);

/* A listener sees each packet that the trace takes, once. */
typedef void tg_packet_listener(void *listener, const struct tg_packet_contents *contents);
void tg_writer_set_listener(struct tg_writer *writer, tg_packet_listener *listen, void *listener);

/* Adds an alert, which is one line of JSON. */
bool tg_writer_add_alert(struct tg_writer *writer, int32_t number, const char *json);

bool tg_writer_commit(struct tg_writer *writer);

/* Commits, closes and frees. After any failure the file is left as a kill would leave it. */
bool tg_writer_close(struct tg_writer *writer);

/* Returns an entry for each rank of the job. */
const struct tg_stored_rank *tg_writer_ranks(const struct tg_writer *writer);

/* The inode finds the file again after a later job has renamed it. */
uint64_t tg_writer_inode(const struct tg_writer *writer);

/* Counts the events that were appended through this writer. */
int64_t tg_writer_events(const struct tg_writer *writer);

/* Sets a text that will end the message of any later failure to write. */
void tg_writer_set_advice(struct tg_writer *writer, const char *advice);

/* Removes the trace, unless another job's has taken its name. */
void tg_writer_unlink(const struct tg_writer *writer);

#endif
