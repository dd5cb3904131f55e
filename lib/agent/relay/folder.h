/* The relay brings packets to rank 0 through a folder beside the trace, where no gather runs.
 *
 *     TRACE.parts-JOB.relay/
 *         rank-R-F.packets   from rank R (sender.h); it completes the rank's first F flushes
 *         awaits-F-R         an empty sign from rank R, while its program waits for the receipt of flush F
 *         receipts           from rank 0 (intake.h): how much of each rank is committed
 *
 * Only rank 0 creates the folder, and it is there only while rank 0 takes packets. A rank has at most one
 * part in it, and keeps its own copy until the receipt comes. Files appear by a rename and are opened anew
 * for each reading, which is all the coherence that NFS offers. */
#ifndef TG_AGENT_RELAY_FOLDER_H
#define TG_AGENT_RELAY_FOLDER_H

#include "core/files.h"

#define TG_RECEIPTS "receipts"

/* The receipts begin with this, and an entry for each rank follows. */
struct tg_receipts_head {
    uint64_t job;
    int64_t world_size;
    int64_t flushes; /* This many flushes of every rank are committed. */
};

struct tg_receipt {
    int64_t started; /* It tells which run of the rank the trace holds, and is 0 if none. */
    int64_t packets, flushes;
};

struct tg_path tg_relay_folder(const char *trace, uint64_t job);
struct tg_path tg_relay_part_name(int rank, int64_t flushes);

/* Reads the name of a part. That of a rank's last part (recovery/parts.h) gives INT64_MAX flushes. */
bool tg_relay_parse_name(const char *name, int world_size, int *rank, int64_t *flushes);

struct tg_path tg_relay_sign_name(int rank, int64_t flushes);

/* Whether any rank has a sign in the folder for one of the first `flushes`. */
bool tg_relay_is_awaited(const char *folder, int64_t flushes);

/* Reads the head and one rank's receipt. Returns false if rank 0 has written none. */
bool tg_relay_read_receipt(int folder, int rank, struct tg_receipts_head *head, struct tg_receipt *receipt);

#endif
